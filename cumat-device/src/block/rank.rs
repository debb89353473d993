//! The place of each key of a tile in a stable sort by one digit.
//!
//! [`BlockRadixRank::count`] gives a histogram. For the places, go on with
//! [`BlockRadixRank::scan_counts`], a block barrier and [`BlockRadixRank::rank`].

use super::BlockScan;
use crate::intrinsics::{sync_threads, sync_warp, thread_idx_x};
use crate::operator::Add;
use crate::shared::{SharedLayout, SharedSlice};
use crate::warp::{self, lane_id, warp_id};
use crate::{MAX_THREADS, MAX_WARPS, WARP};

/// Shared memory for ranking digits of `BITS` bits, from 5 to 9. The block has a thread for each
/// value of a digit, and each thread has `N` keys.
#[derive(Clone, Copy)]
pub struct BlockRadixRank<const BITS: u32, const N: usize> {
    /// For each warp, for each digit.
    counters: SharedSlice<u32>,
}

impl<const BITS: u32, const N: usize> BlockRadixRank<BITS, N> {
    const DIGITS: u32 = 1 << BITS;
    const WARPS: u32 = Self::DIGITS / WARP;

    /// Room for the counters.
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout) -> Self {
        const { assert!(WARP <= Self::DIGITS && Self::DIGITS <= MAX_THREADS) };
        Self { counters: layout.slice(Self::WARPS * Self::DIGITS) }
    }

    /// Where this thread's key `i` is in the tile. Each warp has a stretch, in which neighbouring
    /// lanes have neighbouring keys.
    #[inline(always)]
    pub fn position(i: usize) -> u32 {
        (warp_id() * N as u32 + i as u32) * WARP + lane_id()
    }

    #[inline(always)]
    fn counters_of(self, warp: u32) -> SharedSlice<u32> {
        self.counters.skip(warp * Self::DIGITS)
    }

    /// Counts the digits of the tile's first `len` keys, where `digit(i)` is that of this thread's
    /// key `i`. Returns each key's rank among those of its warp that have its digit.
    ///
    /// # Safety
    /// The whole block must make this call, with the same `len`, and digits of `BITS` bits even past
    /// it. A block barrier must separate it from any earlier use of the counters.
    #[inline(always)]
    pub unsafe fn count(self, digit: impl Fn(usize) -> u32, len: u32) -> [u32; N] {
        let counters = self.counters_of(warp_id());
        let mut ranks = [0; N];
        // SAFETY: each warp has its counters to itself until the block barrier, and skips a round as
        // a whole.
        unsafe {
            for i in 0..Self::DIGITS / WARP {
                counters.store(i * WARP + lane_id(), 0);
            }
            sync_warp();
            for i in 0..N {
                let first = Self::position(i) - lane_id();
                if first < len {
                    ranks[i] = warp::radix_rank::<BITS>(digit(i), len - first, counters);
                }
            }
            sync_threads();
        }
        ranks
    }

    /// How many keys have this thread's number as their digit.
    ///
    /// # Safety
    /// It must follow [`BlockRadixRank::count`], and precede [`BlockRadixRank::scan_counts`].
    #[inline(always)]
    pub unsafe fn digit_count(self) -> u32 {
        let column = self.counters.skip(thread_idx_x()).step_by(Self::DIGITS);
        // SAFETY: `count` wrote every counter, and ended with a barrier.
        unsafe { column.fold(Self::WARPS, Add) }
    }

    /// Turns the counts into places. Returns how many keys have a digit below this thread's number.
    ///
    /// # Safety
    /// The whole block must make this call, once after [`BlockRadixRank::count`].
    #[inline(always)]
    pub unsafe fn scan_counts(self, scan: BlockScan<u32>) -> u32 {
        let column = self.counters.skip(thread_idx_x()).step_by(Self::DIGITS);
        let (mut counts, mut total) = ([0; MAX_WARPS as usize], 0);
        // SAFETY: all threads are here. `count` ended with a barrier, and since then each has its
        // digit's counters to itself.
        unsafe {
            for warp in 0..Self::WARPS {
                counts[warp as usize] = column.load(warp);
                total += counts[warp as usize];
            }
            let below = scan.inclusive(total, Add) - total;
            let mut start = below;
            for warp in 0..Self::WARPS {
                column.store(warp, start);
                start += counts[warp as usize];
            }
            below
        }
    }

    /// The place in the sorted tile of one of this thread's keys, given what `count` returned for it.
    ///
    /// # Safety
    /// A block barrier must separate this from [`BlockRadixRank::scan_counts`]. The digit must have
    /// `BITS` bits.
    #[inline(always)]
    pub unsafe fn rank(self, digit: u32, rank_in_warp: u32) -> u32 {
        // SAFETY: the digit has a counter, which was last written before the barrier.
        unsafe { self.counters_of(warp_id()).load(digit) + rank_in_warp }
    }
}
