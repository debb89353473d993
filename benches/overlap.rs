//! How well a loader hides its fetches: an epoch in which each batch is followed by work on the
//! device that takes as long as its fetch, beside each of the two alone.

use std::sync::Arc;
use std::time::Instant;

use cumat::{
    Device, HostMatrix, Loader, LoaderOptions, Matrix, PageableTable, Result, Scan, Tables,
};

const SHAPE: (usize, usize) = (1 << 20, 429);
const BATCH: usize = 1 << 15;
const EPOCHS: usize = 4;

/// The median of three runs, in seconds.
fn time(device: &Device, mut run: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut times = [0.0; 3];
    for time in &mut times {
        let start = Instant::now();
        run()?;
        device.synchronize()?;
        *time = start.elapsed().as_secs_f64();
    }
    times.sort_by(f64::total_cmp);
    Ok(times[1])
}

/// `step` queues a little work on a batch.
fn measure(
    device: &Device,
    name: &str,
    table: impl Tables<Matrices = Matrix<f32>> + Clone,
    step: &mut dyn FnMut(&Matrix<f32>) -> Result<()>,
) -> Result<()> {
    let loader =
        || Loader::new(device, table.clone(), LoaderOptions::new(BATCH).epochs(EPOCHS as u64));
    let (batches, stand_in) = (EPOCHS * SHAPE.0 / BATCH, Matrix::zeros(device, (BATCH, SHAPE.1))?);
    let mut work = |batch: &Matrix<f32>, steps: usize| (0..steps).try_for_each(|_| step(batch));

    let fetch_alone = time(device, || loader()?.try_for_each(|batch| batch.map(drop)))?;
    let steps = (fetch_alone / time(device, || work(&stand_in, batches))?).round() as usize;
    let work_alone = time(device, || work(&stand_in, steps * batches))?;
    let both = time(device, || loader()?.try_for_each(|batch| work(batch?.matrices(), steps)))?;
    let [fetch_ms, work_ms, both_ms] =
        [fetch_alone, work_alone, both].map(|it| it * 1e3 / EPOCHS as f64);
    let ratio = both / fetch_alone.max(work_alone);
    println!("{name:<26}{fetch_ms:>10.1}{work_ms:>10.1}{both_ms:>10.1}{ratio:>18.2}");
    Ok(())
}

fn main() -> Result<()> {
    let device = &Device::cuda_or_cpu()?;
    println!("device: {device}");
    println!(
        "{:<26}{:>10}{:>10}{:>10}{:>18}",
        "ms an epoch", "fetch", "work", "both", "over the longer"
    );
    let rng = &mut fastrand::Rng::with_seed(0);
    let values = Vec::from_iter((0..SHAPE.0 * SHAPE.1).map(|_| rng.f32()));
    let locked = Arc::new(HostMatrix::from_vec(device, SHAPE, values.clone())?);
    let pageable = PageableTable::new(SHAPE, values)?;

    // Both fill every multiprocessor. Scans take all of the memory's bandwidth too, and transposes
    // of bytes about half.
    let mut sums = Matrix::zeros(device, (BATCH, SHAPE.1))?;
    let mut scan = |batch: &Matrix<f32>| batch.prefix_sum_into(Scan::along_rows(), &mut sums);
    let (bytes, mut turned) =
        (Matrix::<u8>::zeros(device, (8192, 8192))?, Matrix::zeros(device, (8192, 8192))?);
    let mut first_row = Matrix::zeros(device, (1, SHAPE.1))?;
    let mut transpose = |batch: &Matrix<f32>| {
        // This ties the work to the batch, as real work is.
        first_row.copy_from(&batch.row(0)?)?;
        turned.copy_from(&bytes.t())
    };
    measure(device, "page-locked, transposes", locked.clone(), &mut transpose)?;
    measure(device, "page-locked, scans", locked, &mut scan)?;
    measure(device, "pageable, transposes", pageable.clone(), &mut transpose)?;
    measure(device, "pageable, scans", pageable, &mut scan)
}
