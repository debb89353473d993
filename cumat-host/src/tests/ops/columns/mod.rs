//! Gathers and scatters of columns.

mod conformance;

use super::gather::{GATHER, gather};
use super::scatter::{SCATTER, scatter};
use super::*;

const GATHER_COLS: Operation = Operation {
    name: "gather_cols_into", is_capturable: true,
    operands: |size| transposed(GATHER, size),
    model: |size, src, dst| by_cols(gather, size, src, dst),
    run: |src, dst| src.floats(0).gather_cols_into(&*src.indices(1)?, &mut dst[0].view_mut()),
};

pub const SUITE: Suite = Suite {
 operations: &[
    GATHER_COLS,
    Operation {
        name: "gather_cols", is_capturable: false,
        run: |src, dst| keep(src.floats(0).gather_cols(&*src.indices(1)?), dst),
        ..GATHER_COLS
    },
    Operation {
        name: "scatter_cols", is_capturable: true,
        operands: |size| transposed(SCATTER, size),
        model: |size, src, dst| by_cols(scatter, size, src, dst),
        run: |src, dst| dst[0].view_mut().scatter_cols(&*src.indices(1)?, &src.floats(0)),
    },
],
 reach_kernels,
};


fn reach_kernels(device: &Target) -> Result<()> {
    each!(reach(device): u8, u16, u32, u64);
    Ok(())
}

fn reach<T: Number>(device: &Target) -> Result<()> {
    let picked = matrix::<T>(device, (37, ROWS), &|row, col| pattern(col, row))?.gather_cols(&reversal(device)?)?;
    check(&picked, &|row, col| reversed(col, row))?;
    // Rows that go through shared memory, and a few columns of them that do not.
    let wide = matrix::<T>(device, (5, 1031), &pattern)?;
    for len in [1031, 7] {
        let picks = Vec::from_iter((0..len).map(|col| 1030 - col));
        check(&wide.gather_cols(&picks)?, &|row, col| pattern(row, 1030 - col))?;
    }
    Ok(())
}
