//! Pooling and its gradient: into a table on the device, into a cached one, and by way of sums by key.

use fastrand::Rng;

use super::{STEPS, on_each_tuning, run_without_waits};
use crate::tests::support::Target;
use crate::tests::support::spy::Spy;
use crate::{Bags, CachedTable, Gradient, HostMatrix, Lenient, Matrix, Pool, Result};

const ROWS: usize = 300;
const WIDTH: usize = 4;
const BAGS: usize = 50;
const LEN: usize = 2 * BAGS;

#[test]
fn a_step_never_waits() -> Result<()> {
    on_each_tuning(train)
}

/// The loss is half the squared sum of each bag, so that sum is its own gradient.
fn train(spy: &Spy, device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    let mut expected = Vec::from_iter((0..ROWS * WIDTH).map(|_| rng.i64(-9..9)));
    let ids = Vec::from_iter((0..(STEPS + 1) * LEN).map(|_| rng.usize(..ROWS)));
    let batches = Matrix::from_slice(device, (STEPS + 1, LEN), &ids)?;
    let mut plain = Matrix::from_slice(device, (ROWS, WIDTH), &expected)?;
    let mut by_key = plain.to_matrix()?;
    let mut cached =
        CachedTable::new(HostMatrix::from_vec(device, (ROWS, WIDTH), expected.clone())?);
    cached.set_hot_rows(&Vec::from_iter(0..ROWS / 3))?;

    let (zeros, bags) = (|it| Matrix::<i64>::zeros(device, it), Bags::uniform(device, BAGS, 2)?);
    let (mut pooled, mut sums) = (zeros((BAGS, WIDTH))?, zeros((LEN, WIDTH))?);
    let (mut keys, mut count) = (zeros((1, LEN))?, zeros((1, 1))?);
    run_without_waits(spy, device, |step| {
        let batch = batches.row(step)?;
        cached.gather_rows_pooled_into(&batch, &bags, Pool::sum(), &mut pooled)?;
        let gradient = Gradient::of_pooled(&pooled, &bags, Pool::sum());
        plain.add_gradient(&batch, gradient, -1)?;
        cached.add_gradient(&batch, gradient, -1)?;
        gradient.sum_by_key_into(&batch, ROWS, &mut keys, &mut sums, &mut count)?;
        by_key.scatter_add_rows(&Lenient::new(&keys)?, &sums, -1)
    })?;

    for batch in ids.chunks(LEN) {
        let before = expected.clone();
        for (position, col) in (0..LEN * WIDTH).map(|i| (i / WIDTH, i % WIDTH)) {
            let bag = &batch[position / 2 * 2..][..2];
            expected[batch[position] * WIDTH + col] -=
                bag.iter().map(|row| before[row * WIDTH + col]).sum::<i64>();
        }
    }
    for found in [plain.to_vec()?, by_key.to_vec()?, cached.table().to_vec()?] {
        assert_eq!(found, expected);
    }
    Ok(())
}
