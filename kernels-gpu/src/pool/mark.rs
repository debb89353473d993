//! Marking the members that are in range, so that a scan can count them. A thread takes a position.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::intrinsics::{block_dim_x, block_idx_x, store, thread_idx_x};

use crate::element::kernels;
use crate::index::Index;

/// Parameters of the kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct MarkParams {
    /// The entries.
    pub members: Index,
    /// How many there are.
    pub len: u64,
    /// Receives a `u64` for each, which is one if it is in range, and then a zero.
    pub marks: u64,
}

kernels! { MarkParams, registers = 32:
    mark_members = mark,
}

#[inline(always)]
unsafe fn mark(p: Params<MarkParams>) {
    let position = u64::from(block_idx_x()) * u64::from(block_dim_x()) + u64::from(thread_idx_x());
    if position <= p.len {
        // SAFETY: the list has the positions under `len`, and the marks have one more.
        unsafe {
            let is_member = position < p.len && p.members.lookup([position])[0] < p.members.limit;
            store(p.marks + 8 * position, u64::from(is_member));
        }
    }
}
