//! Loading tiles into runs, and storing them.

use bytemuck::{Pod, cast_slice, pod_read_unaligned};
use cumat_device::raw::block::{DoubleBuffer, TileBuffer};
use cumat_device::raw::divisor::TileDivisor;
use cumat_device::raw::shared::SharedLayout;
use cumat_device::raw::warp::GlobalTile;

use crate::support::{Memory, grid, launch, values};

const THREADS: u32 = 64;
const N: usize = 16;
const HALF_BYTES: u64 = 32 << 10;

/// A tile's first item, item stride, items in a line, line stride and lines. All count items.
type Shape = (i64, i64, u32, i64, u32);

const SHAPES: [Shape; 9] = [
    (0, 1, 1024, 0, 1),
    (0, 1, 520, 0, 1),
    (1, 1, 1023, 0, 1),
    (1023, -1, 1024, 0, 1),
    (1024, -1, 1001, 0, 1),
    (0, 3, 700, 0, 1),
    (0, 1, 24, 32, 40),
    (5, 2, 7, 17, 100),
    (9, 1, 1, 0, 1),
];

fn tile<T>(base: u64, (first, step, items, line_step, lines): Shape) -> GlobalTile {
    let bytes = |items: i64| (items * size_of::<T>() as i64) as u64;
    let tile = GlobalTile::line(base + bytes(first), bytes(step), items * lines);
    if lines == 1 { tile } else { tile.in_lines(TileDivisor::new(items), bytes(line_step)) }
}

#[test]
fn each_thread_loads_its_run_and_stores_nothing_outside_the_tile() {
    fn check<T: Pod + PartialEq + std::fmt::Debug>(
        shape @ (first, step, items, line_step, lines): Shape,
    ) {
        let mut expected: Vec<u8> = cast_slice(&values(2 * HALF_BYTES as u32 / 8)).to_vec();
        let (memory, mut layout) = (Memory::new(&expected), SharedLayout::new());
        let buffer = TileBuffer::new(&mut layout, THREADS, size_of::<[T; N]>() as u32);
        // SAFETY: both tiles are within the memory, and every thread makes every call.
        let runs = launch(1, &memory, grid(1, THREADS, layout.bytes()), || unsafe {
            let buffer = buffer.for_this_warp::<N>();
            buffer.load::<T>(&tile::<T>(0, shape));
            let run = buffer.read::<T>();
            buffer.write(run);
            buffer.store::<T>(&tile::<T>(HALF_BYTES, shape));
            run
        });

        for position in 0..items * lines {
            let item = first
                + i64::from(position / items) * line_step
                + i64::from(position % items) * step;
            let bytes = item as usize * size_of::<T>()..(item as usize + 1) * size_of::<T>();
            let loaded = runs.as_flattened()[position as usize];
            assert_eq!(loaded, pod_read_unaligned(&expected[bytes.clone()]), "{shape:?}");
            expected.copy_within(bytes.clone(), HALF_BYTES as usize + bytes.start);
        }
        assert!(*memory.bytes.borrow() == expected, "{shape:?}");
    }
    for shape in SHAPES {
        check::<u16>(shape);
        check::<u64>(shape);
    }
}

#[test]
fn a_double_buffer_keeps_one_tile_while_it_loads_another() {
    let (values, mut layout) = (values(2048), SharedLayout::new());
    let tiles = DoubleBuffer::new(&mut layout, THREADS, size_of::<[u64; N]>() as u32);
    let memory = Memory::new(cast_slice(&values));
    // SAFETY: both tiles are within the memory, and each goes to a buffer of its own.
    let runs = launch(1, &memory, grid(1, THREADS, layout.bytes()), || unsafe {
        let mut tiles = tiles;
        for address in [0, 8192] {
            tiles.swap();
            tiles.front().for_this_warp::<N>().load::<u64>(&tile::<u64>(address, SHAPES[0]));
        }
        [tiles.back(), tiles.front()].map(|buffer| buffer.for_this_warp::<N>().read::<u64>())
    });
    let in_order = [0, 1].into_iter().flat_map(|tile| runs.iter().flat_map(move |runs| runs[tile]));
    assert_eq!(Vec::from_iter(in_order), values);
}
