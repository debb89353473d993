//! Samples the next token of each sequence in a batch, from rows of masked probabilities.

mod common;

use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use cumat::{Matrix, Pod, View, ViewMut};
use fastrand::Rng;

use common::{DeviceKind, open_device};

/// An `f32` has too few steps to reach every token of a larger vocabulary.
const MAX_F32_VOCABULARY: usize = 1 << 24;

/// At each step, draws one token for each sequence, by weights of which about half are masked to
/// zero. At the end it checks every draw against sums on the host.
#[derive(Parser)]
struct Cli {
    /// Sequences in the batch.
    #[arg(long, default_value = "64")]
    batch: NonZeroUsize,
    /// Tokens in the vocabulary. Above 2^24, the random numbers and the sums are f64.
    #[arg(long, default_value = "128256")]
    vocabulary: NonZeroUsize,
    /// Steps to time.
    #[arg(long, default_value = "100")]
    steps: NonZeroUsize,
    /// The default is the GPU if the machine has one, and otherwise the CPU.
    #[arg(long)]
    device: Option<DeviceKind>,
}

/// Like a softmax that was never normalised: a few tokens hold most of the weight.
fn random_weight(rng: &mut Rng) -> f32 {
    if rng.bool() { 0.0 } else { 1.0 / (rng.f32() + 1e-6) }
}

fn main() -> Result<()> {
    run(Cli::parse()).map(drop)
}

/// Returns how many draws it checked.
fn run(cli: Cli) -> Result<usize> {
    if cli.vocabulary.get() <= MAX_F32_VOCABULARY {
        decode(&cli, Rng::f32, |weights, uniforms, tokens| weights.sample_into(uniforms, tokens))
    } else {
        decode(&cli, Rng::f64, |weights, uniforms, tokens| {
            weights.sample_f64_into(uniforms, tokens)
        })
    }
}

fn decode<U: Pod + Into<f64>>(
    cli: &Cli,
    uniform: fn(&mut Rng) -> U,
    sample: impl Fn(&Matrix<f32>, &View<U>, &mut ViewMut<i64>) -> cumat::Result<()>,
) -> Result<usize> {
    let device = &open_device(cli.device)?;
    let (batch, vocabulary, steps) = (cli.batch.get(), cli.vocabulary.get(), cli.steps.get());
    let mut weights = Matrix::zeros(device, (batch, vocabulary))?;
    let mut uniforms = Matrix::zeros(device, (batch, steps))?;
    let mut tokens = Matrix::zeros(device, (batch, steps))?;
    let rng = &mut Rng::with_seed(0);
    let host_weights = Vec::from_iter((0..weights.len()).map(|_| random_weight(rng)));
    let host_uniforms = Vec::from_iter((0..uniforms.len()).map(|_| uniform(rng)));
    weights.copy_from_slice(&host_weights)?;
    uniforms.copy_from_slice(&host_uniforms)?;

    let mut step = |step| sample(&weights, &uniforms.col(step)?, &mut tokens.col_mut(step)?);
    // The first call loads the kernels.
    step(0)?;
    device.synchronize()?;
    let start = Instant::now();
    (0..steps).try_for_each(step)?;
    device.synchronize()?;
    let micros = start.elapsed().as_secs_f64() * 1e6 / steps as f64;

    let tokens = tokens.to_vec()?;
    let draws = host_uniforms.chunks(steps).zip(tokens.chunks(steps));
    for (weights, (uniforms, tokens)) in host_weights.chunks(vocabulary).zip(draws) {
        check_sequence(weights, uniforms, tokens)?;
    }
    println!("checked: all {} draws match the host\ntime: {micros:.1} us a step", tokens.len());
    Ok(tokens.len())
}

fn check_sequence(
    weights: &[f32],
    uniforms: &[impl Pod + Into<f64>],
    tokens: &[i64],
) -> Result<()> {
    let mut edges = vec![0.0];
    weights.iter().for_each(|&weight| edges.push(edges[edges.len() - 1] + f64::from(weight)));
    let total = edges[weights.len()];
    // The bound on the error of an f32 prefix sum, once for the edge and once for the total.
    let slack = 2e-4 * total;
    for (&uniform, &token) in uniforms.iter().zip(tokens) {
        let uniform: f64 = uniform.into();
        let share = uniform * total;
        let is_right = match usize::try_from(token) {
            Ok(token) => {
                weights.get(token).is_some_and(|&weight| weight > 0.0)
                    && (edges[token] - slack..edges[token + 1] + slack).contains(&share)
            }
            Err(_) => total == 0.0,
        };
        ensure!(is_right, "{uniform} should not draw token {token}");
    }
    Ok(())
}

#[test]
fn checks_every_draw() -> Result<()> {
    let arguments = ["sampling", "--batch=3", "--vocabulary=9000", "--steps=4"];
    assert_eq!(run(Cli::parse_from(arguments))?, 12);
    assert_eq!(run(Cli::parse_from(arguments.iter().chain(&["--device=emulated"])))?, 12);
    Ok(())
}
