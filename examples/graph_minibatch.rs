//! Two layers of a graph network, a mean and an attention, over features on the host, with no wait inside a step.

mod common;

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use clap::Parser;
use cumat::{Bags, Device, HostMatrix, Lenient, Matrix, Pool, View, ViewMut};
use fastrand::Rng;

use common::{DeviceKind, open_device};

/// Takes minibatches of a random graph: the neighbours of some seed nodes, the features of each distinct
/// one, and for each seed their mean and their attention-weighted sum. It checks both against plain loops.
#[derive(Parser)]
struct Cli {
    /// Nodes in the graph. A few are the neighbours of very many.
    #[arg(long, default_value = "200000")]
    nodes: NonZeroUsize,
    /// The most neighbours of a node. Some have none.
    #[arg(long, default_value = "20")]
    degree: u16,
    /// Features of a node.
    #[arg(long, default_value = "100")]
    width: NonZeroUsize,
    /// Seed nodes in a step.
    #[arg(long, default_value = "4096")]
    seeds: NonZeroUsize,
    /// Steps, each with seeds of its own.
    #[arg(long, default_value = "8")]
    steps: NonZeroUsize,
    /// The default is the GPU if the machine has one, and otherwise the CPU.
    #[arg(long)]
    device: Option<DeviceKind>,
}

/// The edges are on the device, in CSR form. The features, which are far larger, stay on the host.
struct Graph {
    edges: Matrix<i64>,
    nodes: Bags,
    features: HostMatrix<f32>,
}

/// All that a step writes on its way, with room for the most neighbours that its seeds can have.
struct Minibatch {
    neighbours: Matrix<i64>,
    /// Each seed's range of `neighbours`.
    bags: Bags,
    distinct: Matrix<i64>,
    count: Matrix<i64>,
    inverse: Matrix<i64>,
    fetched: Matrix<f32>,
    attention: Attention,
}

/// A layer that scores each neighbour by the product of its features with a learnt vector.
struct Attention {
    vector: Matrix<f32>,
    /// Each feature's number, and one bag of them all.
    features: (Matrix<i64>, Bags),
    node_scores: Matrix<f32>,
    edge_scores: Matrix<f32>,
    weights: Matrix<f32>,
}

impl Attention {
    fn new(device: &Device, room: usize, vector: &[f32]) -> Result<Self> {
        let (width, column) = (vector.len(), || Matrix::zeros(device, (room, 1)));
        Ok(Self {
            vector: Matrix::from_slice(device, (1, width), vector)?,
            features: (Matrix::arange(device, 0..width as i64)?, Bags::uniform(device, 1, width)?),
            node_scores: column()?,
            edge_scores: column()?,
            weights: column()?,
        })
    }

    /// Each bag has the edges of one seed, and each edge names one of the `nodes`.
    fn apply(
        &mut self,
        nodes: &Matrix<f32>,
        (edges, bags): (&Matrix<i64>, &Bags),
        dst: &mut ViewMut<f32>,
    ) -> Result<()> {
        let Self { vector, features: (features, all), node_scores, edge_scores, weights } = self;
        // A matrix times a vector is a weighted sum of its columns.
        nodes.t().gather_rows_pooled_into(
            &*features,
            all,
            Pool::sum().weighted(&*vector),
            &mut node_scores.t_mut(),
        )?;
        node_scores.gather_rows_into(edges, edge_scores)?;
        edge_scores.softmax_into(bags, weights)?;
        Ok(nodes.gather_rows_pooled_into(edges, bags, Pool::sum().weighted(&*weights), dst)?)
    }
}

impl Minibatch {
    fn new(device: &Device, seeds: usize, room: usize, vector: &[f32]) -> Result<Self> {
        Ok(Self {
            neighbours: Matrix::zeros(device, (room, 1))?,
            bags: Bags::uniform(device, seeds, 0)?,
            distinct: Matrix::zeros(device, (room, 1))?,
            count: Matrix::zeros(device, (1, 1))?,
            inverse: Matrix::zeros(device, (room, 1))?,
            fetched: Matrix::zeros(device, (room, vector.len()))?,
            attention: Attention::new(device, room, vector)?,
        })
    }

    /// Room that is left over holds -1, for which nothing crosses PCIe.
    fn step(
        &mut self,
        graph: &Graph,
        seeds: View<usize>,
        [mut means, mut attended]: [ViewMut<f32>; 2],
    ) -> Result<()> {
        let Self { neighbours, bags, distinct, count, inverse, fetched, attention } = self;
        graph.edges.gather_bags_into(&graph.nodes, &seeds, -1, neighbours, bags)?;
        neighbours.unique_into(distinct, count, Some(inverse.view_mut()), None)?;
        graph.features.gather_rows_into(&Lenient::new(&*distinct)?, fetched)?;
        fetched.gather_rows_pooled_into(&*inverse, bags, Pool::mean(), &mut means)?;
        attention.apply(fetched, (inverse, bags), &mut attended)
    }
}

/// The offsets and the neighbours of each node in turn.
fn random_edges(rng: &mut Rng, nodes: usize, degree: u16) -> (Vec<usize>, Vec<i64>) {
    let (mut offsets, mut edges) = (vec![0], Vec::new());
    for _ in 0..nodes {
        let len = rng.u16(..=degree);
        let zipf = |_| ((nodes as f64 + 1.0).powf(rng.f64()) as i64).min(nodes as i64) - 1;
        edges.extend((0..len).map(zipf));
        offsets.push(edges.len());
    }
    (offsets, edges)
}

/// The attention layer for one seed, by plain loops.
fn attend(neighbours: &[&[f32]], vector: &[f32]) -> Vec<f64> {
    let score = |row: &&[f32]| row.iter().zip(vector).map(|(x, y)| f64::from(x * y)).sum::<f64>();
    let max = neighbours.iter().map(score).fold(f64::MIN, f64::max);
    let weights = Vec::from_iter(neighbours.iter().map(|row| (score(row) - max).exp()));
    let total = weights.iter().sum::<f64>();
    let column = |col: usize| {
        neighbours.iter().zip(&weights).map(|(row, it)| f64::from(row[col]) * it / total).sum()
    };
    Vec::from_iter((0..vector.len()).map(column))
}

fn main() -> Result<()> {
    run(Cli::parse()).map(drop)
}

/// Returns the number of seeds that were checked.
fn run(cli: Cli) -> Result<usize> {
    let [nodes, width, batch, steps] =
        [cli.nodes, cli.width, cli.seeds, cli.steps].map(NonZeroUsize::get);
    let (device, rng) = (&open_device(cli.device)?, &mut Rng::with_seed(0));
    // Allocated first, so that a size which cannot fit is an error at once.
    let mut features = HostMatrix::zeros(device, (nodes, width))?;
    let mut means = Matrix::zeros(device, (steps.saturating_mul(batch), width))?;
    let mut attended = Matrix::zeros(device, means.shape())?;
    // With these, as with the features below, sums are exact in any order.
    let vector = Vec::from_iter((0..width).map(|_| f32::from(rng.i8(-8..8)) / 1024.0));
    let room = batch.saturating_mul(cli.degree.into());
    let mut minibatch = Minibatch::new(device, batch, room, &vector)?;

    features.as_mut_slice()?.fill_with(|| rng.i8(..).into());
    let (offsets, edges) = random_edges(rng, nodes, cli.degree);
    let graph = Graph {
        edges: Matrix::from_slice(device, (edges.len(), 1), &edges)?,
        nodes: Bags::from_slice(device, &offsets)?,
        features,
    };
    let picks = Vec::from_iter((0..means.nrows()).map(|_| rng.usize(..nodes)));
    let seeds = Matrix::from_slice(device, (picks.len(), 1), &picks)?;
    for rows in (0..steps).map(|step| step * batch..(step + 1) * batch) {
        let results = [means.rows_mut(rows.clone())?, attended.rows_mut(rows.clone())?];
        minibatch.step(&graph, seeds.rows(rows)?, results)?;
    }

    let (means, attended) = (means.to_vec()?, attended.to_vec()?);
    let (features, mut checked) = (Vec::from_iter(graph.features.as_slice()?.chunks(width)), 0);
    for ((means, attended), &seed) in means.chunks(width).zip(attended.chunks(width)).zip(&picks) {
        let neighbours = edges[offsets[seed]..offsets[seed + 1]].iter();
        let rows = Vec::from_iter(neighbours.map(|&node| features[node as usize]));
        let mean =
            |col: usize| rows.iter().map(|row| row[col]).sum::<f32>() / rows.len().max(1) as f32;
        ensure!(means == Vec::from_iter((0..width).map(mean)), "the mean of node {seed} is wrong");
        let is_near = |(&found, expected)| f64::abs(f64::from(found) - expected) < 1e-3;
        ensure!(
            attended.iter().zip(attend(&rows, &vector)).all(is_near),
            "the attention of node {seed} is wrong"
        );
        checked += 1;
    }
    let listed = minibatch.bags.offsets().to_vec()?[batch];
    let fetched = minibatch.distinct.to_vec()?.iter().filter(|&&node| node >= 0).count();
    println!("the last step fetched {fetched} rows for its {listed} neighbours");
    println!("checked: both layers agree with plain loops, for all {checked} seeds");
    Ok(checked)
}

#[test]
fn both_layers_are_right() -> Result<()> {
    let arguments = ["graph_minibatch", "--nodes=100", "--width=5", "--seeds=15", "--steps=2"];
    for more in [&[][..], &["--device=emulated"], &["--device=emulated", "--degree=0"]] {
        assert_eq!(run(Cli::parse_from(arguments.iter().chain(more)))?, 30);
    }
    Ok(())
}
