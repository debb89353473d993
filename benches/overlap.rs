//! Criterion's benchmarks of how well a loader hides its fetches: an epoch in which each batch is followed
//! by work on the device that takes as long as its fetch, beside each of the two alone.

mod harness;

use std::cell::{LazyCell, OnceCell};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use criterion::Throughput;
use cumat::{Device, HostMatrix, Loader, LoaderOptions, Matrix, PageableTable, Scan, Tables};
use cumat_benches::clock::Clock;

use harness::Harness;

const COLS: usize = 429;
/// In an epoch.
const BATCHES: usize = 32;

/// Queues a little work on a batch.
type Work = Box<dyn FnMut(&Matrix<f32>) -> cumat::Result<()>>;

/// They fill every multiprocessor, and take all of the memory's bandwidth.
fn scans(device: &Device, batch: usize) -> Result<Work> {
    let mut sums = Matrix::zeros(device, (batch, COLS))?;
    Ok(Box::new(move |batch| batch.prefix_sum_into(Scan::along_rows(), &mut sums)))
}

/// They fill every multiprocessor, and take about half of the memory's bandwidth.
fn transposes(device: &Device, batch: usize) -> Result<Work> {
    let zeros = || Matrix::<u8>::zeros(device, (batch / 4, batch / 4));
    let (bytes, mut turned, mut first_row) =
        (zeros()?, zeros()?, Matrix::zeros(device, (1, COLS))?);
    Ok(Box::new(move |batch| {
        // This ties the work to the batch, as real work is.
        first_row.copy_from(&batch.row(0)?)?;
        turned.copy_from(&bytes.t())
    }))
}

fn bench<T: Tables<Matrices = Matrix<f32>> + Clone>(
    harness: &mut Harness,
    name: &str,
    new_table: impl FnOnce((usize, usize), Vec<f32>) -> T,
) -> Result<()> {
    let (device, batch) =
        (&harness.device.clone(), if harness.has_gpu() { 1 << 15 } else { 1 << 9 });
    let (rows, rng) = (BATCHES * batch, &mut fastrand::Rng::with_seed(0));
    let table =
        LazyCell::new(|| new_table((rows, COLS), (0..rows * COLS).map(|_| rng.f32()).collect()));
    let loader =
        |epochs| Loader::new(device, table.clone(), LoaderOptions::new(batch).epochs(epochs));
    let fetch = |epochs| {
        Clock::Host.time(device, 1, || Ok(loader(epochs)?.try_for_each(|it| it.map(drop))?))
    };
    let bytes = || Throughput::BytesDecimal((rows * COLS * size_of::<f32>()) as u64);
    harness.bench(&format!("overlap-{name}-fetch"), bytes(), |_| Ok(fetch))?;

    for (kind, new_work) in
        [("scans", scans as fn(&Device, usize) -> _), ("transposes", transposes)]
    {
        // Found once, so that the work is the same with the fetches and without.
        let steps_in_a_batch = OnceCell::new();
        for (suffix, fetches) in [("alone", false), ("with-fetch", true)] {
            harness.bench(&format!("overlap-{name}-{kind}-{suffix}"), bytes(), |_| {
                let (mut work, stand_in) =
                    (new_work(device, batch)?, Matrix::zeros(device, (batch, COLS))?);
                let one_step_each =
                    Clock::Host.sample(device, 4 * BATCHES as u64, || Ok(work(&stand_in)?))?;
                // The first epoch loads the kernels.
                let ratio = fetch(1).and_then(|_| fetch(4))?.div_duration_f64(one_step_each);
                let steps = *steps_in_a_batch.get_or_init(|| (ratio.round() as usize).max(1));
                Ok(move |epochs| {
                    let mut follow = |batch: &Matrix<f32>| (0..steps).try_for_each(|_| work(batch));
                    match fetches {
                        false => Clock::Host
                            .time(device, epochs * BATCHES as u64, || Ok(follow(&stand_in)?)),
                        true => Clock::Host.time(device, 1, || {
                            Ok(loader(epochs)?.try_for_each(|batch| follow(batch?.matrices()))?)
                        }),
                    }
                })
            })?;
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    // Long enough for several epochs in a sample, so that the start of a loader does not count.
    let harness = &mut Harness::new(Duration::from_secs(4))?;
    let device = &harness.device.clone();
    bench(harness, "page-locked", |shape, values| {
        Arc::new(HostMatrix::from_vec(device, shape, values).expect("the table can be page-locked"))
    })?;
    bench(harness, "pageable", |shape, values| {
        PageableTable::new(shape, values).expect("the values have this shape")
    })
}
