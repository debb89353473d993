//! Gathers of rows.

mod conformance;
mod plan;
mod tiling;

use super::*;

pub const GATHER: Operation = Operation {
    name: "gather_rows_into", is_capturable: true,
    operands: |Size { rows, len, cols }| {
        vec![Spec::input(rows, cols), Spec::indices(len, rows), Spec::output(len, cols)]
    },
    model: gather,
    run: |src, dst| src.floats(0).gather_rows_into(&*src.indices(1)?, &mut dst[0].view_mut()),
};

pub const SUITE: Suite = Suite {
 operations: &[
    GATHER,
    Operation {
        name: "gather_rows", is_capturable: false,
        run: |src, dst| keep(src.floats(0).gather_rows(&*src.indices(1)?), dst),
        ..GATHER
    },
],
 reach_kernels,
};

pub fn gather(size: Size, src: &[Grid], dst: &mut [Grid]) {
    move_rows(&src[0], &src[1].values, &mut dst[0], &in_order(size.len));
}

fn reach_kernels(device: &Target) -> Result<()> {
each!(reach(device): u8, u16, u32, u64, u128);
Ok(())
}

/// Rows of odd length are aligned to an element only, and the longer ones are realigned.
fn reach<T: Number>(device: &Target) -> Result<()> {
    let indices = reversal(device)?;
    check(&matrix::<T>(device, (130, 67), &pattern)?.t().to_matrix()?, &|row, col| pattern(col, row))?;
    for shape @ (_, cols) in [(ROWS, 3), (ROWS, 67)] {
        let src = matrix::<T>(device, shape, &pattern)?;
        let by_cols = src.t().to_matrix()?.into_transposed();
        check(&src.gather_rows(&indices)?, &reversed)?;
        check(&host_pattern::<T>(device, shape)?.gather_rows(&indices)?, &reversed)?;

        let mut dst = Matrix::zeros(device, (cols, ROWS))?.into_transposed();
        by_cols.gather_rows_into(&indices, &mut dst)?;
        check(&dst, &reversed)?;
        for mut dst in [dst, Matrix::zeros(device, shape)?] {
            dst.scatter_rows(&indices, &src.gather_rows(&indices)?)?;
            check(&dst, &pattern)?;
        }

        // Two copies at once take the kernels whose blocks stride over their tiles.
        for mut ours in [src.to_matrix()?, by_cols.t().to_matrix()?.into_transposed()] {
            let mut theirs = host_pattern::<T>(device, shape)?;
            ours.exchange_rows(&mut theirs, &[(0, 1)], &[(2, 3)])?;
            check(&ours, &|row, col| pattern(if row == 3 { 2 } else { row }, col))?;
        }

        check(&crate::concat_cols(&src.split_cols(&[1, cols - 1])?)?, &pattern)?;
        let plan = PackPlan::new(device, &[shape; 2], Align::bytes(64))?;
        for part in plan.unpack(&plan.pack(&[&src, &by_cols])?)? {
            check(&part, &pattern)?;
        }
        check(&crate::concat_rows(&src.split_rows(&[1; ROWS])?)?, &pattern)?;
    }
    Ok(())
}

