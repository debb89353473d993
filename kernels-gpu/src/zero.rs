//! Clears scratch memory. Unlike the driver's memset, a kernel can overlap the launches around it.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::intrinsics::{index_1d, store};

use crate::check::Checks;
use crate::element::kernels;
use crate::{VECTOR_BYTES, Vector};

/// Parameters of the kernel, which has at least a thread for each vector.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ZeroParams {
    /// The first vector.
    pub dst: u64,
    /// How many there are.
    pub vectors: u64,
    /// Lists that are checked first.
    pub checks: Checks,
}

kernels! { ZeroParams, registers = 32:
    zero = clear,
}

#[inline(always)]
unsafe fn clear(p: Params<ZeroParams>) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    if index_1d() < p.vectors {
        // SAFETY: the launch contract; the vector exists, and is this thread's.
        unsafe { store::<Vector>(p.dst + index_1d() * VECTOR_BYTES, [0; 4]) };
    }
}
