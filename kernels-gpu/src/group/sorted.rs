//! Finding the groups of equal entries in a sorted index, with a thread for each position.

use bytemuck::{Pod, Zeroable};
use cumat_device::intrinsics::{block_dim_x, block_idx_x, store, thread_idx_x};
use cumat_device::{Params, kernels, warp};

use crate::index::Index;

/// Parameters of the kernel. A group begins at the first sorted position with an entry in range.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SortedGroupsParams {
    /// The entries, in ascending order. Those out of range come last, in any order.
    pub keys: Index,
    /// How many there are: under 2^32.
    pub len: u64,
    /// Receives each sorted entry, as a `u64`.
    pub targets: u64,
    /// Receives a `u32` for each position: the end of the group that begins there, or zero.
    pub ends: u64,
    /// Receives where each group of several members begins, as a `u32`, in any order.
    pub begins: u64,
    /// A `u32`, zero at launch, that counts those.
    pub count: u64,
}

kernels! { SortedGroupsParams, registers = 32:
    sorted_groups = find,
}

#[inline(always)]
unsafe fn find(p: Params<SortedGroupsParams>) {
    let position = u64::from(block_idx_x()) * u64::from(block_dim_x()) + u64::from(thread_idx_x());
    let (exists, position) = (position < p.len, position.min(p.len - 1));
    // SAFETY: the launch contract; only positions under `len` are looked up, and every thread
    // gets to the end.
    unsafe {
        let [previous, key] = p.keys.lookup([position.saturating_sub(1), position]);
        let is_same = |other: u64| other < p.len && p.keys.lookup([other]) == [key];
        let mut end = 0;
        if exists & ((position == 0) | (previous != key)) & (key < p.keys.limit) {
            // Most groups are short, so steps double on the way out, and halve on the way back.
            let (mut last, mut step) = (position, 1);
            while is_same(last + step) {
                (last, step) = (last + step, 2 * step);
            }
            while step > 1 {
                step /= 2;
                last += if is_same(last + step) { step } else { 0 };
            }
            end = last as u32 + 1;
        }
        if exists {
            store(p.targets + 8 * position, key.min(p.keys.limit));
            store(p.ends + 4 * position, end);
        }
        let has_several = u64::from(end) > position + 1;
        let number = warp::atomic_increment(p.count, has_several);
        if has_several {
            store(p.begins + 4 * u64::from(number), position as u32);
        }
    }
}
