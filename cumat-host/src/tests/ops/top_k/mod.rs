//! Top-k and argmax.

mod conformance;
mod plan;

use cumat_kernels::key::KeyOrder;

use super::*;
use crate::matrix::output;
use crate::ops::sort::top_k::{TopK, large_k};
use crate::runtime::{Call, Input, Output};

const TOP_K: Operation = Operation {
    name: "top_k_into",
    is_capturable: true,
    operands: |Size { rows, len, cols }| {
        let values = Spec::output(rows, len.min(cols));
        vec![Spec::input(rows, cols), values, values.of(I64)]
    },
    model: |_, src, dst| {
        let ranked = ranked(&src[0]);
        dst[0].set_each(|row, rank| src[0][(row, ranked[row][rank])]);
        dst[1].set_each(|row, rank| ranked[row][rank] as f64);
    },
    run: |src, dst| {
        let [values, positions] = dst else { unreachable!() };
        let (values, positions) = (&mut values.view_mut(), &mut positions.view_mut::<i64>());
        src.floats(0).top_k_into(Direction::Descending, values, positions)
    },
};

const ARGMAX: Operation = Operation {
    name: "argmax_into",
    is_capturable: true,
    operands: |Size { rows, cols, .. }| {
        vec![Spec::input(rows, cols.max(1)), Spec::output(rows, 1).of(I64)]
    },
    model: |_, src, dst| {
        let ranked = ranked(&src[0]);
        dst[0].set_each(|row, _| ranked[row][0] as f64);
    },
    run: |src, dst| src.floats(0).argmax_into(&mut dst[0].view_mut::<i64>()),
};

pub const SUITE: Suite = Suite {
    operations: &[
        TOP_K,
        Operation {
            name: "top_k",
            is_capturable: false,
            run: |src, dst| {
                let k = src.size.len.min(src.size.cols);
                let (values, positions) = src.floats(0).top_k::<i64>(k, Direction::Descending)?;
                // If the second output is on another device, this fails before the first changes.
                dst[1].view_mut().rows_mut(..0)?.copy_from(&positions.rows(..0)?)?;
                keep(Ok(values), dst)?;
                keep(Ok(positions), &mut dst[1..])
            },
            ..TOP_K
        },
        ARGMAX,
        Operation {
            name: "argmax",
            is_capturable: false,
            run: |src, dst| keep(src.floats(0).argmax::<i64>(), dst),
            ..ARGMAX
        },
    ],
    reach_kernels,
};

/// Each row's positions, largest value first.
fn ranked(grid: &Grid) -> Vec<Vec<usize>> {
    Vec::from_iter((0..grid.rows).map(|row| {
        let mut positions = Vec::from_iter(0..grid.cols);
        // Adding zero makes both zeros one.
        positions.sort_by(|&a, &b| (grid[(row, b)] + 0.0).total_cmp(&(grid[(row, a)] + 0.0)));
        positions
    }))
}

fn reach_kernels(device: &Target) -> Result<()> {
    each!(reach(device): f16, f32, u64);
    Ok(())
}

/// Rows for a team, for a block that finds its own leads, and for one that is given them.
fn reach<T: Number + Sortable>(device: &Target) -> Result<()> {
    for cols in [100, 1101, 66_001] {
        let keys = matrix::<T>(device, (2, cols), &|row, col| (row + col) % 20)?;
        let (mut values, mut positions) = keys.top_k::<i64>(4, Direction::Descending)?;
        let check_both = |values: &Matrix<T>, positions: &Matrix<i64>| {
            check(values, &|_, _| 19)?;
            check(positions, &|row, rank| 20 * rank + 19 - row)
        };
        check_both(&values, &positions)?;
        check(&keys.argmax::<i64>()?, &|row, _| 19 - row)?;
        if cols == 1101 {
            positions.fill(-1)?;
            let order = Direction::Descending.of(T::TYPE);
            radix_select(order, keys.input(), [output(&mut values), output(&mut positions)])?;
            check_both(&values, &positions)?;
        }
    }
    // Column-major rows, which are long enough for leads, and their tiny starts.
    let keys = matrix::<T>(device, (66_001, 16), &|col, row| (row + col) % 20)?.into_transposed();
    for (cols, k) in [(66_001, 4), (20, 1), (20, 20)] {
        let (values, _) = keys.cols(..cols)?.top_k::<i64>(k, Direction::Descending)?;
        check(&values, &|_, rank| if cols == 20 { 19 - rank } else { 19 })?;
    }
    Ok(())
}

/// The API takes this way only for inputs that are too large for a sanitizer.
fn radix_select(order: KeyOrder, src: Input, [values, positions]: [Output; 2]) -> Result<()> {
    let (mut call, values) = Call::writing("top_k", values);
    let (src, positions) = (call.read(src)?, call.write(positions)?);
    let top_k = TopK { order, src, values: Some(values), positions };
    // SAFETY: both results have a row of `k` for each row of keys, which is longer.
    unsafe { call.run_on_gpu(|steps| large_k::by_selection(steps, &top_k, values)) }
}
