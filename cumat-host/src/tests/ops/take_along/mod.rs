//! Gathers of elements along rows.

mod conformance;

use super::*;
use crate::tests::model::Content;

const TAKE: Operation = Operation {
    name: "take_along_rows_into",
    is_capturable: true,
    operands: |Size { rows, len, cols }| {
        // With no rows, an empty list says nothing of the result's columns.
        let taken = if rows == 0 { 0 } else { len.min(2 * cols + 1) };
        let list = Spec::indices(rows * taken, cols).or_checked((rows, taken), Content::Indices(cols));
        vec![Spec::input(rows, cols), list, Spec::output(rows, taken)]
    },
    model: take,
    run: |src, dst| src.floats(0).take_along_rows_into(&*src.indices(1)?, &mut dst[0].view_mut()),
};

pub const SUITE: Suite = Suite {
    operations: &[
        TAKE,
        Operation {
            name: "take_along_rows",
            is_capturable: false,
            run: |src, dst| keep(src.floats(0).take_along_rows(&*src.indices(1)?), dst),
            ..TAKE
        },
    ],
    reach_kernels,
};

fn take(_: Size, src: &[Grid], dst: &mut [Grid]) {
    let (by_cols, taken) = (src[0].t(), dst[0].cols);
    dst[0].set_each(|row, col| {
        by_cols.find_row(src[1].values[row * taken + col]).map_or(0.0, |col| src[0][(row, col)])
    });
}

fn reach_kernels(device: &Target) -> Result<()> {
    each!(reach(device): u8, u16, u32, u64, u128);
    Ok(())
}

fn reach<T: Number>(device: &Target) -> Result<()> {
    let mirror = matrix::<i32>(device, (ROWS, 30), &|_, col| 29 - col)?;
    let src = matrix::<T>(device, (ROWS, 30), &pattern)?;
    check(&src.take_along_rows(&Lenient::flattened(&mirror))?, &|row, col| pattern(row, 29 - col))
}
