//! The reduction by key, as a user instantiates it.

use cumat_device::algorithm::Ptr;
use cumat_device::algorithm::runs::{NO_KEY, Schedule};

use super::runs_kernels as kernels;
use super::scan_kernels::Square;
use super::scans::{plain_loop, squares};
use crate::tests::support::{Target, assert_same};
use crate::{Grid, Matrix, Result};

kernel_tests!(matrix_products_keep_their_order);

/// The lengths of the runs, whose keys are their numbers. Some end on the edge of a tile, and some fill several.
const LENGTHS: [usize; 11] = [1, 47, 48, 0, 3, 4500, 1, 1, 2, 95, 7];

/// The run that is skipped.
const SKIPPED: usize = 8;

/// The keys, the source, and the product of each run. One that is empty or skipped leaves zeros.
fn case(items: usize) -> (Vec<u64>, Vec<Square>, Vec<Square>) {
    let values = squares(LENGTHS.iter().sum::<usize>() * items);
    let (mut keys, mut products) = (Vec::new(), Vec::new());
    for (run, len) in LENGTHS.into_iter().enumerate() {
        let running =
            plain_loop((len, items), &values[keys.len() * items..][..len * items], true, false);
        let last = running.rchunks(items).next().filter(|_| run != SKIPPED);
        products.extend(last.map_or(vec![[0; 4]; items], Vec::from));
        keys.resize(keys.len() + len, if run == SKIPPED { NO_KEY } else { run as u64 });
    }
    (keys, values, products)
}

fn matrix_products_keep_their_order(device: &Target) -> Result<()> {
    const THREADS: u32 = 32;
    let function = load!(device, kernels::multiply_runs)?;
    for (items, lanes) in [(1, 1), (7, 3)] {
        let (keys, values, products) = case(items);
        let mut src = Matrix::from_slice(device, (keys.len(), items), &values)?;
        let mut keys = Matrix::from_slice(device, (1, keys.len()), &keys)?;
        let mut dst = Matrix::<Square>::zeros(device, (LENGTHS.len(), items))?;
        while !keys.is_empty() {
            let schedule = Schedule::new((keys.len() as u64, items as u64), 48, lanes, 2);
            let shared_bytes = schedule.shared_bytes::<2, Square, ()>(THREADS) as usize;
            let grid =
                Grid::new(schedule.blocks() as usize, THREADS as usize).shared_bytes(shared_bytes);
            let len = schedule.partials() as usize;
            let mut partial_keys = Matrix::<u64>::zeros(device, (1, len))?;
            let mut partials = Matrix::<Square>::zeros(device, (len, items))?;
            let arguments =
                (&keys, &src, &mut dst, items as u64, &mut partial_keys, &mut partials, schedule);
            // SAFETY: the launch follows the schedule, whose shapes the matrices have, and each key is a row.
            unsafe { function.launch(grid, arguments) }?;
            (keys, src) = (partial_keys, partials);
        }
        assert_same(&dst.to_vec()?, &products, items);
    }
    Ok(())
}

#[test]
fn matrix_products_keep_their_order_on_the_cpu() {
    for items in [1, 130] {
        let (keys, values, products) = case(items);
        let mut found = vec![[0u64; 4]; products.len()];
        let addresses =
            [values.as_ptr().expose_provenance(), found.as_mut_ptr().expose_provenance()];
        let reduction = kernels::products(addresses.map(|it| it as u64), items as u64);
        let (list, len) =
            (Ptr::<u64>::new(keys.as_ptr().expose_provenance() as u64), keys.len() as u64);
        for starts in [0..48, 48..50, 50..1000, 1000..len] {
            // SAFETY: the vectors have these shapes.
            unsafe { reduction.on_host((list, len), starts, 0..items as u64) };
        }
        assert_same(&found, &products, items);
    }
}
