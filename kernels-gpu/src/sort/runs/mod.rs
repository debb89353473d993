//! Finishes a long sort whose passes have gone only by the high bytes of the keys.
//!
//! They leave *runs* of keys that agree in those bytes. A block takes the runs that begin in its section of the line,
//! as many at a time as it holds, and sorts them in shared memory by buckets.
//!
//! The [survey](super::survey) has made it unlikely that a run is too long for this, or a bucket too full. If some are,
//! all from the section's first to its last is listed for a long sort by all bytes.

mod tile;

use core::ops::Range;

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::intrinsics::{block_dim_x, block_idx_x, load};
use cumat_device::raw::search::by_team;
use cumat_device::raw::warp::{any, lane_id, shuffle, warp_id};
use cumat_device::{Params, WARP};
pub use tile::RunSortShared;
use tile::{Tile, ones};
pub(super) use tile::{bucket_in_run, share_of};

use super::LongLines;
use super::findings::Findings;
use crate::element::kernel_tables;
use crate::key::{Bits, KeyOrder};

/// Sorting the runs takes about as long as a pass or two, so at least this many low bytes must vary.
pub const FEWEST_LOW_BYTES: u32 = 2;

/// The most low bytes that leave room in an entry.
pub const fn most_low_bytes(key_bytes: u64) -> u32 {
    key_bytes as u32 - 2
}

/// Keys that a thread takes. It scans as many counts, in an odd number of vectors, so that lanes meet in no bank.
pub const fn run_rounds(key_bytes: usize) -> usize {
    if key_bytes == 8 { 12 } else { 20 }
}

/// Parameters of the kernels. The grid has a block for each section, whose threads are a power of two.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct RunSortParams {
    /// How the keys compare.
    pub order: KeyOrder,
    /// What the histogram found. If the passes have left no bytes, the kernel does nothing.
    pub findings: u64,
    /// The addresses of the keys and of their `u32` positions, as the passes have left them.
    pub src: [u64; 2],
    /// Those of the results.
    pub dst: [u64; 2],
    /// Bytes in a position that is a result: 4, 8, or 0 if there are none.
    pub position_width: u64,
    /// Keys in the line.
    pub len: u32,
    /// Keys in a section.
    pub section_len: u32,
    /// Has room for a line from each section.
    pub unsorted: LongLines,
}

kernel_tables! { RunSortParams, K in [4 8]:
    sort_runs = sort::<K, { run_rounds(size_of::<K>()) }>, registers = 64;
}

#[inline(always)]
unsafe fn sort<K: Bits, const ROUNDS: usize>(p: Params<RunSortParams>) {
    let shared = RunSortShared::new(block_dim_x(), size_of::<K>() as u32);
    // SAFETY: the launch contract. All threads agree on the tiles, which are whole runs that begin in the block's
    // section. The votes change nothing, but show ptxas that no warp splits.
    unsafe {
        let low_bits = 8 * Findings::load(p.findings).low_bytes();
        if any(low_bits == 0) {
            return;
        }
        let first = block_idx_x() * p.section_len;
        let [mut start, end] =
            run_starts::<K>(&p, low_bits, [first, first.saturating_add(p.section_len)]);
        let mut unsorted = Range { start: u32::MAX, end: 0 };
        while any(start < end) {
            // The last warp's worth of places lets the stores be aligned, and ends the last bucket.
            let len = (end - start).min(block_dim_x() * ROUNDS as u32 - WARP);
            let tile = Tile::<K, ROUNDS>::new(&p, shared, low_bits, start, len);
            let (mut taken, is_sorted) = tile.sort(start + len == end);
            if any(taken == 0) {
                taken = run_starts::<K>(&p, low_bits, [start + 1; 2])[0] - start;
            }
            if !is_sorted {
                unsorted = unsorted.start.min(start)..start + taken;
            }
            start += taken;
        }
        if any((warp_id() == 0) & !unsorted.is_empty()) {
            p.unsorted.add(unsorted.start.into(), (unsorted.end - unsorted.start).into());
        }
    }
}

/// For each of two positions, the first from there on at which a run begins or the line ends. The whole warp must
/// make this call.
#[inline(always)]
unsafe fn run_starts<K: Bits>(p: &RunSortParams, low_bits: u32, from: [u32; 2]) -> [u32; 2] {
    const TEAM: u32 = WARP / 2;
    let from = if lane_id() < TEAM { from[0] } else { from[1] }.min(p.len);
    // SAFETY: all lanes are here, and each position is in the line.
    unsafe {
        let ordinal =
            |position: u64| p.order.ordinal::<K>(load(p.src[0] + position * size_of::<K>() as u64));
        let last = ordinal(from.saturating_sub(1).into()) | ones(low_bits);
        let found = by_team::<TEAM>(p.len.into(), |it| (from > 0) & (ordinal(it) <= last)) as u32;
        [shuffle(found, 0), shuffle(found, TEAM)]
    }
}
