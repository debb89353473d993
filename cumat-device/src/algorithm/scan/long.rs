//! Scans along lines that are longer than a tile.
//!
//! A tile is a stretch of one line, and each but a line's last fills its block. Blocks are whole
//! warps, and take tiles until none are left, so any grid will do.
//!
//! A block holds two tiles. It loads one and publishes its total, and only then looks back for the
//! one before, whose predecessors have published by now. Looking back at once would make every block
//! wait for the slowest load in flight, and they would all load, add and store in lockstep.

use bytemuck::Pod;

use super::{Scan, Schedule, Sizes};
use crate::WARP;
use crate::algorithm::staging::{self, Span};
use crate::algorithm::{Load, Place, Store};
use crate::operator::Operator;
use crate::raw::block::{BlockPrefix, BlockScan, DoubleBuffer, Run};
use crate::raw::intrinsics::{block_dim_x, sync_threads, sync_warp, thread_idx_x};
use crate::raw::look_back::ByWarp;
use crate::raw::shared::{SharedLayout, SharedSlice};
use crate::raw::warp::{WarpBuffer, lane_id, warp_id};

struct Shared<T> {
    tiles: DoubleBuffer,
    scan: BlockScan<T>,
    next_tile: SharedSlice<u32>,
    /// The older tile's prefix at each level of the look-back.
    level_prefixes: SharedSlice<T>,
    bytes: u32,
}

impl<T: Pod> Shared<T> {
    #[inline(always)]
    fn new(sizes: Sizes, threads: u32, levels: u32) -> Self {
        let mut layout = SharedLayout::new();
        Self {
            tiles: DoubleBuffer::new(&mut layout, threads, sizes.run_bytes()),
            scan: BlockScan::with_room(&mut layout, sizes.value_bytes),
            next_tile: layout.slice(1),
            level_prefixes: layout.values(levels, sizes.value_bytes),
            bytes: layout.bytes(),
        }
    }
}

pub(super) fn shared_bytes(sizes: Sizes, threads: u32, levels: u32) -> u32 {
    Shared::<u8>::new(sizes, threads, levels).bytes
}

/// A tile. It is found once, and in 32 bits: with 2-byte items, instructions bound the speed.
#[derive(Clone, Copy)]
struct Stretch {
    line: u32,
    /// Its number within the line.
    step: u32,
}

impl Stretch {
    const NONE: Self = Self { line: u32::MAX, step: 0 };

    #[inline(always)]
    fn numbered(schedule: &Schedule, number: u32) -> Self {
        let (line, step) = schedule.tiling.band_and_step(number);
        Self { line, step }
    }

    #[inline(always)]
    fn exists(self, schedule: &Schedule) -> bool {
        self.line < schedule.tiling.lines() as u32
    }

    #[inline(always)]
    fn span(self, Schedule { tiling, .. }: &Schedule) -> Span {
        let most = tiling.tile_slots().get();
        let item = u64::from(self.step) * u64::from(most);
        let is_last = self.step + 1 == tiling.line_tiles() as u32;
        let count = if is_last { (tiling.slots() - item) as u32 } else { most };
        Span { start: Place { line: self.line.into(), item }, count, line_items: None }
    }

    /// Starts this thread's run of a later tile on its way to the L2 cache, so that memory works while
    /// blocks wait.
    #[inline(always)]
    unsafe fn prefetch_later<const N: usize>(self, schedule: &Schedule, load: &impl Load) {
        let (lines, step) = schedule.tiling.band_and_step(self.step + schedule.prefetch_tiles);
        let later = Self { line: self.line + lines, step };
        let (span, item) = (later.span(schedule), thread_idx_x() * N as u32);
        if later.exists(schedule) & (item < span.count) & (schedule.prefetch_tiles != 0) {
            // SAFETY: the tile and the item exist.
            unsafe { load.prefetch(span.place(item)) };
        }
    }
}

impl<T: Pod, L: Load<Value = T>, O: Operator<T>, S: Store<T>> Scan<L, O, S> {
    /// The body of a kernel for [`Method::Long`](super::Method::Long).
    ///
    /// # Safety
    /// As for [`Scan::run_along`], with a plan that has chosen this method.
    #[inline(always)]
    pub unsafe fn long<const N: usize>(&self, schedule: &Schedule) {
        let (Self { ref load, operator, .. }, look_back) = (*self, &schedule.look_back);
        let Shared { mut tiles, scan, next_tile, level_prefixes, .. } =
            Shared::new(self.sizes::<N>(), block_dim_x(), look_back.levels());
        let (run, warps) = (Run::<N>::unsegmented(), block_dim_x() / WARP);
        let leaf = |it: Stretch| look_back.leaf::<T>(it.line.into(), it.step.into());

        // SAFETY: tile numbers are checked. The whole block has the same tiles, and so takes the same
        // branches. A barrier follows each write to shared memory, and each read.
        unsafe {
            let mut number = look_back.first_tile(next_tile);
            let (mut older, mut older_prefix) = (Stretch::NONE, BlockPrefix::none(operator));
            loop {
                let (newer, mut newer_prefix) =
                    (Stretch::numbered(schedule, number), BlockPrefix::none(operator));
                if newer.exists(schedule) {
                    newer.prefetch_later::<N>(schedule, load);
                    let (buffer, span) =
                        (tiles.front().for_this_warp::<N>(), &newer.span(schedule));
                    staging::fill(load, buffer, span);
                    newer_prefix =
                        scan.scan_warps(&run, staging::values(load, buffer, span), operator);
                } else if !older.exists(schedule) {
                    break;
                }
                sync_threads();

                // The last warp publishes, and each of the others polls a level.
                if newer.exists(schedule) {
                    scan.join_warps(&run, &mut newer_prefix, operator);
                    if warp_id() == warps - 1 {
                        let total = scan.total_through(warps - 1, &newer_prefix, operator);
                        leaf(newer).publish(total, operator, ByWarp);
                    }
                }
                let mut level = warp_id();
                while older.exists(schedule) && level < look_back.levels() {
                    let prefix = leaf(older).prefix(level, operator, ByWarp);
                    if lane_id() == 0 {
                        level_prefixes.store_value(level, prefix);
                    }
                    level += warps;
                }
                sync_threads();

                // No wait may come between taking a tile and publishing its total: stalls would pass
                // from block to block.
                let takes_tile = thread_idx_x() == 0 && newer.exists(schedule);
                let next = if takes_tile { look_back.next_tile() } else { number };
                if older.exists(schedule) {
                    let buffer = tiles.back().for_this_warp();
                    self.finish::<N>(schedule, older, buffer, older_prefix, level_prefixes);
                }
                if takes_tile {
                    next_tile.store(0, next);
                }
                sync_threads();
                (older, older_prefix) = (newer, newer_prefix);
                number = next_tile.load(0);
                tiles.swap();
            }
        }
    }

    /// Scans and stores a tile whose prefixes are all known. The whole warp must make this call.
    #[inline(always)]
    unsafe fn finish<const N: usize>(
        &self,
        schedule: &Schedule,
        tile: Stretch,
        buffer: WarpBuffer<N>,
        mut prefix: BlockPrefix<T>,
        level_prefixes: SharedSlice<T>,
    ) {
        let (operator, levels, span) =
            (self.operator, schedule.look_back.levels(), &tile.span(schedule));
        let starts_line = tile.step == 0 && thread_idx_x() == 0;
        let starts = [if starts_line { self.empty() } else { O::IDENTITY }, self.empty()];
        // SAFETY: the tile exists, and barriers have followed the writes of its items and prefixes.
        unsafe {
            for level in 0..if O::IS_MONOTONE { 0 } else { levels } {
                prefix.extend(level_prefixes.load_value(level), operator);
            }
            let (run, values) =
                (Run::<N>::unsegmented(), staging::values(&self.load, buffer, span));
            let mut results = run.scan(values, &prefix, self.exclusive.is_some(), starts, operator);
            for level in 0..if O::IS_MONOTONE { levels } else { 0 } {
                let prefix = level_prefixes.load_value(level);
                for i in 0..N {
                    results[i] = operator.combine(prefix, results[i]);
                }
            }
            // Results of another size overwrite the items of other lanes.
            sync_warp();
            self.store.write_staged(buffer, span, results);
        }
    }
}
