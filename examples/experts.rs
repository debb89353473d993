//! Routes tokens through a mixture of experts, with no wait inside a step.

mod common;

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use clap::Parser;
use cumat::{Bags, Device, Direction, Matrix, Shape, View, ViewMut};
use fastrand::Rng;

use common::{DeviceKind, open_device};

/// Picks each token's experts by its scores, dispatches it to them, and combines their results. Each
/// expert adds a row of its own, in place of a network. It checks every token against plain loops.
#[derive(Parser)]
struct Cli {
    /// Tokens in a step.
    #[arg(long, default_value = "1024")]
    tokens: NonZeroUsize,
    /// Columns in a token.
    #[arg(long, default_value = "1024")]
    width: NonZeroUsize,
    /// Experts in the layer.
    #[arg(long, default_value = "64")]
    experts: NonZeroUsize,
    /// Experts that each token goes to.
    #[arg(long, default_value = "4")]
    choices: NonZeroUsize,
    /// Steps, each with tokens of its own.
    #[arg(long, default_value = "8")]
    steps: NonZeroUsize,
    /// The default is the GPU if the machine has one, and otherwise the CPU.
    #[arg(long)]
    device: Option<DeviceKind>,
}

/// The experts, and all that a step writes on its way.
struct Layer {
    biases: Matrix<f32>,
    weights: Matrix<f32>,
    choices: Matrix<i32>,
    order: Matrix<i32>,
    inverse: Matrix<i32>,
    /// Each expert's range of `rows`.
    shares: Bags,
    rows: Matrix<f32>,
    every_row: Matrix<i32>,
    owners: Matrix<i32>,
    added: Matrix<f32>,
}

impl Layer {
    fn new(biases: Matrix<f32>, routes: Shape) -> Result<Self> {
        let (device, (experts, width)) = (&biases.device(), biases.shape());
        let weights = Matrix::zeros(device, routes)?;
        let places = weights.len();
        Ok(Self {
            biases,
            weights,
            choices: Matrix::zeros(device, routes)?,
            order: Matrix::zeros(device, (1, places))?,
            inverse: Matrix::zeros(device, routes)?,
            shares: Bags::uniform(device, experts, 0)?,
            rows: Matrix::zeros(device, (places, width))?,
            every_row: Matrix::arange(device, 0..places.try_into()?)?,
            owners: Matrix::zeros(device, (1, places))?,
            added: Matrix::zeros(device, (places, width))?,
        })
    }

    fn step(
        &mut self,
        tokens: View<f32>,
        scores: View<f32>,
        mut results: ViewMut<f32>,
    ) -> Result<()> {
        let Self { weights, choices, rows, order, inverse, shares, .. } = self;
        scores.top_k_into(Direction::Descending, weights, choices)?;
        tokens.dispatch_rows_into(choices, rows, order, inverse, shares)?;
        self.run_experts()?;
        Ok(self.rows.combine_rows_into(&self.inverse, &self.weights, &mut results)?)
    }

    /// A model lends `rows` and the offsets of `shares` to a grouped matrix product here.
    fn run_experts(&mut self) -> cumat::Result<()> {
        self.shares.bag_ids_into(&mut self.owners)?;
        self.biases.gather_rows_into(&self.owners, &mut self.added)?;
        self.rows.scatter_add_rows(&self.every_row, &self.added, 1.0)
    }
}

/// A matrix and its values, which are in `[0, 1)`.
fn random(device: &Device, rng: &mut Rng, shape: Shape) -> Result<(Matrix<f32>, Vec<f32>)> {
    // Allocated first, so that a size which cannot fit is an error at once.
    let mut matrix = Matrix::zeros(device, shape)?;
    let values = Vec::from_iter((0..matrix.len()).map(|_| rng.f32()));
    matrix.copy_from_slice(&values)?;
    Ok((matrix, values))
}

fn in_plain_loops(token: &[f32], scores: &[f32], biases: &[f32], choices: usize) -> Vec<f32> {
    let (mut best, mut result) = (Vec::from_iter(0..scores.len()), vec![0.0; token.len()]);
    best.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    for &expert in &best[..choices] {
        for (col, sum) in result.iter_mut().enumerate() {
            *sum += scores[expert] * (token[col] + biases[expert * token.len() + col]);
        }
    }
    result
}

fn main() -> Result<()> {
    run(Cli::parse()).map(drop)
}

/// Returns the number of tokens that were checked.
fn run(cli: Cli) -> Result<usize> {
    let [batch, width, experts, choices, steps] =
        [cli.tokens, cli.width, cli.experts, cli.choices, cli.steps].map(NonZeroUsize::get);
    ensure!(choices <= experts, "--choices is {choices}, but there are only {experts} experts");
    let (device, rng) = (&open_device(cli.device)?, &mut Rng::with_seed(0));
    let len = steps.saturating_mul(batch);
    let (tokens, token_values) = random(device, rng, (len, width))?;
    let (scores, score_values) = random(device, rng, (len, experts))?;
    let (biases, bias_values) = random(device, rng, (experts, width))?;

    let mut layer = Layer::new(biases, (batch, choices))?;
    let mut results = Matrix::zeros(device, (len, width))?;
    for rows in (0..steps).map(|step| step * batch..(step + 1) * batch) {
        layer.step(
            tokens.rows(rows.clone())?,
            scores.rows(rows.clone())?,
            results.rows_mut(rows)?,
        )?;
    }

    let (results, mut checked) = (results.to_vec()?, 0);
    let inputs = token_values.chunks(width).zip(score_values.chunks(experts));
    for (found, (token, scores)) in results.chunks(width).zip(inputs) {
        let expected = in_plain_loops(token, scores, &bias_values, choices);
        ensure!(found == expected, "token {checked} is wrong");
        checked += 1;
    }
    let offsets = layer.shares.offsets().to_vec()?;
    let busiest = offsets.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0);
    println!("the busiest expert of the last step had {busiest} of its {batch} tokens");
    println!("checked: all {checked} tokens equal those of plain loops");
    Ok(checked)
}

#[test]
fn every_token_is_right() -> Result<()> {
    let arguments =
        ["experts", "--tokens=20", "--width=8", "--experts=9", "--choices=3", "--steps=2"];
    assert_eq!(run(Cli::parse_from(arguments))?, 40);
    assert_eq!(run(Cli::parse_from(arguments.iter().chain(&["--device=emulated"])))?, 40);
    assert!(run(Cli::parse_from(["experts", "--experts=2", "--choices=3"])).is_err());
    Ok(())
}
