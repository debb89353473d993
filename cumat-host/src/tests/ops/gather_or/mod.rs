//! Gathers with a value for the missing rows.

mod conformance;

use super::gather::{GATHER, gather};
use super::*;

const FILL: f32 = -3.0;

const GATHER_OR: Operation = Operation {
    name: "gather_rows_or_into",
    model: gather_or,
    run: |src, dst| {
        src.floats(0).gather_rows_or_into(&*src.indices(1)?, FILL, &mut dst[0].view_mut())
    },
    ..GATHER
};

pub const SUITE: Suite = Suite {
    operations: &[
        GATHER_OR,
        Operation {
            name: "gather_rows_or",
            is_capturable: false,
            run: |src, dst| keep(src.floats(0).gather_rows_or(&*src.indices(1)?, FILL), dst),
            ..GATHER_OR
        },
    ],
    reach_kernels,
};

fn gather_or(size: Size, src: &[Grid], dst: &mut [Grid]) {
    gather(size, src, dst);
    for row in (0..size.len).filter(|&row| src[0].find_row(src[1].values[row]).is_none()) {
        (0..size.cols).for_each(|col| dst[0][(row, col)] = FILL.into());
    }
}

/// The length of a row decides the width of the stores.
fn reach_kernels(device: &Target) -> Result<()> {
    let evens = matrix::<i32>(device, (1, ROWS), &|_, col| 2 * col)?;
    for cols in [35, 34, 36, 40, 48] {
        let table = matrix::<u8>(device, (ROWS, cols), &pattern)?;
        let expected = |row, col| if 2 * row < ROWS { pattern(2 * row, col) } else { 99 };
        check(&table.gather_rows_or(&Lenient::new(&evens)?, 99)?, &expected)?;
    }
    Ok(())
}
