//! Sharing the terms of a sum among the warps of a block.

use cumat_device::WARP;
use cumat_device::raw::intrinsics::{block_dim_x, opaque, sync_threads, thread_idx_x};
use cumat_device::raw::shared::SharedLayout;
use cumat_device::raw::warp::warp_id;

use crate::VECTOR_BYTES;
use crate::number::Accumulator;

/// The shared memory of a block that has parts. A slot of halves has sums of twice its size.
pub const fn parts_shared_bytes(threads: u32) -> u32 {
    threads * 2 * VECTOR_BYTES as u32
}

/// The first term that this warp takes, and the step from there, if warps take turns at `batch` terms.
#[inline(always)]
pub(super) fn own_batches(batch: u32, parts_log2: u32) -> (u32, u32) {
    ((warp_id() & ((1 << parts_log2) - 1)) * batch, batch << parts_log2)
}

/// Gives each lane of the first warp the sums of that lane in all warps, added in their order.
///
/// # Safety
/// The whole block must make this call, once.
#[inline(always)]
pub(super) unsafe fn join_parts<S: Accumulator, const V: usize>(mut sums: [S; V]) -> [S; V] {
    let (threads, thread) = (block_dim_x(), thread_idx_x());
    let all = SharedLayout::new().slice::<S>(threads * V as u32);
    // SAFETY: each thread writes sums of its own, and all pass the barrier before any reads.
    unsafe {
        for i in 0..V {
            all.store(i as u32 * threads + thread, sums[i]);
        }
        sync_threads();
        let mut other = if thread < WARP { thread + WARP } else { threads };
        while other < threads {
            for i in 0..V {
                sums[i] = sums[i].plus(all.load(i as u32 * threads + other));
            }
            other = opaque(other + WARP);
        }
    }
    sums
}
