//! A reduction by key, with an operator of the user's own whose order matters.

use cumat_device::algorithm::runs::{Overwrite, Partials, Reduction, Schedule};
use cumat_device::algorithm::{Ptr, Strided};
use cumat_device::kernel;

use super::reduce_kernels::squares_at;
use super::scan_kernels::{MatrixProduct, Square};

type Squares = Strided<Square>;

/// The product of each run, for dense lines of `items`.
#[inline(always)]
pub fn products(
    [src, dst]: [u64; 2],
    items: u64,
) -> Reduction<Squares, impl Fn(Square, ()) -> Square, MatrixProduct, Overwrite<Squares>> {
    let (load, update) = (squares_at(src, items), Overwrite(squares_at(dst, items)));
    Reduction { load, weigh: |square, ()| square, operator: MatrixProduct, update }
}

/// One launch of [`products`], in which a thread takes two items of a line.
#[kernel]
pub fn multiply_runs(
    keys: *const u64,
    src: *const Square,
    dst: *mut Square,
    items: u64,
    partial_keys: *mut u64,
    partials: *mut Square,
    schedule: Schedule,
) {
    let partials =
        Partials { keys: Ptr::new(partial_keys as u64), store: squares_at(partials as u64, items) };
    let (reduction, list) =
        (products([src as u64, dst as u64], items), Ptr::<u64>::new(keys as u64));
    // SAFETY: the test launches it as the schedule says.
    unsafe { reduction.run::<2, 1, _, _>(&schedule, list, partials) }
}
