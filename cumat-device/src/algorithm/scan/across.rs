//! Scans across lines: one scan for each item position, side by side.
//!
//! A thread takes one position in a run of consecutive lines, and neighbouring threads take
//! neighbouring positions. A block is as wide as its tile, and a whole number of runs tall. Any
//! threads that then fill its last warp only attend the barriers. Each block takes one tile.
//!
//! A store to part of a sector is slow. So with overlapping warps, each also scans the first few
//! positions of the next, and stores the whole of each sector that starts among its own. The results are
//! the same, but the output must be disjoint from the input.
//!
//! In a narrow tile, threads take turns down the lines to load and store, and trade values in shared memory.

use bytemuck::Pod;

use super::{Scan, Schedule, Sizes};
use crate::algorithm::{Load, Place, Store};
use crate::operator::Operator;
use crate::raw::intrinsics::{opaque, sync_threads, thread_idx_x};
use crate::raw::look_back::ByThread;
use crate::raw::shared::{SharedLayout, SharedSlice};
use crate::raw::tiling::Tile;
use crate::raw::warp::lane_id;
use crate::{SECTOR_BYTES, Vector, WARP};

/// Positions that an overlapping warp shares with the next, for results of `width` bytes.
pub(super) const fn overlap_items(width: usize) -> u32 {
    (SECTOR_BYTES as usize / width).saturating_sub(1) as u32
}

struct Shared<T> {
    tile_number: SharedSlice<u32>,
    /// A row of totals for each run, and then a row of prefixes for each level of the look-back.
    totals: SharedSlice<T>,
    /// The lines of a narrow tile, with one of padding after each run.
    values: SharedSlice<T>,
    bytes: u32,
}

impl<T: Pod> Shared<T> {
    #[inline(always)]
    fn new(sizes: Sizes, is_narrow: bool, columns: u32, runs: u32, levels: u32) -> Self {
        let mut layout = SharedLayout::new();
        // The threads that fill the last warp get runs too, which spares them a branch.
        let values =
            if is_narrow { ((runs + 1) * columns + WARP) * (sizes.run_len as u32 + 1) } else { 0 };
        let tile_number = layout.slice(1);
        let mut room = |len: u32| {
            layout
                .slice::<Vector>(
                    (len * sizes.value_bytes as u32).div_ceil(size_of::<Vector>() as u32),
                )
                .cast()
        };
        let (totals, values) = (room((runs + levels) * columns), room(values));
        Self { tile_number, totals, values, bytes: layout.bytes() }
    }
}

pub(super) fn shared_bytes(
    sizes: Sizes,
    is_narrow: bool,
    columns: u32,
    runs: u32,
    levels: u32,
) -> u32 {
    Shared::<u8>::new(sizes, is_narrow, columns, runs, levels).bytes
}

impl<T: Pod, L: Load<Value = T>, O: Operator<T>, S: Store<T>> Scan<L, O, S> {
    /// The body of a kernel for [`Method::Across`](super::Method::Across).
    ///
    /// # Safety
    /// As for [`Scan::run_along`], with a plan that has chosen this method.
    #[inline(always)]
    pub unsafe fn across<const N: usize>(&self, schedule: &Schedule) {
        // SAFETY: the caller vouches for the launch.
        unsafe { self.down_tile::<N, false, false>(schedule) }
    }

    /// The body of a kernel for [`Method::Overlapping`](super::Method::Overlapping).
    ///
    /// # Safety
    /// As for [`Scan::run_along`], with a plan that has chosen this method.
    #[inline(always)]
    pub unsafe fn overlapping<const N: usize>(&self, schedule: &Schedule) {
        if const { matches!(S::STAGED_BYTES, 4 | 8) } {
            // SAFETY: the caller vouches for the launch. No plan chooses this for other sizes.
            unsafe { self.down_tile::<N, false, true>(schedule) }
        }
    }

    /// The body of a kernel for [`Method::Narrow`](super::Method::Narrow).
    ///
    /// # Safety
    /// As for [`Scan::run_along`], with a plan that has chosen this method.
    #[inline(always)]
    pub unsafe fn narrow<const N: usize>(&self, schedule: &Schedule) {
        // SAFETY: the caller vouches for the launch.
        unsafe { self.down_tile::<N, true, false>(schedule) }
    }

    #[inline(always)]
    unsafe fn down_tile<const N: usize, const NARROW: bool, const OVERLAPS: bool>(
        &self,
        schedule: &Schedule,
    ) {
        let (Schedule { tiling, look_back, .. }, operator) = (schedule, self.operator);
        let overlap = if OVERLAPS { overlap_items(S::STAGED_BYTES) } else { 0 };
        let (own_lanes, own_columns) = (WARP - overlap, tiling.tile_slots());
        let run_and_column = |thread: u32| match OVERLAPS {
            true => {
                let (run, first) = own_columns.div_rem(thread / WARP * own_lanes);
                (run, first + thread % WARP)
            }
            false => own_columns.div_rem(thread),
        };
        let (run, column) = run_and_column(thread_idx_x());
        let (runs, columns) = (tiling.tile_lines() / N as u32, own_columns.get() + overlap);
        // Of the threads that scan the same items, one speaks for the grid, and one for each block.
        let is_owner = !OVERLAPS || lane_id() < own_lanes;
        let is_writer = if OVERLAPS { is_owner || column >= own_columns.get() } else { run < runs };
        let levels = look_back.levels();
        let shared = Shared::<T>::new(self.sizes::<N>(), NARROW, columns, runs, levels);
        let in_row = |row: u32| row * columns + column;
        let staged = |line: u32| shared.values.skip(in_row(line + line / N as u32));
        // The lines that this thread loads and stores. Those of a thread that only fills a warp are past the tile.
        let lines_of =
            |run: u32| if NARROW && run < runs { (run, runs) } else { (run * N as u32, 1) };
        let (first, step) = lines_of(run);
        let slots_of = |tile: Tile| match OVERLAPS {
            true => (tiling.slots() - tile.slot).min(columns.into()) as u32,
            false => tile.slots,
        };

        // SAFETY: loads and stores stay within the tile. No thread leaves early,
        // and a barrier follows each write to shared memory that another thread reads.
        unsafe {
            let number = look_back.first_tile(shared.tile_number);
            let tile = tiling.tile(number.into());
            let slots = slots_of(tile);
            let exists = column < slots;
            let item = tile.slot + u64::from(column.min(slots - 1));

            // Places outside the tile repeat one inside it, which is cheaper than skipping their loads.
            let (top, mut lines) = (Place { line: tile.line, item }, [0; N]);
            for i in 0..N {
                lines[i] = (first + i as u32 * step).min(tile.lines - 1);
            }
            let (items, mut values) = (self.load.read_below(top, lines), [O::IDENTITY; N]);
            for i in 0..N {
                values[i] = self.load.value(items[i], top.below(lines[i]));
            }
            if NARROW {
                values = redistribute(values, staged, (first, step), (run * N as u32, 1));
            }

            // Scan the run, then join runs top to bottom.
            let mut total = O::IDENTITY;
            for i in 0..N {
                total = operator.combine(total, values[i]);
                if O::IS_MONOTONE {
                    values[i] = total;
                }
            }
            if is_writer {
                shared.totals.store_value(in_row(run), total);
            }
            if levels > 0 {
                let (down, right) = (lane_id() % N as u32, lane_id() / N as u32 * N as u32);
                schedule.prefetch_after(&self.load, number, || match OVERLAPS {
                    true => (first + down, column - lane_id() + right),
                    false => own_columns.div_rem(thread_idx_x() * N as u32),
                });
            }
            sync_threads();
            let mut before =
                shared.totals.skip(column).step_by(columns).fold(run.min(runs - 1), operator);
            self.prepend_if_monotone(before, &mut values);

            // Join tiles, with a run's threads on each level of the tree.
            if levels > 0 {
                let leaf = look_back.interleaved_leaf(
                    tile.slot + u64::from(column),
                    tiling.slots(),
                    tile.band,
                );
                if exists && is_owner && run == runs - 1 {
                    let total = if O::IS_MONOTONE {
                        values[N - 1]
                    } else {
                        operator.combine(before, total)
                    };
                    leaf.publish(total, operator, ByThread);
                }
                let mut level = run;
                while is_writer && level < levels {
                    let prefix =
                        if exists { leaf.prefix(level, operator, ByThread) } else { before };
                    shared.totals.store_value(in_row(runs + level), prefix);
                    level += runs;
                }
                sync_threads();
                for level in 0..levels {
                    let prefix = shared.totals.load_value(in_row(runs + level));
                    before = operator.combine(prefix, before);
                    self.prepend_if_monotone(prefix, &mut values);
                }
            }

            // Finding these again frees their registers while the thread waits for others.
            let tile = tiling.tile(opaque(number).into());
            let (run, column) = run_and_column(opaque(thread_idx_x()));
            let ((first, step), exists) = (lines_of(run), column < slots_of(tile));
            let (mut after, mut results) = (before, [O::IDENTITY; N]);
            if run == 0 && tile.band == 0 {
                before = self.empty();
            }
            for i in 0..N {
                after = if O::IS_MONOTONE { values[i] } else { operator.combine(after, values[i]) };
                results[i] = if self.exclusive.is_some() { before } else { after };
                before = after;
            }
            if NARROW {
                results = redistribute(results, staged, (run * N as u32, 1), (first, step));
            }

            // The first warp of a line also stores the sector that starts before it.
            let is_first = tile.slot == 0 && column == lane_id();
            let (width, early) =
                (S::STAGED_BYTES as u32, if is_first { SECTOR_BYTES as u32 } else { 0 });
            let top =
                Place { line: tile.line + u64::from(first), item: tile.slot + u64::from(column) };
            let lines = if exists { tile.lines.saturating_sub(first) } else { 0 };
            for i in 0..N {
                let line = i as u32 * step;
                let lead = (self.store.address_below(top, line) % SECTOR_BYTES) as u32;
                let sector = (early + lane_id() * width).wrapping_sub(lead);
                if line < lines && (!OVERLAPS || sector < early + own_lanes * width) {
                    self.store.write_below(top, line, results[i]);
                }
            }
        }
    }

    #[inline(always)]
    fn prepend_if_monotone<const N: usize>(&self, prefix: T, totals: &mut [T; N]) {
        for i in 0..if O::IS_MONOTONE { N } else { 0 } {
            totals[i] = self.operator.combine(prefix, totals[i]);
        }
    }
}

/// Trades the values of some lines for those of others, each given as a first line and a step. The
/// whole block must make this call.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
#[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
unsafe fn redistribute<T: Pod, const N: usize>(
    mut values: [T; N],
    place: impl Fn(u32) -> SharedSlice<T>,
    from: (u32, u32),
    to: (u32, u32),
) -> [T; N] {
    // SAFETY: each line has a place of its own, and the barrier separates writers from readers.
    unsafe {
        let first = opaque(from.0);
        for i in 0..N {
            place(first + i as u32 * from.1).store_value(0, values[i]);
        }
        sync_threads();
        let first = opaque(to.0);
        for i in 0..N {
            values[i] = place(first + i as u32 * to.1).load_value(0);
        }
    }
    values
}
