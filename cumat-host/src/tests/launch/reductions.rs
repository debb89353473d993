//! The general reductions, as a user instantiates them.

use cumat_device::algorithm::reduce::{self, Schedule, Shares};

use super::reduce_kernels::{self as kernels, squares_at};
use super::scan_kernels::{MatrixProduct, Square};
use super::scans::{plain_loop, squares};
use crate::tests::support::{Target, assert_same};
use crate::{Grid, Matrix, Result, Shape};

kernel_tests!(matrix_products_keep_their_order);

/// The product of each row or each column.
fn products(shape @ (rows, cols): Shape, values: &[Square], is_down: bool) -> Vec<Square> {
    let running = plain_loop(shape, values, is_down, false);
    if is_down {
        running[(rows - 1) * cols..].into()
    } else {
        running.chunks(cols).map(|row| row[cols - 1]).collect()
    }
}

fn matrix_products_keep_their_order(device: &Target) -> Result<()> {
    const THREADS: u32 = 128;
    let function = load!(device, kernels::multiply_spans)?;
    for (shape @ (rows, cols), is_across, team) in [
        ((3, 5001), false, 128),
        ((70, 37), false, 4),
        ((2, 300), false, 32),
        ((501, 21), true, 8),
        ((9, 300), true, 1),
    ] {
        let shares = Shares { team, batches: 3, run_len: 2, batch_runs: 2 };
        let (results, len) = if is_across { (cols, rows) } else { (rows, cols) };
        let (schedule, blocks, shared_bytes);
        if is_across {
            schedule = Schedule::across(results as u64, len as u64, shares, THREADS / team);
            (blocks, shared_bytes) =
                (schedule.blocks_across(THREADS), reduce::across_shared_bytes(THREADS, 2, 32));
        } else {
            schedule = Schedule::along(results as u64, len as u64, shares);
            (blocks, shared_bytes) = (schedule.blocks_along(THREADS), reduce::along_shared_bytes());
        }
        let grid = Grid::new(blocks as usize, THREADS as usize).shared_bytes(shared_bytes as usize);
        let values = squares(rows * cols);
        let src = Matrix::from_slice(device, shape, &values)?;
        let mut spans = Matrix::<Square>::zeros(device, (results, schedule.spans() as usize))?;
        // SAFETY: the launch follows the schedule, whose shapes the matrices have.
        unsafe {
            function.launch(grid, (&src, &mut spans, cols as u64, u32::from(is_across), schedule))
        }?;
        assert_same(
            &products(spans.shape(), &spans.to_vec()?, false),
            &products(shape, &values, is_across),
            shape,
        );
    }
    Ok(())
}

#[test]
fn matrix_products_keep_their_order_on_the_cpu() {
    let shape @ (rows, cols) = (11, 2500);
    let (values, mut down) = (squares(rows * cols), vec![[0u64; 4]; cols]);
    let load = squares_at(values.as_ptr().expose_provenance() as u64, cols as u64);
    let store = squares_at(down.as_mut_ptr().expose_provenance() as u64, 1);
    // SAFETY: the vectors have these shapes.
    let first_row = unsafe {
        reduce::across_on_host((0..rows as u64, 0..cols as u64), load, MatrixProduct, (store, 0));
        reduce::along_on_host(0, 0..cols as u64, load, MatrixProduct)
    };
    assert_same(&down, &products(shape, &values, true), "down");
    assert_eq!(first_row, products(shape, &values, false)[0]);
}
