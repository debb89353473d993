//! Writing rows by index.

mod conformance;
mod plan;

use super::*;

pub const SCATTER: Operation = Operation {
    name: "scatter_rows", is_capturable: true,
    operands: |Size { rows, len, cols }| {
        vec![Spec::input(len, cols), Spec::indices(len, rows), Spec::output(rows, cols)]
    },
    model: scatter,
    run: |src, dst| dst[0].view_mut().scatter_rows(&*src.indices(1)?, &src.floats(0)),
};

pub const SUITE: Suite = Suite {
 operations: &[
    SCATTER,
    Operation {
        name: "copy_rows", is_capturable: true,
        operands: |Size { rows, len, cols }| {
            let (from, to) = (Spec::indices(len, rows + 2), Spec::indices(len, rows));
            vec![Spec::input(rows + 2, cols), from, to, Spec::output(rows, cols)]
        },
        model: copy_rows,
        run: |src, dst| {
            dst[0].view_mut().copy_rows(&*src.indices(2)?, &src.floats(0), &*src.indices(1)?)
        },
    },
    Operation {
        name: "copy_rows_within", is_capturable: true,
        operands: |Size { rows, len, cols }| {
            vec![Spec::indices(len, rows), Spec::indices(len, rows), Spec::output(rows, cols)]
        },
        model: |_, lists, dst| move_rows(&dst[0].clone(), &lists[0].values, &mut dst[0], &lists[1].values),
        run: |src, dst| dst[0].view_mut::<f32>().copy_rows_within(&*src.indices(1)?, &*src.indices(0)?),
    },
    Operation {
        name: "exchange_rows", is_capturable: false,
        operands: |Size { rows, len, cols }| {
            let [ours, theirs] = [rows, rows + 2].map(|rows| Spec::indices(len, rows).in_slice());
            vec![ours, theirs, theirs, ours, Spec::output(rows, cols), Spec::output(rows + 2, cols)]
        },
        model: exchange_rows,
        run: |src, dst| {
            let rows = |list| src.slice::<i64>(list).into_iter().map(|row| row as usize);
            let pairs = |from, to| Vec::from_iter(rows(from).zip(rows(to)));
            let [mut ours, mut theirs] = both(dst);
            ours.exchange_rows(&mut theirs, &pairs(0, 1), &pairs(2, 3))
        },
    },
],
 reach_kernels,
};

pub fn scatter(size: Size, src: &[Grid], dst: &mut [Grid]) {
    move_rows(&src[0], &in_order(size.len), &mut dst[0], &src[1].values);
}

fn copy_rows(_: Size, src: &[Grid], dst: &mut [Grid]) {
    move_rows(&src[0], &src[1].values, &mut dst[0], &src[2].values);
}

fn exchange_rows(_: Size, lists: &[Grid], pools: &mut [Grid]) {
    let [ours, theirs] = pools else { unreachable!() };
    move_rows(ours, &lists[0].values, theirs, &lists[1].values);
    move_rows(theirs, &lists[2].values, ours, &lists[3].values);
}

/// Rows come twice: in a list that is inverted, one that is marked, and one that is sorted for the host.
fn reach_kernels(device: &Target) -> Result<()> {
    let rows = 16_400;
    let indices = Vec::from_iter((0..2 * rows).map(|position| position % rows));
    let src = matrix::<u32>(device, (2 * rows, 1), &|position, _| position)?;
    for table_rows in [rows + 9, 5 * rows] {
        let mut dst = Matrix::zeros(device, (table_rows, 1))?;
        dst.scatter_rows(&indices, &src)?;
        check(&dst, &|row, _| if row < rows { rows + row } else { 0 })?;
    }
    let mut host = crate::HostMatrix::zeros(device, (rows, 1))?;
    host.scatter_rows(&indices, &src)?;
    check(&host.to_matrix()?, &|row, _| rows + row)
}
