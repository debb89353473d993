//! Gathers and scatters of elements along rows.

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
    model: |_, src, dst| take(src, dst, 0.0),
    run: |src, dst| src.floats(0).take_along_rows_into(&*src.indices(1)?, &mut dst[0].view_mut()),
};

const TAKE_OR: Operation = Operation {
    name: "take_along_rows_or_into",
    model: |_, src, dst| take(src, dst, -7.0),
    run: |src, dst| src.floats(0).take_along_rows_or_into(&*src.indices(1)?, -7.0, &mut dst[0].view_mut()),
    ..TAKE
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
        TAKE_OR,
        Operation {
            name: "take_along_rows_or",
            is_capturable: false,
            run: |src, dst| keep(src.floats(0).take_along_rows_or(&*src.indices(1)?, -7.0), dst),
            ..TAKE_OR
        },
        Operation {
            name: "scatter_along_rows",
            is_capturable: true,
            operands: |size| {
                let [table, list, items] = (TAKE.operands)(size)[..] else { unreachable!() };
                vec![Spec { role: table.role, ..items }, list, Spec { role: items.role, ..table }]
            },
            model: |_, src, dst| {
                for (at, (&item, &col)) in src[0].values.iter().zip(&src[1].values).enumerate() {
                    if (0.0..dst[0].cols as f64).contains(&col) {
                        dst[0][(at / src[0].cols, col as usize)] = item;
                    }
                }
            },
            run: |src, dst| dst[0].view_mut().scatter_along_rows(&*src.indices(1)?, &src.floats(0)),
        },
    ],
    reach_kernels,
};

fn take(src: &[Grid], dst: &mut [Grid], fill: f64) {
    let (by_cols, taken) = (src[0].t(), dst[0].cols);
    dst[0].set_each(|row, col| {
        by_cols.find_row(src[1].values[row * taken + col]).map_or(fill, |col| src[0][(row, col)])
    });
}

fn reach_kernels(device: &Target) -> Result<()> {
    each!(reach(device): u8, u16, u32, u64, u128);
    Ok(())
}

fn reach<T: Number>(device: &Target) -> Result<()> {
    let mirror = matrix::<i32>(device, (ROWS, 30), &|_, col| 29 - col)?;
    let src = matrix::<T>(device, (ROWS, 30), &pattern)?;
    let mut taken = src.take_along_rows(&Lenient::flattened(&mirror))?;
    check(&taken, &|row, col| pattern(row, 29 - col))?;
    taken.scatter_along_rows(&mirror, &taken.to_matrix()?)?;
    check(&taken, &pattern)
}
