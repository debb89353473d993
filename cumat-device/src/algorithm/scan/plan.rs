//! How a shape is cut into tiles. That decides the order of combinations, so it never depends on an address.

use super::{Method, Schedule, Tuning, across, long, serial, short};
use crate::raw::look_back::LookBack;
use crate::raw::tiling::Tiling;
use crate::raw::words::piece_bytes;
use crate::{MAX_THREADS, VECTOR_BYTES, WARP};

/// The shared memory that every GPU gives a block.
const MAX_SHARED_BYTES: u32 = 48 << 10;

/// The result of [`Scan::sizes`](super::Scan::sizes).
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub(super) run_len: usize,
    /// What is read, combined and written for one item.
    pub(super) item_bytes: usize,
    pub(super) value_bytes: usize,
    pub(super) result_bytes: usize,
    /// The most that it takes in shared memory, on its way in or out.
    pub(super) staged_bytes: usize,
}

impl Sizes {
    fn warp_items(self) -> u64 {
        u64::from(WARP) * self.run_len as u64
    }

    #[inline(always)]
    pub(super) fn run_bytes(self) -> u32 {
        (self.run_len * self.staged_bytes) as u32
    }
}

/// How to launch a scan of one shape, which is a number of lines and their length. Neither is zero.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// For the kernel.
    pub schedule: Schedule,
    /// Blocks in the grid.
    pub blocks: u64,
    /// Threads in each, which are whole warps.
    pub threads: u32,
    /// The shared memory of each: at most 48 KiB.
    pub shared_bytes: u32,
    /// Global memory through which tiles pass on their totals. It is a whole number of `u64`s.
    pub scratch_bytes: u64,
}

impl Plan {
    /// A scan of each line.
    pub fn along(shape @ (_, len): (u64, u64), sizes: Sizes, tuning: &Tuning) -> Self {
        match len <= u64::from(tuning.warps.1) * sizes.warp_items() {
            true => Self::short(shape, sizes, tuning),
            false => Self::long(shape, sizes, tuning),
        }
    }

    /// A scan down the lines, for each position in them.
    pub fn across(shape: (u64, u64), sizes: Sizes, tuning: &Tuning) -> Self {
        Self::down(shape, sizes, tuning, false)
    }

    /// Like [`Plan::across`], with the same results. It is faster if the store's lines are contiguous but do not
    /// start on multiples of 32 bytes. The store must not write what the load reads.
    pub fn across_unaligned(shape @ (_, len): (u64, u64), sizes: Sizes, tuning: &Tuning) -> Self {
        // Narrower results would lose too many lanes to the overlap.
        let overlaps = matches!(sizes.result_bytes, 4 | 8) && len >= tuning.overlap_cols;
        Self::down(shape, sizes, tuning, overlaps)
    }

    /// A block for each tile, with no look-back.
    fn new(method: Method, tiling: Tiling, threads: u32, shared_bytes: u32) -> Self {
        let line_starts = (0..u32::BITS).step_by(tiling.tile_slots().get() as usize);
        let schedule = Schedule {
            tiling,
            look_back: LookBack::new(1, 1),
            tiles: tiling.tiles() as u32,
            prefetch_tiles: 0,
            line_starts: line_starts.fold(0, |mask, start| mask | 1 << start),
            method: method as u32,
        };
        Self { schedule, blocks: tiling.tiles(), threads, shared_bytes, scratch_bytes: 0 }
    }

    fn looking_back(
        mut self,
        tree: LookBack,
        scans: u64,
        sizes: Sizes,
        prefetch_bytes: u64,
    ) -> Self {
        let tiling = self.schedule.tiling;
        let tile_items = u64::from(tiling.tile_lines() * tiling.tile_slots().get());
        self.schedule.look_back = tree;
        self.schedule.prefetch_tiles =
            (prefetch_bytes / (tile_items * sizes.item_bytes.max(1) as u64)) as u32;
        Self { scratch_bytes: tree.scratch_bytes(scans, sizes.value_bytes as u64), ..self }
    }

    fn short(shape @ (all_lines, len): (u64, u64), sizes: Sizes, tuning: &Tuning) -> Self {
        let room = |warps: u32| u64::from(warps) * sizes.warp_items();
        // With a multiple of this many lines, every tile of a dense matrix is whole vectors.
        let line_bytes = len as usize * sizes.item_bytes.min(sizes.result_bytes);
        let vector_lines = VECTOR_BYTES / piece_bytes(line_bytes) as u64;
        let lines = |warps: u32| match room(warps) / len {
            lines if lines >= vector_lines => lines / vector_lines * vector_lines,
            lines => lines,
        };
        // Beyond seven eighths full, a smaller block is worth more than a fuller one.
        let fill = |warps: u32| (lines(warps) * len * 64 / room(warps)).min(56);
        let rank =
            |&warps: &u32| (fill(warps) + 8 * u64::from(lines(warps) >= vector_lines), !warps);
        let best = (tuning.warps.0..=tuning.warps.1).max_by_key(rank);
        let tile_lines = best.map_or(1, lines).clamp(1, all_lines);

        let tiling = Tiling::new(shape, (tile_lines as u32, len as u32));
        let threads = (tile_lines * len).div_ceil(room(1)) as u32 * WARP;
        Self::new(Method::Short, tiling, threads, short::shared_bytes(sizes, threads))
    }

    fn long(shape @ (lines, len): (u64, u64), sizes: Sizes, tuning: &Tuning) -> Self {
        let steps = len.div_ceil(u64::from(tuning.long_warps) * sizes.warp_items());
        let warps = len.div_ceil(steps * sizes.warp_items());
        let tiling = Tiling::new(shape, (1, (warps * sizes.warp_items()) as u32));
        let tree = LookBack::new(tiling.line_tiles() as u32, tuning.fan_log2.0);
        let threads = warps as u32 * WARP;
        let plan = Self::new(
            Method::Long,
            tiling,
            threads,
            long::shared_bytes(sizes, threads, tree.levels()),
        );
        let blocks = plan.blocks.min(tuning.long_residents / warps).max(1);
        Self { blocks, ..plan.looking_back(tree, lines, sizes, tuning.prefetch_bytes.0) }
    }

    fn down(
        shape @ (lines, len): (u64, u64),
        sizes: Sizes,
        tuning: &Tuning,
        overlaps: bool,
    ) -> Self {
        if lines <= tuning.serial_lines {
            let tile_items = tuning.across_threads * serial::positions(sizes.run_len) as u32;
            let tiling = Tiling::new(shape, (lines as u32, tile_items));
            return Self::new(Method::Serial, tiling, tuning.across_threads, 0);
        }
        let (run, threads, warp) =
            (sizes.run_len as u64, u64::from(tuning.across_threads), u64::from(WARP));

        // Each column of a tile has a cell of twice its value's size, so tiles must be tall. But values of several
        // numbers take more registers, and in blocks that tall were up to 30% slower.
        let min_lines = match sizes.value_bytes <= sizes.result_bytes.max(4) {
            true => tuning.scratch_ratio * (2 * sizes.value_bytes / sizes.item_bytes.max(1)) as u64,
            false => 0,
        };
        let max_runs =
            (threads / len.min(warp)).max((min_lines / run).min((MAX_THREADS / WARP).into()));
        let steps = lines.div_ceil(max_runs * run);
        let runs = lines.div_ceil(steps * run);
        let warps = (threads / runs / warp).max(1);
        let overlap = if overlaps { across::overlap_items(sizes.result_bytes) } else { 0 };
        let own_lanes = u64::from(WARP - overlap);
        let tile_items = match warps * warp {
            _ if overlaps => warps.min(len.div_ceil(own_lanes)) * own_lanes,
            // A strip of a few leftover columns would be mostly idle threads.
            items if len < 2 * items && len * runs <= MAX_THREADS.into() => len,
            items => items.min(len),
        } as u32;

        let tiling = Tiling::new(shape, ((runs * run) as u32, tile_items));
        let tree = LookBack::new(tiling.bands() as u32, tuning.fan_log2.1);
        let shared_bytes = |is_narrow| {
            across::shared_bytes(sizes, is_narrow, tile_items + overlap, runs as u32, tree.levels())
        };
        // Such a line of a tile is too short an access to be efficient.
        let is_narrow = tile_items < WARP && tile_items as usize * sizes.result_bytes < 64;
        let (method, run_threads) = match () {
            _ if overlaps => (Method::Overlapping, tile_items / own_lanes as u32 * WARP),
            _ if is_narrow && shared_bytes(true) <= MAX_SHARED_BYTES => {
                (Method::Narrow, tile_items)
            }
            _ => (Method::Across, tile_items),
        };
        let plan = Self::new(
            method,
            tiling,
            (runs as u32 * run_threads).next_multiple_of(WARP),
            shared_bytes(method == Method::Narrow),
        );
        plan.looking_back(tree, len, sizes, tuning.prefetch_bytes.1)
    }
}
