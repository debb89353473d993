//! Scans across lines: one scan for each item position, side by side.
//!
//! A thread takes one position in a run of consecutive lines, and neighbouring threads take
//! neighbouring positions. A block is as wide as its tile, and a whole number of runs tall.
//! Each takes one tile.
//!
//! A store to part of a sector is slow. So in `scan_overlap_*`, each warp also scans the first few
//! positions of the next, and stores the whole of each sector that starts among its own. The sums are
//! the same, but the output must be disjoint from the input.

use core::array::from_fn;

use bytemuck::Pod;
use cumat_device::Params;
use cumat_device::operator::{Add, Addend};
use cumat_device::raw::intrinsics::{load, opaque, store, sync_threads};
use cumat_device::raw::look_back::ByThread;
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{lane_id, warp_id};

use super::weights::Term;
use super::{ScanParams, run_items};
use crate::number::Number;
use crate::{SECTOR_BYTES, WARP};

/// The widest look-back: a thread polls all of its siblings itself.
pub const ACROSS_FAN_LOG2: u32 = 3;

/// Whether a tile is so narrow that a line of it is too short an access to be efficient.
/// The threads of `scan_narrow_*` take turns down the lines, and trade items in shared memory.
pub const fn is_narrow(tile_items: u32, width: usize) -> bool {
    tile_items * (width as u32) < 64
}

/// Positions that a warp of `scan_overlap_*` shares with the next, for outputs of `width` bytes.
pub const fn overlap_items(width: usize) -> u32 {
    (SECTOR_BYTES as usize / width - 1) as u32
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
    I: Term,
    O: Number<Sum = I::Sum>,
    const N: usize,
    const NARROW: bool,
    const OVERLAPS: bool,
>(
    p: Params<ScanParams>,
) {
    let overlap = if OVERLAPS { overlap_items(size_of::<O>()) } else { 0 };
    let (own_lanes, own_columns) = (WARP - overlap, p.tiling.tile_slots());
    let (run, column) = match OVERLAPS {
        true => {
            let (run, first) = own_columns.div_rem(warp_id() * own_lanes);
            (run, first + lane_id())
        }
        false => p.tiling.place(0),
    };
    let (runs, columns) = (p.tiling.tile_lines() / N as u32, own_columns.get() + overlap);
    // Of the threads that scan the same items, one speaks for the grid, and one for each block.
    let is_owner = !OVERLAPS || lane_id() < own_lanes;
    let is_writer = is_owner || column >= own_columns.get();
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
        let slots = match OVERLAPS {
            true => (p.tiling.slots() - tile.slot).min(columns.into()) as u32,
            false => tile.slots,
        };
        let exists = column < slots;

        // Places outside the tile repeat one inside it, which is cheaper than skipping their loads.
        let src = p.src.within(&tile);
        let mut items: [I; N] = from_fn(|i| {
            let line = (first + i as u32 * step).min(tile.lines - 1);
            load(src.at_place((line, column.min(slots - 1))))
        });
        if NARROW {
            items = redistribute(items, staged, (run, runs), (run * N as u32, 1));
        }

        // Scan the run, then join runs top to bottom.
        let mut total = I::Sum::IDENTITY;
        let mut sums = p.terms::<I, O, N>(items).map(|item| {
            total = total.plus(item.widen());
            total
        });
        if is_writer {
            shared.sums.store(in_row(run), total);
        }
        if p.look_back.levels() > 0 {
            let (down, right) = (lane_id() % N as u32, lane_id() / N as u32 * N as u32);
            match OVERLAPS {
                true => p.prefetch_place(number, || (first + down, column - lane_id() + right)),
                false => p.prefetch_after::<N>(number),
            }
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
            if exists && is_owner && run == runs - 1 {
                leaf.publish(sums[N - 1], Add, ByThread);
            }
            let mut level = run;
            while is_writer && level < levels {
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
        // The first warp of a line also stores the sector that starts before it.
        let is_first = tile.slot == 0 && column == lane_id();
        let (width, early) =
            (size_of::<O>() as u32, if is_first { SECTOR_BYTES as u32 } else { 0 });
        for i in 0..N {
            let sector = (early + lane_id() * width).wrapping_sub((address % SECTOR_BYTES) as u32);
            let is_own = !OVERLAPS || sector < early + own_lanes * width;
            if exists && line < tile.lines && is_own {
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
