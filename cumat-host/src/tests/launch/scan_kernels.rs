//! Scans by operators of the user's own, whose order matters.

use cumat_device::algorithm::scan::{Scan, Schedule};
use cumat_device::algorithm::{Load, Ptr, Store, Strided, bags};
use cumat_device::kernel;
use cumat_device::operator::Operator;

/// A 2 x 2 matrix, row after row.
pub type Square = [u64; 4];

/// The product of matrices, which wraps.
#[derive(Clone, Copy, Default)]
pub struct MatrixProduct;

impl Operator<Square> for MatrixProduct {
    const IDENTITY: Square = [1, 0, 0, 1];

    #[inline(always)]
    fn combine(self, [a, b, c, d]: Square, [e, f, g, h]: Square) -> Square {
        let dot =
            |p: u64, q: u64, r: u64, s: u64| p.wrapping_mul(q).wrapping_add(r.wrapping_mul(s));
        [dot(a, e, b, g), dot(a, f, b, h), dot(c, e, d, g), dot(c, f, d, h)]
    }
}

/// The running products of the matrices in dense lines of `len`.
#[inline(always)]
pub fn products(
    [src, dst]: [u64; 2],
    len: u64,
    is_exclusive: bool,
) -> Scan<impl Load<Value = Square>, MatrixProduct, impl Store<Square>> {
    let item_stride = size_of::<Square>() as u64;
    let lines = |address| Strided::<Square> {
        origin: Ptr::new(address),
        line_stride: len * item_stride,
        item_stride,
    };
    let exclusive = is_exclusive.then_some(MatrixProduct::IDENTITY);
    Scan { load: lines(src), operator: MatrixProduct, store: lines(dst), exclusive }
}

/// It is launched as a plan along [`products`] says, with runs of four.
#[kernel]
pub fn multiply_along(
    src: *const Square,
    dst: *mut Square,
    len: u64,
    is_exclusive: u32,
    scratch: *mut u64,
    schedule: Schedule,
) {
    let scan = products([src as u64, dst as u64], len, is_exclusive != 0);
    // SAFETY: the test launches it as the plan says.
    unsafe { scan.run_along::<4>(&schedule.with_scratch(Ptr::new(scratch as u64))) }
}

/// The same for a plan across them.
#[kernel]
pub fn multiply_across(
    src: *const Square,
    dst: *mut Square,
    len: u64,
    is_exclusive: u32,
    scratch: *mut u64,
    schedule: Schedule,
) {
    let scan = products([src as u64, dst as u64], len, is_exclusive != 0);
    // SAFETY: the test launches it as the plan says.
    unsafe { scan.run_across::<4>(&schedule.with_scratch(Ptr::new(scratch as u64))) }
}

/// The same for a plan over bags, with four lines for each thread. Passing the offsets tells cumat that it reads them.
#[kernel]
pub fn multiply_in_bags(
    src: *const Square,
    dst: *mut Square,
    len: u64,
    scratch: *mut u64,
    _offsets: *const i64,
    schedule: bags::Schedule,
) {
    let scan = products([src as u64, dst as u64], len, false);
    // SAFETY: the test launches it as the plan says.
    unsafe { bags::scan::<4, _, _>(&schedule.with_scratch(Ptr::new(scratch as u64)), scan) }
}
