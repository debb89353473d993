//! DeepSeek-V3's grouped routing, from five functions of a user's own and two of cumat's operations.

mod common;

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use clap::Parser;
use cumat::{Axis, Device, Direction::Descending, InPlace, Matrix};
use cumat_example_kernels::routing::*;
use fastrand::Rng;

use common::{DeviceKind, open_device};

const EXPERTS: usize = 256;
const GROUPS: usize = 8;
const GROUP_SIZE: usize = EXPERTS / GROUPS;
const CHOSEN_GROUPS: usize = 4;
const CHOICES: usize = 8;
const SCALE: f32 = 2.5;

/// Picks 8 of 256 experts for each token, from the 4 best of their 8 groups, and weighs them. It checks every
/// token against plain loops.
#[derive(Parser)]
struct Cli {
    /// Tokens to route.
    #[arg(long, default_value = "4096")]
    tokens: NonZeroUsize,
    /// The default is the GPU if the machine has one, and otherwise the CPU.
    #[arg(long)]
    device: Option<DeviceKind>,
}

/// All that a step writes. With it, a step allocates nothing and never waits, so a graph can capture it.
struct Router {
    scores: Matrix<f32>,
    group_scores: Matrix<f32>,
    best_groups: (Matrix<f32>, Matrix<i32>),
    groups: Matrix<u32>,
    experts: Matrix<i32>,
    weights: Matrix<f32>,
}

impl Router {
    fn new(device: &Device, tokens: usize) -> Result<Self> {
        let best = (tokens, CHOSEN_GROUPS);
        Ok(Self {
            scores: Matrix::zeros(device, (tokens, EXPERTS))?,
            group_scores: Matrix::zeros(device, (tokens * GROUPS, 1))?,
            best_groups: (Matrix::zeros(device, best)?, Matrix::zeros(device, best)?),
            groups: Matrix::zeros(device, (tokens, 1))?,
            experts: Matrix::zeros(device, (tokens, CHOICES))?,
            weights: Matrix::zeros(device, (tokens, CHOICES))?,
        })
    }

    fn route(&mut self, logits: &Matrix<f32>, bias: &Matrix<f32>) -> Result<()> {
        let Self {
            scores,
            group_scores,
            best_groups: (best_scores, best),
            groups,
            experts,
            weights,
        } = self;
        let tokens = logits.nrows();
        scores.map_from(&biased_score, (logits, bias))?;
        group_scores.reduce_from(
            Axis::Rows,
            &group_score,
            &scores.reshape((tokens * GROUPS, GROUP_SIZE))?,
        )?;
        group_scores.reshape((tokens, GROUPS))?.top_k_into(Descending, best_scores, best)?;
        groups.reduce_from(Axis::Rows, &group_bits, &*best)?;
        scores.map_from(&within_groups, (InPlace, &*groups, GROUP_SIZE as u32))?;
        scores.top_k_into(Descending, weights, experts)?;
        logits.take_along_rows_into(experts, weights)?;
        Ok(weights.reduce_then_map_from(Axis::Rows, &weight, (InPlace, SCALE))?)
    }
}

/// The `count` candidates with the highest scores, best first.
fn best(mut candidates: Vec<usize>, count: usize, score: impl Fn(usize) -> f32) -> Vec<usize> {
    candidates.sort_by(|&a, &b| score(b).total_cmp(&score(a)));
    candidates[..count].to_vec()
}

/// One token's experts and their weights.
fn route_on_host(logits: &[f32], bias: &[f32]) -> Vec<(i32, f32)> {
    let sigmoid = |expert: usize| 1.0 / (1.0 + (-logits[expert]).exp());
    let score = |expert: usize| sigmoid(expert) + bias[expert];
    let members = |group: usize| group * GROUP_SIZE..(group + 1) * GROUP_SIZE;
    let top_two = |group| best(members(group).collect(), 2, score).into_iter().map(score).sum();
    let groups = best((0..GROUPS).collect(), CHOSEN_GROUPS, top_two);
    let allowed = (0..EXPERTS).filter(|expert| groups.contains(&(expert / GROUP_SIZE)));
    let experts = best(allowed.collect(), CHOICES, score);
    let sum: f32 = experts.iter().map(|&it| sigmoid(it)).sum();
    experts.into_iter().map(|it| (it as i32, SCALE * sigmoid(it) / sum)).collect()
}

fn run(cli: Cli) -> Result<()> {
    let (device, tokens, mut rng) = (open_device(cli.device)?, cli.tokens.get(), Rng::with_seed(1));
    // Few distinct values, so that two scores are equal or far apart, however `exp` rounds.
    let mut levels =
        |len, step: f32| Vec::from_iter((0..len).map(|_| f32::from(rng.i8(-8..=8)) * step));
    let (logits, bias) = (levels(tokens * EXPERTS, 0.37), levels(EXPERTS, 0.011));
    let mut router = Router::new(&device, tokens)?;
    let on_device =
        |values: &[f32]| Matrix::from_slice(&device, (values.len() / EXPERTS, EXPERTS), values);
    router.route(&on_device(&logits)?, &on_device(&bias)?)?;

    let found = Vec::from_iter(router.experts.to_vec()?.into_iter().zip(router.weights.to_vec()?));
    let expected = logits.chunks(EXPERTS).flat_map(|logits| route_on_host(logits, &bias));
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        let is_right = found.0 == expected.0 && (found.1 - expected.1).abs() < 1e-5;
        ensure!(is_right, "token {} has {found:?}, and should have {expected:?}", at / CHOICES);
    }
    println!(
        "routed {tokens} tokens; the first has the experts and weights {:.3?}",
        &found[..CHOICES]
    );
    Ok(())
}

fn main() -> Result<()> {
    run(Cli::parse())
}

#[test]
fn the_routes_are_those_of_plain_loops() -> Result<()> {
    run(Cli::parse_from(["routing", "--tokens=300"]))?;
    run(Cli::parse_from(["routing", "--tokens=5", "--device=emulated"]))
}
