//! The numbers that trade one cost for another, measured on an H100.

use crate::raw::look_back::ByWarp;

/// How a [`Plan`](super::Plan) fits a GPU. Any tuning is correct on any GPU.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// The fewest warps, and the most, in a block that scans whole lines.
    pub(super) warps: (u32, u32),
    /// The most warps in a block that scans longer lines. It is no more than the most above.
    pub(super) long_warps: u32,
    /// Warps of such blocks that are started. Any that do not fit on the GPU find no tile left.
    pub(super) long_residents: u64,
    /// Threads in a block that scans across lines.
    pub(super) across_threads: u32,
    /// The fewest columns for which the warps of such a block overlap.
    pub(super) overlap_cols: u64,
    /// The most lines that one thread scans across by itself.
    pub(super) serial_lines: u64,
    /// How many times larger than its scratch memory a scan across lines is, if its tiles can be tall enough.
    pub(super) scratch_ratio: u64,
    /// The base-2 logarithm of a look-back's fan-out, along lines and across them.
    pub(super) fan_log2: (u32, u32),
    /// How far ahead a scan that looks back prefetches, along lines and across them.
    pub(super) prefetch_bytes: (u64, u64),
}

impl Tuning {
    /// For an H100 SXM.
    pub const H100: Self = Self::new(132, 228 << 10, 50 << 20);

    /// For a GPU with this many multiprocessors, this much shared memory in each, and this much L2 cache.
    pub const fn new(sms: u64, shared_bytes_per_sm: u64, l2_bytes: u64) -> Self {
        /// A block takes its two tiles of 4 KiB a warp, and under 2 KiB for its sums and the driver.
        const fn long_bytes(warps: u64) -> u64 {
            (8 * warps + 2) << 10
        }
        // Five warps are the most that 48 KiB hold. An SM needs two blocks, so that one can load
        // while the other adds.
        let mut long_warps = 5;
        while long_warps > 1 && shared_bytes_per_sm < 2 * long_bytes(long_warps) {
            long_warps -= 1;
        }
        let blocks_per_sm = shared_bytes_per_sm / long_bytes(long_warps);
        Self {
            warps: (4, 8),
            long_warps: long_warps as u32,
            long_residents: sms * long_warps * if blocks_per_sm > 0 { blocks_per_sm } else { 1 },
            across_threads: 256,
            // With 101, the lanes that it wastes cost more than it saves.
            overlap_cols: 128,
            // With more lines, a run in registers is at least half full.
            serial_lines: 15,
            // With the upper levels of the tree, scratch memory stays under 1% of the data.
            scratch_ratio: 128,
            // Across lines, a thread polls all of its siblings itself.
            fan_log2: (ByWarp::MAX_FAN_LOG2, 3),
            // Any further, and the L2 cache evicts tiles before they are used.
            prefetch_bytes: (l2_bytes * 3 / 50, l2_bytes * 6 / 50),
        }
    }

    /// For tests: small inputs take the paths of large ones.
    pub const fn small_tiles(sms: u64) -> Self {
        Self {
            warps: (1, 2),
            long_warps: 2,
            long_residents: sms * 4,
            across_threads: 64,
            overlap_cols: 20,
            serial_lines: 4,
            scratch_ratio: 1,
            fan_log2: (1, 1),
            prefetch_bytes: (16 << 10, 16 << 10),
        }
    }
}
