//! Scans across lines: one scan for each item position, side by side.
//!
//! A thread takes one position in a run of consecutive lines, and neighbouring threads take
//! neighbouring positions. A block is as wide as its tile, and a whole number of runs tall.
//! Each takes one tile.

use core::array::from_fn;

use bytemuck::Pod;
use cumat_device::Params;
use cumat_device::intrinsics::{load, opaque, store, sync_threads};
use cumat_device::look_back::ByThread;
use cumat_device::operator::{Add, Addend};
use cumat_device::shared::{SharedLayout, SharedSlice};

use super::{ScanParams, run_items};
use crate::number::Number;

/// The widest look-back: a thread polls all of its siblings itself.
pub const ACROSS_FAN_LOG2: u32 = 3;

/// Whether a tile is so narrow that a line of it is too short an access to be efficient.
/// The threads of `scan_narrow_*` take turns down the lines, and trade items in shared memory.
pub const fn is_narrow(tile_items: u32, width: usize) -> bool {
    tile_items * (width as u32) < 64
}

struct Shared<S, O> {
    tile_number: SharedSlice<u32>,
    /// A row of totals for each run, and then a row of prefixes for each level of the look-back.
    sums: SharedSlice<S>,
    /// The lines of a narrow tile, with one of padding after each run.
    items: SharedSlice<O>,
    bytes: u32,
}

impl<S: Pod, O: Pod> Shared<S, O> {
    /// The size is the same for every `S`.
    #[inline(always)]
    const fn new(columns: u32, runs: u32, levels: u32) -> Self {
        let (mut layout, width) = (SharedLayout::new(), size_of::<O>());
        let lines =
            if is_narrow(columns, width) { runs * (run_items(width) as u32 + 1) } else { 0 };
        Self {
            tile_number: layout.slice(1),
            sums: layout.slice::<u64>((runs + levels) * columns).cast(),
            items: layout.slice(lines * columns),
            bytes: layout.bytes(),
        }
    }
}

/// Shared memory for a block whose outputs are `width` bytes: 2, 4 or 8.
pub const fn across_shared_bytes(tile_items: u32, width: usize, runs: u32, levels: u32) -> u32 {
    match width {
        2 => Shared::<u64, u16>::new(tile_items, runs, levels).bytes,
        4 => Shared::<u64, u32>::new(tile_items, runs, levels).bytes,
        _ => Shared::<u64, u64>::new(tile_items, runs, levels).bytes,
    }
}

#[inline(always)]
pub(super) unsafe fn across<
    I: Number,
    O: Number<Sum = I::Sum>,
    const N: usize,
    const NARROW: bool,
>(
    p: Params<ScanParams>,
) {
    let (run, column) = p.tiling.place(0);
    let (runs, columns) = (p.tiling.tile_lines() / N as u32, p.tiling.tile_slots().get());
    let shared = Shared::<I::Sum, O>::new(columns, runs, p.look_back.levels());
    let in_row = |row: u32| row * columns + column;
    // Inputs pass through the places of outputs, which are at least as wide.
    let staged = |line: u32| shared.items.skip(in_row(line + line / N as u32));
    // The lines that this thread loads and stores.
    let (first, step) = if NARROW { (run, runs) } else { (run * N as u32, 1) };

    // SAFETY: loads and stores stay within the tile. No thread leaves early,
    // and a barrier follows each write to shared memory that another thread reads.
    unsafe {
        let number = p.look_back.first_tile(shared.tile_number);
        let tile = p.tiling.tile(number.into());
        let exists = column < tile.slots;

        // Places outside the tile repeat one inside it, which is cheaper than skipping their loads.
        let src = p.src.within(&tile);
        let mut items: [I; N] = from_fn(|i| {
            let line = (first + i as u32 * step).min(tile.lines - 1);
            load(src.at_place((line, column.min(tile.slots - 1))))
        });
        if NARROW {
            items = redistribute(items, staged, (run, runs), (run * N as u32, 1));
        }

        // Scan the run, then join runs top to bottom.
        let mut total = I::Sum::IDENTITY;
        let mut sums = items.map(|item| {
            total = total.plus(item.widen());
            total
        });
        shared.sums.store(in_row(run), total);
        if p.look_back.levels() > 0 {
            p.prefetch_after::<N>(number);
        }
        sync_threads();
        let mut before = shared.sums.skip(column).step_by(columns).fold(run, Add);
        sums = sums.map(|sum| before.plus(sum));

        // Join tiles, with a run's threads on each level of the tree.
        let levels = p.look_back.levels();
        if levels > 0 {
            let leaf = p.look_back.interleaved_leaf(
                tile.slot + u64::from(column),
                p.tiling.slots(),
                tile.band,
            );
            if exists && run == runs - 1 {
                leaf.publish(sums[N - 1], Add, ByThread);
            }
            let mut level = run;
            while level < levels {
                let prefix = if exists { leaf.prefix(level, Add, ByThread) } else { before };
                shared.sums.store(in_row(runs + level), prefix);
                level += runs;
            }
            sync_threads();
            for level in 0..levels {
                let prefix = shared.sums.load(in_row(runs + level));
                before = prefix.plus(before);
                sums = sums.map(|sum| prefix.plus(sum));
            }
        }

        if run == 0 && tile.band == 0 {
            before = bytemuck::Zeroable::zeroed();
        }
        let mut results: [O; N] = from_fn(|i| match i {
            _ if p.exclusive == 0 => O::round(sums[i]),
            0 => O::round(before),
            _ => O::round(sums[i - 1]),
        });
        if NARROW {
            results = redistribute(results, staged, (run * N as u32, 1), (run, runs));
        }
        let (mut line, mut address) =
            (opaque(first), p.dst.within(&tile).at_place((first, column)));
        for i in 0..N {
            if exists && line < tile.lines {
                store(address, results[i]);
            }
            line += step;
            address = address.wrapping_add(p.dst.line_stride.wrapping_mul(step.into()));
        }
    }
}

/// Trades the items of some lines for those of others, each given as a first line and a step. The
/// whole block must make this call.
#[inline(always)]
unsafe fn redistribute<T: Pod, O: Pod, const N: usize>(
    items: [T; N],
    place: impl Fn(u32) -> SharedSlice<O>,
    from: (u32, u32),
    to: (u32, u32),
) -> [T; N] {
    // SAFETY: each line has a place of its own, and the barrier separates writers from readers.
    unsafe {
        let first = opaque(from.0);
        for i in 0..N {
            place(first + i as u32 * from.1).narrow().store(0, items[i]);
        }
        sync_threads();
        let first = opaque(to.0);
        from_fn(|i| place(first + i as u32 * to.1).narrow().load(0))
    }
}
