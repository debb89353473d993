//! Trains an embedding table with pooled gathers and their gradients: on the device, and then in host
//! memory behind a cache, to the same bits. Then serves it from the host in 8 bits.

mod common;

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use clap::Parser;
use cumat::{
    Bags, CachedTable, Device, Gradient, HostMatrix, Indices, Matrix, Packed, Pool, Quantised,
};
use fastrand::Rng;

use common::{DeviceKind, open_device};

/// Fits a table so that the mean of each bag of tokens matches a target, by sparse gradient descent
/// on the squared error. It checks that the loss falls, and that a second run, with the table in host
/// memory, gives the same bits. It then packs the table into 8 bits in host memory, and checks the
/// predictions from that.
#[derive(Parser)]
struct Cli {
    /// Rows in the table.
    #[arg(long, default_value = "50000")]
    tokens: NonZeroUsize,
    /// Columns in the table.
    #[arg(long, default_value = "64")]
    width: NonZeroUsize,
    /// Bags in the training set. Each has 1 to 16 tokens, of which a few are very common.
    #[arg(long, default_value = "8192")]
    bags: NonZeroUsize,
    /// Passes over the training set.
    #[arg(long, default_value = "30")]
    steps: NonZeroUsize,
    /// The default is the GPU if the machine has one, and otherwise the CPU.
    #[arg(long)]
    device: Option<DeviceKind>,
}

struct TrainingSet {
    tokens: Indices,
    bags: Bags,
    targets: Matrix<f32>,
    /// For each token in a bag, one over how often it occurs. Common tokens then take steps no larger
    /// than rare ones, which keeps the descent stable.
    step_sizes: Matrix<f32>,
}

impl TrainingSet {
    fn generate(device: &Device, cli: &Cli) -> Result<Self> {
        let (rng, rows, width) = (&mut Rng::with_seed(0), cli.tokens.get(), cli.width.get());
        // Allocated first, so that a size which cannot fit is an error at once.
        let mut truth = Matrix::zeros(device, (rows, width))?;
        let mut targets = Matrix::zeros(device, (cli.bags.get(), width))?;

        let mut offsets = vec![0];
        (0..cli.bags.get()).for_each(|bag| offsets.push(offsets[bag] + rng.usize(1..=16)));
        let zipf = |_| ((rows as f64 + 1.0).powf(rng.f64()) as usize).min(rows) - 1;
        let tokens = Vec::from_iter((0..offsets[offsets.len() - 1]).map(zipf));
        let mut counts = vec![0; rows];
        tokens.iter().for_each(|&token| counts[token] += 1);
        let step_sizes = Vec::from_iter(tokens.iter().map(|&token| 1.0 / counts[token] as f32));

        let (tokens, bags) =
            (Indices::from_slice(device, &tokens)?, Bags::from_slice(device, &offsets)?);
        truth.copy_from_slice(&Vec::from_iter((0..rows * width).map(|_| rng.f32() - 0.5)))?;
        truth.gather_rows_pooled_into(&tokens, &bags, Pool::mean(), &mut targets)?;
        let step_sizes = Matrix::from_slice(device, (1, step_sizes.len()), &step_sizes)?;
        Ok(Self { tokens, bags, targets, step_sizes })
    }
}

/// Takes each step, and returns the loss before it. A step leaves its errors in a matrix.
fn train(
    cli: &Cli,
    set: &TrainingSet,
    mut step: impl FnMut(&mut Matrix<f32>) -> Result<()>,
) -> Result<Vec<f64>> {
    let mut errors = Matrix::zeros(set.targets.stream(), set.targets.shape())?;
    let loss = |_| {
        step(&mut errors)?;
        // Only this report waits. The steps could all be queued ahead.
        let squares = errors.to_vec()?.into_iter().map(|error| f64::from(error).powi(2));
        Ok(squares.sum::<f64>() / errors.len() as f64)
    };
    (0..cli.steps.get()).map(loss).collect()
}

/// Packs the table into host memory, and pools from there. Returns the largest change in a prediction.
fn serve(table: &Matrix<f32>, TrainingSet { tokens, bags, .. }: &TrainingSet) -> Result<f32> {
    let (rows, width) = table.shape();
    let bytes = HostMatrix::zeros(table.stream(), (rows, Packed::Bits8.row_bytes(width)?))?;
    let mut served = Quantised::new(CachedTable::new(bytes), Packed::Bits8)?;
    table.quantise_into(&mut served)?;
    served.codes_mut().set_hot_rows(&Vec::from_iter(0..rows / 10))?;

    let predictions = served.gather_rows_pooled::<f32>(tokens, bags, Pool::mean())?.to_vec()?;
    let exact = table.gather_rows_pooled(tokens, bags, Pool::mean())?.to_vec()?;
    let changes = predictions.iter().zip(&exact).map(|(found, exact)| (found - exact).abs());
    Ok(changes.max_by(f32::total_cmp).unwrap_or(0.0))
}

fn main() -> Result<()> {
    run(Cli::parse()).map(drop)
}

/// Returns the last loss over the first.
fn run(cli: Cli) -> Result<f64> {
    let device = &open_device(cli.device)?;
    let set = TrainingSet::generate(device, &cli)?;
    let TrainingSet { tokens, bags, targets, step_sizes } = &set;
    let shape = (cli.tokens.get(), cli.width.get());
    let every_bag = &Indices::from_slice(device, &Vec::from_iter(0..bags.len()))?;
    // Each token gets its bag's error, times its step size.
    let spread = Pool::sum().weighted(step_sizes);

    let mut table = Matrix::zeros(device, shape)?;
    let losses = train(&cli, &set, |errors| {
        table.gather_rows_pooled_into(tokens, bags, Pool::mean(), errors)?;
        errors.scatter_add_rows(every_bag, targets, -1.0)?;
        Ok(table.add_gradient(tokens, Gradient::of_pooled(&*errors, bags, spread), -1.0)?)
    })?;

    let mut cached = CachedTable::new(HostMatrix::zeros(device, shape)?);
    // The first tokens are the common ones.
    cached.set_hot_rows(&Vec::from_iter(0..shape.0 / 10))?;
    train(&cli, &set, |errors| {
        cached.gather_rows_pooled_into(tokens, bags, Pool::mean(), errors)?;
        errors.scatter_add_rows(every_bag, targets, -1.0)?;
        Ok(cached.add_gradient(tokens, Gradient::of_pooled(&*errors, bags, spread), -1.0)?)
    })?;

    let change = serve(&table, &set)?;
    let (table, again): (Vec<f32>, _) = (table.to_vec()?, cached.table().to_vec()?);
    let (first, last) = (losses[0], losses[losses.len() - 1]);
    println!("loss: {first:.6} at the first step, {last:.6} at the last");
    // Once it has converged, rounding is all that moves it.
    let falls = |pair: &[f64]| pair[1] < pair[0] || pair[1] < 1e-12;
    ensure!(losses.windows(2).all(falls), "the loss did not fall at every step");
    let bits = bytemuck::cast_slice::<f32, u32>;
    ensure!(bits(&table) == bits(&again), "two runs differ");
    println!("checked: the loss fell at every step, and two runs gave the same bits");
    // A row's range is at most twice the largest magnitude, and is cut into 255 steps.
    let half_step = table.iter().fold(0.0, |most, it| it.abs().max(most)) / 255.0;
    ensure!(change <= 1.01 * half_step, "8 bits changed a prediction by {change}");
    println!("checked: from 8 bits in host memory, no prediction changes by more than {change:.6}");
    Ok(last / first)
}

#[test]
fn the_loss_falls() -> Result<()> {
    let arguments = ["embedding", "--tokens=200", "--width=4", "--bags=60", "--steps=8"];
    assert!(run(Cli::parse_from(arguments))? < 0.3);
    assert!(run(Cli::parse_from(arguments.iter().chain(&["--device=emulated"])))? < 0.3);
    Ok(())
}
