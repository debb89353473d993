//! Reductions and softmax.

mod conformance;
mod hard_cases;
mod plan;
pub(super) mod reference;

use fastrand::Rng;
use reference::{TYPES, shape_of};

use super::*;

const AXES: [Axis; 3] = [Axis::Rows, Axis::Cols, Axis::All];

const SUM: Operation = Operation {
    name: "reduce_into",
    is_capturable: true,
    operands: |size| operands(size, (size.rows, size.cols), Terms),
    model: |size, src, dst| each_line(size, &src[0], &mut dst[0], |line| line.iter().sum::<f64>() + 0.0),
    run: |src, dst| src.floats(0).reduce_into(axis(src.size), op::Sum, &mut dst[0].view_mut::<f32>()),
};

const SOFTMAX: Operation = Operation {
    name: "softmax_into",
    is_capturable: true,
    operands: |Size { rows, cols, .. }| vec![Spec::input(rows, cols).holding(Logits), Spec::output(rows, cols)],
    model: |size, src, dst| softmax(size, &src[0], &mut dst[0], |below, ties| below.exp() / ties),
    run: |src, dst| src.floats(0).softmax_into(axis(src.size), &mut dst[0].view_mut::<f32>()),
};

/// Rounding to `bf16` hides the last bits of a logarithm.
const LOG_SOFTMAX: Operation = Operation {
    name: "log_softmax_into",
    is_capturable: true,
    operands: |size| (SOFTMAX.operands)(size).into_iter().map(|it| it.of(Bf16)).collect(),
    model: |size, src, dst| softmax(size, &src[0], &mut dst[0], |below, ties| below - ties.ln()),
    run: |src, dst| src.view::<bf16>(0).log_softmax_into(axis(src.size), &mut dst[0].view_mut::<bf16>()),
};

pub const SUITE: Suite = Suite {
    operations: &[
        SUM,
        Operation {
            name: "reduce",
            is_capturable: false,
            operands: |size| operands(size, (size.rows.max(1), size.cols.max(1)), Any),
            model: |size, src, dst| {
                each_line(size, &src[0], &mut dst[0], |line| line.iter().copied().fold(f64::MAX, f64::min));
            },
            run: |src, dst| keep(src.floats(0).reduce(axis(src.size), op::Min), dst),
        },
        // The moments of two numbers are exact.
        Operation {
            operands: |Size { rows, .. }| {
                vec![Spec::input(rows, 2).holding(Terms), Spec::output(rows, 1), Spec::output(rows, 1)]
            },
            model: |_, src, dst| {
                dst[0].set_each(|row, _| (src[0][(row, 0)] + src[0][(row, 1)]) / 2.0);
                dst[1].set_each(|row, _| (src[0][(row, 0)] - src[0][(row, 1)]).powi(2) / 4.0);
            },
            run: |src, dst| {
                let [mean, variance] = &mut both(dst);
                src.floats(0).reduce_into(Axis::Rows, op::MeanVar, (mean, variance))
            },
            ..SUM
        },
        SOFTMAX,
        Operation {
            name: "softmax",
            is_capturable: false,
            run: |src, dst| keep(src.floats(0).softmax(axis(src.size)), dst),
            ..SOFTMAX
        },
        LOG_SOFTMAX,
        Operation {
            name: "log_softmax",
            is_capturable: false,
            run: |src, dst| keep(src.view::<bf16>(0).log_softmax(axis(src.size)), dst),
            ..LOG_SOFTMAX
        },
    ],
    reach_kernels,
};

/// A reduction has no other use for `len`.
fn axis(size: Size) -> Axis {
    AXES[size.len % 3]
}

fn operands(size: Size, shape: Shape, content: crate::tests::model::Content) -> Vec<Spec> {
    let (rows, cols) = shape_of(axis(size), shape);
    vec![Spec::input(shape.0, shape.1).holding(content), Spec::output(rows, cols)]
}

fn each_line(size: Size, src: &Grid, dst: &mut Grid, reduce: impl Fn(&[f64]) -> f64) {
    let columns = src.t();
    dst.set_each(|row, col| match axis(size) {
        Axis::Rows => reduce(src.row(row)),
        Axis::Cols => reduce(columns.row(col)),
        Axis::All => reduce(&src.values),
    });
}

/// `result` gets an item less the largest of its line, and how often that occurs.
fn softmax(size: Size, src: &Grid, dst: &mut Grid, result: fn(f64, f64) -> f64) {
    let largest = |line: &[f64]| line.iter().copied().fold(f64::MIN, f64::max);
    let shape @ (rows, cols) = shape_of(axis(size), (src.rows, src.cols));
    let [mut maxima, mut ties] = [(); 2].map(|()| Grid::from_fn(shape, |_, _| 0.0));
    each_line(size, src, &mut maxima, largest);
    each_line(size, src, &mut ties, |line| {
        let max = largest(line);
        line.iter().filter(|&&it| it == max).count() as f64
    });
    dst.set_each(|row, col| {
        let line = (row % rows, col % cols);
        result(src[(row, col)] - maxima[line], ties[line])
    });
}

/// Over all of a matrix, totals are always left for a second kernel.
fn reach_kernels(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    for element in TYPES {
        for axis in AXES {
            element.check(device, rng, Order::RowMajor, (9, 37), axis)?;
        }
        element.check(device, rng, Order::RowMajor, (37, 1), Axis::Cols)?;
        element.check(device, rng, Order::RowMajor, (2, 65), Axis::Rows)?;
    }
    for element in &TYPES[8..] {
        element.check(device, rng, Order::RowMajor, (5, 3), Axis::Rows)?;
    }
    // A shorter line of `f64`s has a softmax kernel of its own.
    TYPES[11].check(device, rng, Order::RowMajor, (1, 1025), Axis::Rows)
}
