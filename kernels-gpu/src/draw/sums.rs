//! Sums over the first threads of a block. Most steps of a draw have work for only a few of a large block's warps, and
//! the others would take most of the time if they joined in.

use cumat_device::operator::{Addend, Unsigned};
use cumat_device::raw::intrinsics::{opaque, sync_threads, thread_idx_x};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{Team, any, lane_id, shuffle, warp_id};
use cumat_device::{MAX_THREADS, WARP};

/// Shared memory for such a sum. A block barrier must separate two uses of it.
#[derive(Clone, Copy)]
pub(super) struct BusySums<T> {
    warp_totals: SharedSlice<T>,
}

impl<T: Unsigned + Addend> BusySums<T> {
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout) -> Self {
        Self { warp_totals: layout.slice(MAX_THREADS / WARP) }
    }

    /// The sum of the values of the threads before this one, and that of all. Only the first `busy` threads, at least
    /// one, have a value that is not zero. A warp with none of them gets zeros. The whole block makes this call.
    #[inline(always)]
    pub unsafe fn sums(self, value: T, busy: u32) -> (T, T) {
        let (mut before, mut total) = (T::MIN, T::MIN);
        // SAFETY: votes choose the arms. Each busy warp writes a total of its own before the barrier.
        unsafe {
            if any(thread_idx_x() < busy) {
                (before, total) = Team::new(WARP).sums(value);
                if lane_id() == 0 {
                    self.warp_totals.store(warp_id(), total);
                }
            }
            sync_threads();
            if any((opaque(thread_idx_x()) < busy) & (busy > WARP)) {
                let warps = Team::new(WARP);
                let is_busy = warps.member * WARP < busy;
                let own = if is_busy { self.warp_totals.load(warps.member) } else { T::MIN };
                let (earlier_warps, all) = warps.sums(own);
                (before, total) = (before.plus(shuffle(earlier_warps, warp_id())), all);
            }
        }
        (before, total)
    }
}
