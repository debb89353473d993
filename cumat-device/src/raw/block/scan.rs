//! Scans of one value from each thread, or of a run of consecutive items from each.
//!
//! A scan of runs has three steps, so that a kernel can share the barrier, and keep its items in
//! shared memory meanwhile: [`BlockScan::scan_warps`], then a block barrier and
//! [`BlockScan::join_warps`], then [`Run::scan`].

use bytemuck::Pod;

use crate::operator::Operator;
use crate::raw::divisor::TileDivisor;
use crate::raw::intrinsics::{sync_threads, thread_idx_x};
use crate::raw::shared::{SharedLayout, SharedSlice};
use crate::raw::warp::{self, WarpPrefix, lane_id, warp_id};
use crate::{MAX_WARPS, WARP};

/// Shared memory for a scan. A block barrier must separate two uses of it.
#[derive(Clone, Copy)]
pub struct BlockScan<T> {
    warp_totals: SharedSlice<T>,
}

impl<T: Pod> BlockScan<T> {
    /// Room for a block of any size. It takes the same for every number.
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout) -> Self {
        Self::with_room(layout, size_of::<T>())
    }

    /// The same for values of `bytes`, where the host does not know their type.
    #[inline(always)]
    pub const fn with_room(layout: &mut SharedLayout, bytes: usize) -> Self {
        Self { warp_totals: layout.values(MAX_WARPS, bytes) }
    }

    /// Combines the values of this thread and those before it.
    ///
    /// # Safety
    /// The whole block must make this call.
    #[inline(always)]
    pub unsafe fn inclusive(self, value: T, operator: impl Operator<T>) -> T {
        // SAFETY: all threads are here.
        unsafe {
            let within_warp = warp::inclusive_scan(value, operator);
            operator.combine(self.earlier_warps(within_warp, operator), within_warp)
        }
    }

    /// Combines the values of the threads before this one.
    ///
    /// # Safety
    /// The whole block must make this call.
    #[inline(always)]
    pub unsafe fn exclusive(self, value: T, operator: impl Operator<T>) -> T {
        // SAFETY: all threads are here.
        unsafe {
            let within_warp = warp::inclusive_scan(value, operator);
            let before = warp::shift_up(within_warp, operator);
            operator.combine(self.earlier_warps(within_warp, operator), before)
        }
    }

    /// The total of the warps before this one, given each warp's inclusive scan.
    #[inline(always)]
    unsafe fn earlier_warps(self, within_warp: T, operator: impl Operator<T>) -> T {
        // SAFETY: all threads are here, and the barrier follows the writes of the warps' totals.
        unsafe {
            self.share_warp_total(within_warp);
            sync_threads();
            self.warp_totals.fold(warp_id(), operator)
        }
    }

    #[inline(always)]
    unsafe fn share_warp_total(self, within_warp: T) {
        if lane_id() == WARP - 1 {
            // SAFETY: each warp has a total of its own.
            unsafe { self.warp_totals.store_value(warp_id(), within_warp) };
        }
    }

    /// Finds what precedes this thread's run within its warp.
    ///
    /// # Safety
    /// The whole warp must make this call.
    #[inline(always)]
    pub unsafe fn scan_warps<const N: usize, O: Operator<T>>(
        self,
        run: &Run<N>,
        values: [T; N],
        operator: O,
    ) -> BlockPrefix<T> {
        // SAFETY: all lanes are here.
        unsafe {
            let total = run.total(values, operator);
            let (total, warp) =
                warp::segmented_scan::<T, N, _>(total, operator, run.behind, run.open >= N as u32);
            self.share_warp_total(total);
            BlockPrefix { warp, earlier_warps: O::IDENTITY }
        }
    }

    /// Adds what precedes the run in earlier warps to its `prefix`.
    ///
    /// # Safety
    /// A block barrier must separate this from every warp's [`BlockScan::scan_warps`].
    #[inline(always)]
    pub unsafe fn join_warps<const N: usize>(
        self,
        run: &Run<N>,
        prefix: &mut BlockPrefix<T>,
        operator: impl Operator<T>,
    ) {
        let first = (thread_idx_x() * N as u32 - run.behind) / (WARP * N as u32);
        // SAFETY: the earlier warps wrote their totals before the barrier.
        prefix.earlier_warps =
            unsafe { self.warp_totals.skip(first).fold(warp_id() - first, operator) };
    }

    /// The total of an unsegmented tile up to the end of `warp`, which is this thread's.
    ///
    /// # Safety
    /// This thread must have called [`BlockScan::join_warps`] on `prefix`.
    #[inline(always)]
    pub unsafe fn total_through(
        self,
        warp: u32,
        prefix: &BlockPrefix<T>,
        operator: impl Operator<T>,
    ) -> T {
        // SAFETY: the barrier before `join_warps` followed the write of this total.
        operator.combine(prefix.earlier_warps, unsafe { self.warp_totals.load_value(warp) })
    }
}

/// What precedes a run in its tile and its segment.
#[derive(Clone, Copy)]
pub struct BlockPrefix<T> {
    warp: WarpPrefix<T>,
    earlier_warps: T,
}

impl<T: Pod> BlockPrefix<T> {
    /// The prefix of a run that nothing precedes.
    #[inline(always)]
    pub fn none<O: Operator<T>>(operator: O) -> Self {
        Self { warp: WarpPrefix::none(operator), earlier_warps: O::IDENTITY }
    }

    /// Puts the total of earlier tiles in front, for an operator that need not be monotone.
    #[inline(always)]
    pub fn extend(&mut self, earlier: T, operator: impl Operator<T>) {
        self.earlier_warps = operator.combine(earlier, self.earlier_warps);
    }

    #[inline(always)]
    fn apply(&self, value: T, operator: impl Operator<T>) -> T {
        operator.combine(self.earlier_warps, self.warp.apply(value, operator))
    }
}

/// Where this thread's `N` items, at most 32, stand among a tile's *segments*. A scan starts afresh
/// with each segment.
pub struct Run<const N: usize> {
    /// Items of the first item's segment that precede the run.
    behind: u32,
    /// Items before the next start of a segment. It may be past the run.
    open: u32,
    /// Bit `i` is set if item `i` starts a segment.
    starts: u32,
}

impl<const N: usize> Run<N> {
    /// In a tile where no segment starts, not even at its first item.
    #[inline(always)]
    pub fn unsegmented() -> Self {
        Self { behind: thread_idx_x() * N as u32, open: u32::MAX, starts: 0 }
    }

    /// In a tile of segments of `len` items. `starts` has bit `i` set where `len` divides `i`; the
    /// host computes that once, for all threads.
    #[inline(always)]
    pub fn in_segments(len: TileDivisor, starts: u32) -> Self {
        let (_, behind) = len.div_rem(thread_idx_x() * N as u32);
        let open = if behind == 0 { 0 } else { len.get() - behind };
        Self { behind, open, starts: starts.unbounded_shl(open) }
    }

    /// Combines the items of the run's last segment.
    #[inline(always)]
    fn total<T: Pod, O: Operator<T>>(&self, values: [T; N], operator: O) -> T {
        let last_start = (self.starts & u32::MAX >> (32 - N) | 1).ilog2();
        let mut total = O::IDENTITY;
        for i in 0..N {
            if i as u32 >= last_start {
                total = operator.combine(total, values[i]);
            }
        }
        total
    }

    /// The scan's results for this run, given its `prefix` from [`BlockScan::join_warps`].
    ///
    /// An `exclusive` scan leaves out each result's own item. It gives `empty` where a segment
    /// starts, and `prefix` applied to `first` at the start of the run otherwise. Both are usually
    /// the identity; a float sum gives 0.0 rather than its identity, -0.0, where a line starts.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    pub fn scan<T: Pod, O: Operator<T>>(
        &self,
        values: [T; N],
        prefix: &BlockPrefix<T>,
        exclusive: bool,
        [first, empty]: [T; 2],
        operator: O,
    ) -> [T; N] {
        let mut results = [O::IDENTITY; N];
        let (mut before, mut after) = match O::IS_MONOTONE {
            true => (first, O::IDENTITY),
            false => (prefix.apply(first, operator), prefix.apply(O::IDENTITY, operator)),
        };
        for i in 0..N {
            let item = values[i];
            if self.starts >> i & 1 != 0 {
                (before, after) = (empty, item);
            } else {
                after = operator.combine(after, item);
            }
            let result = if exclusive { before } else { after };
            let lacks_prefix = O::IS_MONOTONE && (i as u32) < self.open;
            results[i] = if lacks_prefix { prefix.apply(result, operator) } else { result };
            before = after;
        }
        results
    }
}
