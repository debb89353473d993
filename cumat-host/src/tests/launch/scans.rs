//! The general scan, as a user instantiates it.

use cumat_device::algorithm::bags;
use cumat_device::algorithm::scan::{Method, Plan, Tuning};
use fastrand::Rng;

use super::scan_kernels::{self as kernels, Square, products};
use crate::tests::support::lengths::{bags_on_device, mixed_offsets};
use crate::tests::support::{Target, assert_same};
use crate::{Grid, Matrix, Result, Shape};

kernel_tests!(matrix_products_keep_their_order, they_do_so_within_bags);

/// Each has a determinant of one, so no product collapses to zero, and each factor shows in all later results.
pub fn squares(len: usize) -> Vec<Square> {
    let mut rng = Rng::with_seed(len as u64);
    let square = |p: u64, q: u64| [p.wrapping_mul(q).wrapping_add(1), p, q, 1];
    (0..len).map(|_| square(rng.u64(..), rng.u64(..))).collect()
}

pub fn plain_loop(
    (rows, cols): Shape,
    values: &[Square],
    is_down: bool,
    is_exclusive: bool,
) -> Vec<Square> {
    let mut totals = vec![[1u64, 0, 0, 1]; if is_down { cols } else { rows }];
    Vec::from_iter(values.iter().enumerate().map(|(at, right)| {
        let total = &mut totals[if is_down { at % cols } else { at / cols }];
        let left = std::mem::take(total);
        for (row, col, k) in (0..8).map(|i| (i / 4, i / 2 % 2, i % 2)) {
            let term = left[2 * row + k].wrapping_mul(right[2 * k + col]);
            total[2 * row + col] = total[2 * row + col].wrapping_add(term);
        }
        if is_exclusive { left } else { *total }
    }))
}

fn matrix_products_keep_their_order(device: &Target) -> Result<()> {
    let functions =
        [load!(device, kernels::multiply_along)?, load!(device, kernels::multiply_across)?];
    let long = if device.is_cuda() { 1_000_000 } else { 24_000 };
    for (shape @ (rows, cols), method) in [
        ((1, long), Method::Long),
        ((long / 1000, 37), Method::Short),
        ((long / 40, 40), Method::Across),
        ((1200, 1), Method::Narrow),
        ((3, 1001), Method::Serial),
    ] {
        let is_down = !matches!(method, Method::Long | Method::Short);
        let plan = if is_down { Plan::across } else { Plan::along };
        let plan = plan(
            (rows as u64, cols as u64),
            products([0; 2], 0, false).sizes::<4>(),
            &Tuning::H100,
        );
        assert_eq!(plan.schedule.method(), method);
        let grid = Grid::new(plan.blocks as usize, plan.threads as usize)
            .shared_bytes(plan.shared_bytes as usize);
        let values = squares(rows * cols);
        let src = Matrix::from_slice(device, shape, &values)?;
        for is_exclusive in [false, true] {
            let mut scratch = Matrix::<u64>::zeros(device, (1, plan.scratch_bytes as usize / 8))?;
            let mut dst = Matrix::<Square>::zeros(device, shape)?;
            let arguments =
                (&src, &mut dst, cols as u64, u32::from(is_exclusive), &mut scratch, plan.schedule);
            // SAFETY: the launch follows the plan, whose shape the matrices have.
            unsafe { functions[usize::from(is_down)].launch(grid, arguments) }?;
            assert_same(
                &dst.to_vec()?,
                &plain_loop(shape, &values, is_down, is_exclusive),
                (method, is_exclusive),
            );
        }
    }
    Ok(())
}

fn they_do_so_within_bags(device: &Target) -> Result<()> {
    let (function, rng) = (load!(device, kernels::multiply_in_bags)?, &mut Rng::with_seed(1));
    for (mix, cols) in [(0, 1), (7, 1), (7, 5)] {
        let shape @ (rows, _) = (if device.is_cuda() { 1_000_000 } else { 6000 } / cols, cols);
        let (values, offsets) = (squares(rows * cols), mixed_offsets(rng, mix, rows));
        let (src, on_device) =
            (Matrix::from_slice(device, shape, &values)?, bags_on_device(device, &offsets)?);
        let address = on_device.offsets().input().region.address;
        let problem = bags::Problem {
            offsets: bags::Offsets { address, bags: on_device.len() as u64, len: rows as u64 },
            items: cols as u64,
            is_column_major: false,
            longest: rows as u64,
            is_reversed: false,
        };
        let plan = bags::Plan::new(
            &problem,
            bags::Sizes::new::<Square, Square>(1, 4),
            &bags::Tuning::new(132),
        );
        let grid = Grid::new(plan.blocks as usize, plan.threads as usize)
            .shared_bytes(plan.shared_bytes as usize);
        let mut scratch = Matrix::<u64>::zeros(device, (1, plan.scratch_bytes as usize / 8))?;
        let mut dst = Matrix::<Square>::zeros(device, shape)?;
        let arguments =
            (&src, &mut dst, cols as u64, &mut scratch, &on_device.offsets(), plan.schedule);
        // SAFETY: the launch follows the plan, whose shape the matrices have.
        unsafe { function.launch(grid, arguments) }?;
        let of_bag = |ends: &[usize]| {
            plain_loop(
                (ends[1] - ends[0], cols),
                &values[ends[0] * cols..ends[1] * cols],
                true,
                false,
            )
        };
        assert_same(
            &dst.to_vec()?,
            &Vec::from_iter(offsets.windows(2).flat_map(of_bag)),
            (mix, cols),
        );
    }
    Ok(())
}

#[test]
fn matrix_products_keep_their_order_on_the_cpu() {
    for (shape @ (rows, cols), is_down) in [((1, 1_000_000), false), ((300, 600), true)] {
        let (values, mut results) = (squares(rows * cols), vec![[0u64; 4]; rows * cols]);
        let addresses =
            [values.as_ptr().expose_provenance(), results.as_mut_ptr().expose_provenance()];
        let scan = products(addresses.map(|it| it as u64), cols as u64, is_down);
        // SAFETY: both vectors have the shape.
        unsafe {
            match is_down {
                true => scan.across_on_host(rows as u64, 0..cols as u64),
                false => scan.along_on_host(0, cols as u64),
            }
        }
        assert_same(&results, &plain_loop(shape, &values, is_down, is_down), shape);
    }
}
