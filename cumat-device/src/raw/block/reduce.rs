//! Reductions of one value from each thread.

use bytemuck::Pod;

use crate::operator::{Addend, Operator, Unsigned};
use crate::raw::intrinsics::{block_dim_x, opaque, sync_threads};
use crate::raw::shared::{SharedLayout, SharedSlice};
use crate::raw::warp::{self, Team, lane_id, warp_id};
use crate::{MAX_WARPS, WARP};

/// Shared memory for a reduction. A block barrier must separate two uses of it.
#[derive(Clone, Copy)]
pub struct BlockReduce<T> {
    warp_totals: SharedSlice<T>,
}

impl<T: Pod> BlockReduce<T> {
    /// Room for a block of any size.
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout) -> Self {
        Self { warp_totals: layout.spaced(MAX_WARPS, size_of::<T>() as u32) }
    }

    /// Combines the values of all threads. Each thread gets the result.
    ///
    /// # Safety
    /// The whole block must make this call.
    #[inline(always)]
    pub unsafe fn reduce(self, value: T, operator: impl Operator<T>) -> T {
        // SAFETY: all threads are here.
        unsafe { self.join_warps(warp::reduce(value, operator), operator) }
    }

    #[inline(always)]
    unsafe fn join_warps(self, warp_total: T, operator: impl Operator<T>) -> T {
        // SAFETY: each warp writes a total of its own, and all threads pass the barrier before any
        // reads.
        unsafe {
            if lane_id() == 0 {
                self.warp_totals.store_value(warp_id(), warp_total);
            }
            sync_threads();
            self.warp_totals.fold(block_dim_x() / WARP, operator)
        }
    }
}

impl<T: Unsigned> BlockReduce<T> {
    /// The least of all threads' values. Unlike [`BlockReduce::reduce`], it holds no registers between
    /// the turns of a loop that calls it.
    ///
    /// # Safety
    /// The whole block must make this call, and its size must be a power of two.
    #[inline(always)]
    pub unsafe fn min(self, value: T) -> T {
        // SAFETY: all threads are here.
        unsafe {
            let (warps, warp_total) = self.exchange(Team::new(WARP).min(value));
            warps.min(warp_total)
        }
    }

    /// Gives each warp's total to one member of a team, in every warp.
    #[inline(always)]
    unsafe fn exchange(self, warp_total: T) -> (Team, T) {
        // SAFETY: each warp writes a total of its own, and all threads pass the barrier before any
        // reads.
        unsafe {
            if lane_id() == 0 {
                self.warp_totals.store(warp_id(), warp_total);
            }
            sync_threads();
            let warps = Team::new(opaque(block_dim_x()) / WARP);
            (warps, self.warp_totals.load(warps.member))
        }
    }
}

impl<T: Unsigned + Addend> BlockReduce<T> {
    /// The sum of the values of the threads before this one, and that of all.
    ///
    /// # Safety
    /// The whole block must make this call, and its size must be a power of two.
    #[inline(always)]
    pub unsafe fn sums(self, value: T) -> (T, T) {
        // SAFETY: all threads are here, and the first team has a member for each warp.
        unsafe {
            let (within_warp, warp_total) = Team::new(WARP).sums(value);
            let (warps, warp_total) = self.exchange(warp_total);
            let (earlier_warps, total) = warps.sums(warp_total);
            (within_warp.plus(warp::shuffle(earlier_warps, warp_id())), total)
        }
    }
}

impl BlockReduce<u32> {
    /// The sum of the values of the threads before this one.
    ///
    /// # Safety
    /// The whole block must make this call, and its size must be a power of two.
    #[inline(always)]
    pub unsafe fn sum_before(self, value: u32) -> u32 {
        // SAFETY: all threads are here, and their number is a power of two.
        unsafe { self.sums(value).0 }
    }
}
