//! Consecutive integers.

mod conformance;

use super::*;

const FILL: Operation = Operation {
    name: "fill_arange",
    is_capturable: true,
    operands: |Size { rows, cols, .. }| vec![Spec::output(rows, cols).of(I64)],
    model: |_, _, dst| dst[0].values.iter_mut().zip(-7..).for_each(|(to, it)| *to = it.into()),
    run: |_, dst| dst[0].view_mut().fill_arange(-7i64),
};

pub const SUITE: Suite = Suite {
    operations: &[
        FILL,
        Operation {
            name: "Matrix::arange",
            is_capturable: false,
            operands: |Size { len, .. }| vec![Spec::output(1, len).of(I64)],
            run: |src, dst| {
                let home = dst[0].view::<i64>().stream().clone();
                keep(Matrix::arange(&home, -7..src.size.len as i64 - 7), dst)
            },
            ..FILL
        },
    ],
    reach_kernels: |device| check(&Matrix::<u32>::arange(device, 3..3000)?, &|_, col| 3 + col),
};
