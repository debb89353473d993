//! Joining and splitting.

mod conformance;

use super::matrix::COPY;
use super::*;

pub const CONCAT: Operation = Operation {
    name: "concat_rows_into", is_capturable: true,
    operands: |Size { rows, len, cols }| {
        vec![Spec::input(rows, cols), Spec::input(len, cols), Spec::output(rows + len, cols)]
    },
    model: pour,
    run: |src, dst| crate::concat_rows_into(&parts(src)?, &mut dst[0].view_mut()),
};

const CONCAT_COLS: Operation = Operation {
    name: "concat_cols_into", is_capturable: true,
    operands: |size| transposed(CONCAT, size),
    model: |size, src, dst| by_cols(pour, size, src, dst),
    run: |src, dst| {
        crate::concat_cols_into(&[src.floats(0), src.floats(1)], &mut dst[0].view_mut())
    },
};

pub const SPLIT: Operation = Operation {
    name: "split_rows_into", is_capturable: true,
    operands: |Size { rows, len, cols }| {
        vec![Spec::input(rows + len, cols), Spec::output(rows, cols), Spec::output(len, cols)]
    },
    model: pour,
    run: |src, dst| src.floats(0).split_rows_into(&mut parts_mut(dst)?),
};

pub const SUITE: Suite = Suite {
 operations: &[
    CONCAT,
    Operation {
        name: "concat_rows", is_capturable: false,
        run: |src, dst| keep(crate::concat_rows(&[src.floats(0), src.floats(1)]), dst),
        ..CONCAT
    },
    CONCAT_COLS,
    Operation {
        name: "concat_cols", is_capturable: false,
        run: |src, dst| keep(crate::concat_cols(&[src.floats(0), src.floats(1)]), dst),
        ..CONCAT_COLS
    },
    SPLIT,
    Operation {
        name: "split_rows", is_capturable: false,
        run: |src, dst| {
            let parts = src.floats(0).split_rows(&halves(src.size.rows))?;
            crate::concat_rows_into(&parts, &mut dst[0].view_mut())
        },
        ..COPY
    },
    Operation {
        name: "split_cols_into", is_capturable: true,
        operands: |size| transposed(SPLIT, size),
        run: |src, dst| src.floats(0).split_cols_into(&mut both(dst)),
        ..CONCAT_COLS
    },
    Operation {
        name: "split_cols", is_capturable: false,
        run: |src, dst| {
            let parts = src.floats(0).split_cols(&halves(src.size.cols))?;
            crate::concat_cols_into(&parts, &mut dst[0].view_mut())
        },
        ..COPY
    },
],
 reach_kernels: |_| Ok(()),
};

fn halves(len: usize) -> [usize; 2] {
    [len / 2, len.div_ceil(2)]
}

/// Up to this many rows are parts of their own: more than a kernel's parameters hold.
pub const SINGLE_ROWS: usize = 40;

/// Single rows of the first input, then the rest of it, and then the second.
pub fn parts<'a>(src: &Inputs<'a>) -> Result<Vec<View<'a, f32>>> {
    let (first, singles) = (src.floats(0), src.size.rows.min(SINGLE_ROWS));
    (0..singles)
        .map(|row| first.row(row))
        .chain([first.rows(singles..), Ok(src.floats(1))])
        .collect()
}

/// Like [`parts`], of the outputs.
pub fn parts_mut<'a>(dst: Outputs<'a, '_>) -> Result<Vec<ViewMut<'a, f32>>> {
    let ([mut rest, second], mut parts) = (both(dst), Vec::new());
    for _ in 0..rest.nrows().min(SINGLE_ROWS) {
        let row;
        (row, rest) = rest.split_at_row_mut(1)?;
        parts.push(row);
    }
    parts.extend([rest, second]);
    Ok(parts)
}

