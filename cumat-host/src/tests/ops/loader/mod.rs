//! Shuffled minibatches.

mod conformance;
mod sharding;
mod splice;

use super::cache::host_copy;
use super::matrix::{COPY, UPLOAD};
use super::*;

pub const SUITE: Suite = Suite {
 operations: &[
    Operation {
        name: "Loader of a Matrix", is_capturable: false,
        run: |src, dst| load(src, src.floats(0).to_matrix()?, dst),
        ..COPY
    },
    Operation {
        name: "Loader of a HostMatrix", is_capturable: false,
        run: |src, dst| load(src, host_copy(src)?, dst),
        ..COPY
    },
    Operation {
        name: "Loader of a PageableTable", is_capturable: false,
        run: |src, dst| {
            let shape = (src.size.rows, src.size.cols);
            load(src, PageableTable::new(shape, src.slice::<f32>(0))?, dst)
        },
        ..UPLOAD
    },
    Operation {
        name: "Loader of a Spliced",
        is_capturable: false,
        operands: |Size { rows, cols, .. }| vec![Spec::input(rows, cols), Spec::output(rows, 2 * cols)],
        model: |Size { cols, .. }, src, dst| {
            dst[0].set_each(|row, col| match src[0].find_row((row + col / cols) as f64) {
                Some(row) => src[0][(row, col % cols)],
                None => 0.0,
            });
        },
        run: |src, dst| {
            load(src, Spliced::new(src.floats(0).to_matrix()?, 0, 1).zero_edges(true), dst)
        },
    },
],
 reach_kernels: |_| Ok(()),
};

/// Puts the rows of each batch back in their places.
fn load(src: &Inputs, table: impl Tables<Matrices = Matrix<f32>>, dst: Outputs) -> Result<()> {
    let options = LoaderOptions::new(src.size.rows / 5 + 1).epochs(1).prefetch(1);
    src.with(Loader::new(&src.home.device(), table, options)?, |loader| {
        loader.try_for_each(|batch| {
            batch
                .and_then(|batch| dst[0].view_mut().scatter_rows(batch.indices(), batch.matrices()))
        })
    })
}

