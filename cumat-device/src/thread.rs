//! Where a thread is in its launch, and how it waits for its block.

use crate::raw::intrinsics;
#[doc(inline)]
pub use crate::raw::intrinsics::{block_dim_x, block_idx_x, grid_dim_x, thread_idx_x};

/// This thread's number in the grid. It does not wrap at 2^32.
#[inline(always)]
pub fn index_1d() -> usize {
    intrinsics::index_1d() as usize
}

/// Waits until the whole block is here. What its threads wrote before, they may all read after.
#[doc(alias("__syncthreads", "barrier"))]
#[inline(always)]
#[cfg_attr(feature = "emulator", track_caller)]
pub fn sync_threads() {
    called!("sync_threads");
    // SAFETY: the launch vouches that the whole block makes this call.
    unsafe { intrinsics::sync_threads() }
}

/// Makes this thread's relaxed atomics order its other accesses, across the whole GPU. It waits for no other thread.
///
/// An atomic after the fence [releases](crate::ViewMut::store_release) what came before the fence. The fence also
/// acquires what was released with the values that earlier atomics found. So the last block to finish can read
/// the results of all:
///
/// ```
/// use cumat_device::prelude::*;
///
/// /// `finished` starts as zero.
/// #[kernel]
/// pub fn sum(values: View<f32>, sums: ViewMut<f32>, finished: ViewMut<u32>) {
///     let own = block::reduce(values.get(0, thread::index_1d()).unwrap_or(0.0), Add);
///     if thread::thread_idx_x() == 0 {
///         sums.store(0, thread::block_idx_x() as usize, own);
///         thread::device_fence();
///         if finished.atomic_add(0, 0, 1) + 1 == thread::grid_dim_x() {
///             thread::device_fence();
///             sums.store(0, 0, (0..sums.ncols()).map(|block| sums.load(0, block)).sum());
///         }
///     }
/// }
/// ```
#[doc(alias("__threadfence", "fence", "membar"))]
#[inline(always)]
pub fn device_fence() {
    per_target! {
        // SAFETY: the instruction only orders accesses.
        gpu: unsafe { core::arch::asm!("fence.acq_rel.gpu;", options(nostack)) },
        emulator: machine::fence(),
    }
}
