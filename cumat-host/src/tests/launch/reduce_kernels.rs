//! Reductions by an operator of the user's own, whose order matters.

use cumat_device::algorithm::reduce::{self, Schedule};
use cumat_device::algorithm::{Ptr, Strided};
use cumat_device::kernel;

use super::scan_kernels::{MatrixProduct, Square};

/// Dense lines of `len` matrices.
#[inline(always)]
pub fn squares_at(address: u64, len: u64) -> Strided<Square> {
    let item_stride = size_of::<Square>() as u64;
    Strided { origin: Ptr::new(address), line_stride: len * item_stride, item_stride }
}

/// The product of each span, along lines of `len` or across them, in batches of two runs of two.
#[kernel]
pub fn multiply_spans(
    src: *const Square,
    dst: *mut Square,
    len: u64,
    is_across: u32,
    schedule: Schedule,
) {
    let (load, store) = (squares_at(src as u64, len), squares_at(dst as u64, schedule.spans()));
    // SAFETY: the test launches it as the schedule says.
    unsafe {
        match is_across {
            0 => reduce::along::<2, 2, _>(&schedule, load, MatrixProduct, store),
            _ => reduce::across::<2, 2, _, _>(&schedule, load, MatrixProduct, store),
        }
    }
}
