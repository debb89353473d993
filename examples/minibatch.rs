//! Builds shuffled minibatches from a table in host memory, with all four of cumat's operations.

mod common;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use cumat::{
    Device, HostMatrix, Loader, LoaderOptions, Matrix, Order, PageableTable, Pod, Scan, Shape,
    View, f16,
};
use fastrand::Rng;
use indicatif::{ProgressBar, ProgressStyle};
use npyz::TypeChar::{Bool, Float, Int, Uint};
use rayon::prelude::*;

use common::array::{Array, map_f32};
use common::{DeviceKind, open_device};

/// Each row belongs to a class, and each class has an embedding on the device.
const CLASSES: usize = 1000;
const EMBEDDING_COLS: usize = 32;

/// Builds shuffled minibatches from a table in host memory. A batch joins each row, its running
/// sum and the embedding of its class. One epoch is checked on the host, and the rest are timed.
#[derive(Parser)]
struct Cli {
    /// A .npy file of numbers, read as float32. One that is float32 in C order is mapped, and
    /// may be larger than memory. Without one, a table is generated.
    table: Option<PathBuf>,
    /// Rows of the generated table.
    #[arg(long, default_value = "81920", conflicts_with = "table")]
    rows: NonZeroUsize,
    /// Columns of the generated table.
    #[arg(long, default_value = "429", conflicts_with = "table")]
    cols: NonZeroUsize,
    /// Leaves the generated table in ordinary memory, rather than page-lock it.
    #[arg(long, conflicts_with = "table")]
    pageable: bool,
    /// Rows in a batch. The last may have fewer.
    #[arg(long, default_value = "4096")]
    batch: NonZeroUsize,
    /// Epochs to time.
    #[arg(long, default_value = "5")]
    epochs: NonZeroUsize,
    /// Picks the generated table and the shuffles.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The default is the GPU if the machine has one, and otherwise the CPU.
    #[arg(long)]
    device: Option<DeviceKind>,
}

/// A batch's rows of the table, and their classes.
type Fetched = (Matrix<f32>, Matrix<u32>);

enum Table {
    /// The GPU fetches the rows itself.
    PageLocked(Arc<HostMatrix<f32>>),
    /// CPU threads gather them.
    Pageable(PageableTable<f32>),
}

impl Table {
    fn shape(&self) -> Shape {
        match self {
            Self::PageLocked(table) => table.shape(),
            Self::Pageable(table) => table.shape(),
        }
    }

    fn values(&self) -> Result<(&[f32], Order)> {
        Ok(match self {
            Self::PageLocked(table) => (table.as_slice()?, table.order()),
            Self::Pageable(table) => (table.as_slice(), Order::RowMajor),
        })
    }
}

/// The tables, and the buffers that every batch reuses.
struct Pipeline {
    table: Table,
    classes: Arc<Matrix<u32>>,
    embeddings: Matrix<f32>,
    sums: Matrix<f32>,
    embedded: Matrix<f32>,
    joined: Matrix<f32>,
}

impl Pipeline {
    fn new(device: &Device, table: Table, embeddings: &[f32], size: usize) -> Result<Self> {
        let (rows, cols) = table.shape();
        let classes: Vec<_> = (0..rows).map(|row| (row % CLASSES) as u32).collect();
        Ok(Self {
            table,
            classes: Arc::new(Matrix::from_slice(device, (rows, 1), &classes)?),
            embeddings: Matrix::from_slice(device, (CLASSES, EMBEDDING_COLS), embeddings)?,
            sums: Matrix::zeros(device, (size, cols))?,
            embedded: Matrix::zeros(device, (size, EMBEDDING_COLS))?,
            joined: Matrix::zeros(device, (size, 2 * cols + EMBEDDING_COLS))?,
        })
    }

    fn loader(&self, options: LoaderOptions) -> cumat::Result<Loader<Fetched>> {
        let (device, classes) = (&self.classes.device(), self.classes.clone());
        match &self.table {
            Table::PageLocked(table) => Loader::new(device, (table.clone(), classes), options),
            Table::Pageable(table) => Loader::new(device, (table.clone(), classes), options),
        }
    }

    /// Queues the work for one batch, and returns at once.
    fn join(&mut self, (fetched, classes): &Fetched) -> Result<View<'_, f32>> {
        let len = fetched.nrows();
        let mut sums = self.sums.rows_mut(..len)?;
        let mut embedded = self.embedded.rows_mut(..len)?;

        self.embeddings.gather_rows_into(classes, &mut embedded)?;
        fetched.prefix_sum_into(Scan::along_rows(), &mut sums)?;
        let parts = [fetched.view(), sums.view(), embedded.view()];
        cumat::concat_cols_into(&parts, &mut self.joined.rows_mut(..len)?)?;
        Ok(self.joined.rows(..len)?)
    }
}

fn main() -> Result<()> {
    run(Cli::parse()).map(drop)
}

/// Returns how many rows it checked.
fn run(cli: Cli) -> Result<usize> {
    let device = &open_device(cli.device)?;
    let rng = &mut Rng::with_seed(cli.seed);
    let table = match &cli.table {
        Some(path) => load(device, path)?,
        None => generate(device, (cli.rows.get(), cli.cols.get()), cli.pageable, rng)?,
    };
    let (rows, cols) = table.shape();
    ensure!(rows > 0 && cols > 0, "the table is empty: {rows} x {cols}");
    let size = cli.batch.get().min(rows);
    let memory = if matches!(table, Table::Pageable(_)) { "pageable" } else { "page-locked" };
    println!("table: {rows} x {cols} float32 in {memory} host memory, in batches of {size}");
    let embeddings: Vec<_> = (0..CLASSES * EMBEDDING_COLS).map(|_| rng.f32()).collect();
    let mut pipeline = Pipeline::new(device, table, &embeddings, size)?;
    let options = LoaderOptions::new(size).seed(cli.seed);

    let checked = check_epoch(&mut pipeline, &embeddings, options.clone())?;
    println!("checked: all {checked} rows came exactly once, and match the host's");

    let (epochs, start) = (cli.epochs.get() as u64, Instant::now());
    // Epoch 0 was the checked one.
    let loader = pipeline.loader(options.epochs(epochs.saturating_add(1)).resume_at(1, 0))?;
    let bar = progress_bar("timing", epochs.saturating_mul(loader.batches_per_epoch() as u64))?;
    for batch in bar.wrap_iter(loader) {
        pipeline.join(batch?.matrices())?;
    }
    device.synchronize()?;
    let rate = rows as f64 * epochs as f64 / start.elapsed().as_secs_f64();
    let bytes = rate * (cols * size_of::<f32>()) as f64;
    println!("throughput: {rate:.0} rows/s, {:.2} GB/s from the table", bytes / 1e9);
    Ok(checked)
}

/// It shows only on a terminal.
fn progress_bar(task: &'static str, batches: u64) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} batches, {eta} left")?;
    Ok(ProgressBar::new(batches).with_style(style).with_message(task))
}

fn generate(device: &Device, shape: Shape, pageable: bool, rng: &mut Rng) -> Result<Table> {
    let seed = rng.u64(..);
    // A generator for each part, so that the table does not depend on the number of threads.
    let fill = |values: &mut [f32]| {
        values.par_chunks_mut(1 << 20).enumerate().for_each(|(number, part)| {
            let mut rng = Rng::with_seed(seed ^ number as u64);
            part.fill_with(|| rng.f32());
        });
    };
    if pageable {
        let values = bytemuck::allocation::try_zeroed_vec(shape.0.saturating_mul(shape.1));
        let mut values = values.ok().context("the table does not fit in memory")?;
        fill(&mut values);
        return Ok(Table::Pageable(PageableTable::new(shape, values)?));
    }
    let mut table = HostMatrix::zeros(device, shape)?;
    fill(table.as_mut_slice()?);
    Ok(Table::PageLocked(Arc::new(table)))
}

fn load(device: &Device, path: &Path) -> Result<Table> {
    fn convert<N: Pod>(array: &Array, to_f32: fn(N) -> f32) -> Vec<f32> {
        array.values().into_iter().map(to_f32).collect()
    }
    if let Some(table) = map_f32(path) {
        return Ok(Table::Pageable(table));
    }
    let (array, path) = (&Array::load(path)?, path.display());
    let values = match (array.element.kind, array.element.bytes) {
        (Float, 2) => convert(array, f16::to_f32),
        (Float, 4) => array.values(),
        (Float, 8) => convert(array, |value: f64| value as f32),
        (Int, 1) => convert::<i8>(array, f32::from),
        (Int, 2) => convert::<i16>(array, f32::from),
        (Int, 4) => convert(array, |value: i32| value as f32),
        (Int, 8) => convert(array, |value: i64| value as f32),
        (Uint | Bool, 1) => convert::<u8>(array, f32::from),
        (Uint, 2) => convert::<u16>(array, f32::from),
        (Uint, 4) => convert(array, |value: u32| value as f32),
        (Uint, 8) => convert(array, |value: u64| value as f32),
        _ => bail!("{path} holds {}; save it as float32", array.element),
    };
    Ok(Table::PageLocked(Arc::new(array.to_host_matrix(device, values)?)))
}

/// Returns how many rows there were.
fn check_epoch(
    pipeline: &mut Pipeline,
    embeddings: &[f32],
    options: LoaderOptions,
) -> Result<usize> {
    let mut seen = vec![false; pipeline.table.shape().0];
    let mut joined = HostMatrix::zeros(pipeline.joined.stream(), pipeline.joined.shape())?;
    let loader = pipeline.loader(options)?;
    let bar = progress_bar("checking", loader.batches_per_epoch() as u64)?;
    for batch in bar.wrap_iter(loader) {
        let batch = batch?;
        joined.rows_mut(..batch.indices().len())?.copy_from(&pipeline.join(batch.matrices())?)?;
        for &row in batch.indices() {
            ensure!(!std::mem::replace(&mut seen[row], true), "row {row} came twice");
        }
        let (table, shape) = (pipeline.table.values()?, pipeline.table.shape());
        let found = joined.as_slice()?.par_chunks(joined.ncols()).zip(batch.indices());
        found.try_for_each(|(found, &row)| check_row(table, shape, embeddings, row, found))?;
    }
    match seen.iter().position(|&seen| !seen) {
        Some(row) => bail!("row {row} never came"),
        None => Ok(seen.len()),
    }
}

/// Compares one row of a batch with plain arithmetic on the host.
fn check_row(
    (values, order): (&[f32], Order),
    (rows, cols): Shape,
    embeddings: &[f32],
    row: usize,
    found: &[f32],
) -> Result<()> {
    let (mut sum, mut magnitude) = (0f64, 0f64);
    for col in 0..cols {
        let value = match order {
            Order::RowMajor => values[row * cols + col],
            Order::ColMajor => values[col * rows + row],
        };
        ensure!(found[col].to_bits() == value.to_bits(), "row {row} is wrong at column {col}");
        sum += f64::from(value);
        magnitude += f64::from(value.abs());
        // Past an infinity, a NaN or an overflow there is no sum to compare with.
        let is_finite = magnitude < f32::MAX.into();
        let is_close = (f64::from(found[cols + col]) - sum).abs() <= 1e-4 * magnitude;
        ensure!(is_close || !is_finite, "the sum of row {row} is wrong at column {col}");
    }
    let embedding = &embeddings[row % CLASSES * EMBEDDING_COLS..][..EMBEDDING_COLS];
    ensure!(&found[2 * cols..] == embedding, "the embedding of row {row} is wrong");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use common::array::Element;

    #[test]
    fn checks_every_row_with_a_short_last_batch() -> Result<()> {
        let arguments = ["minibatch", "--rows=301", "--cols=43", "--batch=64", "--epochs=1"];
        assert_eq!(run(Cli::parse_from(arguments))?, 301);
        assert_eq!(run(Cli::parse_from(arguments.iter().chain(&["--device=emulated"])))?, 301);
        let pageable = arguments.iter().chain(&["--device=emulated", "--pageable"]);
        assert_eq!(run(Cli::parse_from(pageable))?, 301);
        Ok(())
    }

    #[test]
    fn maps_a_table_of_floats() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("table.npy");
        let values = [0.5f32, 1.5, -1.0, 2.0, 3.0, 4.0];
        let table = Matrix::from_slice(&Device::cpu(), (3, 2), &values)?;
        Array::from_matrix(Element { kind: Float, bytes: 4 }, vec![3, 2], &table)?.save(&path)?;
        assert_eq!(map_f32(&path).context("not mapped")?.as_slice(), values);
        assert_eq!(run(Cli::parse_from([Path::new("minibatch"), &path]))?, 3);
        Ok(())
    }

    #[test]
    fn reads_a_table_of_doubles() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("table.npy");
        let table =
            Matrix::from_slice(&Device::cpu(), (3, 2), &[0.5, f64::NAN, -1.0, 2.0, 3.0, 4.0])?;
        Array::from_matrix(Element { kind: Float, bytes: 8 }, vec![3, 2], &table)?.save(&path)?;
        assert_eq!(run(Cli::parse_from([Path::new("minibatch"), &path]))?, 3);
        Ok(())
    }
}
