//! Matrices of indices, read row after row.

mod conformance;

use super::*;

/// Two columns of a wider matrix are never evenly spaced, so they are copied.
const GATHER: Operation = Operation {
    name: "gather_rows_into",
    is_capturable: false,
    operands: |Size { rows, len, cols }| {
        vec![Spec::input(rows, cols), Spec::input(len, 3).of(I64), Spec::output(2 * len, cols)]
    },
    model: |size, src, dst| {
        let picks = Vec::from_iter((0..size.len).flat_map(|row| src[1].row(row)[..2].to_vec()));
        move_rows(&src[0], &picks, &mut dst[0], &in_order(picks.len()));
    },
    run: |src, dst| {
        let indices = Lenient::flattened(src.view::<i64>(1).cols(..2)?);
        src.floats(0).gather_rows_into(&indices, &mut dst[0].view_mut())
    },
};

/// It has no kernels of its own.
pub const SUITE: Suite = Suite { operations: &[GATHER], reach_kernels: |_| Ok(()) };
