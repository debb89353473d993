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
