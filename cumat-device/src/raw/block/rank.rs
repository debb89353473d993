//! The place of each key of a tile in a stable sort by one byte.
//!
//! Each warp takes a stretch of the tile, 32 neighbouring keys at a time. The steps are
//! [`BlockRadixRank::clear`], [`BlockRadixRank::count`] for each key, [`BlockRadixRank::scan`], and
//! [`BlockRadixRank::place`] for each key.

use core::array::from_fn;

use crate::operator::Add;
use crate::raw::intrinsics::{block_dim_x, opaque, sync_threads, sync_warp};
use crate::raw::shared::{SharedLayout, SharedSlice};
use crate::raw::warp::{self, lane_id, warp_id};
use crate::{Vector, WARP};

/// Shared memory for ranking a tile of fewer than 2^16 keys.
#[derive(Clone, Copy)]
pub struct BlockRadixRank {
    /// For each warp, a `u16` for each digit. A lane clears and scans one vector of each warp's.
    counters: SharedSlice<Vector>,
}

/// A key's digit, with its rank among the keys of its warp that have that digit.
#[derive(Clone, Copy, Default)]
pub struct Counted(u32);

impl BlockRadixRank {
    /// The values of a digit.
    pub const DIGITS: u32 = 1 << u8::BITS;

    /// Room for a block of `threads`.
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout, threads: u32) -> Self {
        Self { counters: layout.slice(threads) }
    }

    #[inline(always)]
    fn counters_of(self, warp: u32) -> SharedSlice<u16> {
        self.counters.skip(warp * WARP).cast()
    }

    /// Starts a tile.
    ///
    /// # Safety
    /// The whole warp must make this call. A block barrier must separate it from any earlier
    /// [`BlockRadixRank::start`].
    #[inline(always)]
    pub unsafe fn clear(self) {
        // SAFETY: the warp has its counters to itself, and barriers separate its lanes' uses of them.
        unsafe {
            sync_warp();
            self.counters.store(warp_id() * WARP + lane_id(), [0; 4]);
            sync_warp();
        }
    }

    /// Counts the warp's next 32 keys.
    ///
    /// # Safety
    /// The whole warp must make this call, with digits under [`BlockRadixRank::DIGITS`].
    #[inline(always)]
    pub unsafe fn count(self, digit: u32) -> Counted {
        // SAFETY: all lanes are here, and the warp has its counters to itself until the scan.
        let rank = unsafe { warp::radix_rank(digit, self.counters_of(warp_id())) };
        // Otherwise the compiler keeps the two in separate registers.
        Counted(opaque(digit << 16 | rank))
    }

    /// The same in far fewer instructions, for keys that may change places with the warp's others of their digit. Lanes
    /// with the same digit take turns.
    ///
    /// # Safety
    /// As for [`BlockRadixRank::count`], from which a barrier of the warp must separate it.
    #[inline(always)]
    pub unsafe fn count_in_any_order(self, digit: u32) -> Counted {
        let (pairs, shift) = (self.counters_of(warp_id()).cast::<u32>(), digit % 2 * 16);
        // SAFETY: the digit has a counter, which cannot overflow into its neighbour.
        let rank = unsafe { pairs.atomic_add(digit / 2, 1 << shift) } >> shift & 0xffff;
        Counted(opaque(digit << 16 | rank))
    }

    /// Turns the counts into places. It begins and ends with a block barrier.
    ///
    /// # Safety
    /// The whole block must make this call, once after the counting.
    #[inline(always)]
    pub unsafe fn scan(self) {
        // No sum reaches 2^16, so the two counters in a word can be added at once.
        let add = |a: Vector, b: Vector| from_fn::<_, 4, _>(|i| a[i] + b[i]);
        let (column, warps) = (self.counters.skip(lane_id()).step_by(WARP), block_dim_x() / WARP);
        // SAFETY: between the barriers, each lane of the first warp has its vectors to itself.
        unsafe {
            sync_threads();
            // The vote shows ptxas that no warp splits here, which spares it a check at later votes.
            if warp::any(warp_id() == 0) {
                let totals = (0..warps).fold([0; 4], |sums, warp| add(sums, column.load(warp)));
                let pairs = totals[0] + totals[1] + totals[2] + totals[3];
                let total = (pairs & 0xffff) + (pairs >> 16);
                let mut below = warp::inclusive_scan(total, Add) - total;
                let mut starts = totals.map(|pair| {
                    let (even, odd) = (below, below + (pair & 0xffff));
                    below = odd + (pair >> 16);
                    odd << 16 | even
                });
                for warp in 0..warps {
                    let counts = column.load(warp);
                    column.store(warp, starts);
                    starts = add(starts, counts);
                }
            }
            sync_threads();
        }
    }

    /// The place in the sorted tile of one of this thread's keys.
    ///
    /// # Safety
    /// It must follow [`BlockRadixRank::scan`].
    #[inline(always)]
    pub unsafe fn place(self, Counted(key): Counted) -> u32 {
        // SAFETY: the digit has a counter, which was last written before the scan's barrier.
        u32::from(unsafe { self.counters_of(warp_id()).load(key >> 16) }) + (key & 0xffff)
    }

    /// How many of the tile's keys have a digit under this one.
    ///
    /// # Safety
    /// It must follow [`BlockRadixRank::scan`], and the digit be under [`BlockRadixRank::DIGITS`].
    #[inline(always)]
    pub unsafe fn start(self, digit: u32) -> u32 {
        // SAFETY: the digit has a counter, which was last written before the scan's barrier.
        unsafe { self.counters_of(0).load(digit) }.into()
    }
}
