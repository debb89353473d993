//! Averages the features of each node's neighbours, from a table on the host, with no wait inside a step.

mod common;

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use clap::Parser;
use cumat::{Bags, Device, HostMatrix, Lenient, Matrix, Pool, View, ViewMut};
use fastrand::Rng;

use common::{DeviceKind, open_device};

/// Takes minibatches of a random graph: the neighbours of some seed nodes, the features of each distinct
/// one, and their mean for each seed. It checks every mean against plain loops.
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
}

impl Minibatch {
    fn new(device: &Device, seeds: usize, room: usize, width: usize) -> Result<Self> {
        Ok(Self {
            neighbours: Matrix::zeros(device, (room, 1))?,
            bags: Bags::uniform(device, seeds, 0)?,
            distinct: Matrix::zeros(device, (room, 1))?,
            count: Matrix::zeros(device, (1, 1))?,
            inverse: Matrix::zeros(device, (room, 1))?,
            fetched: Matrix::zeros(device, (room, width))?,
        })
    }

    /// Room that is left over holds -1, for which nothing crosses PCIe.
    fn step(&mut self, graph: &Graph, seeds: View<usize>, mut means: ViewMut<f32>) -> Result<()> {
        let Self { neighbours, bags, distinct, count, inverse, fetched } = self;
        graph.edges.gather_bags_into(&graph.nodes, &seeds, -1, neighbours, bags)?;
        neighbours.unique_into(distinct, count, Some(inverse.view_mut()), None)?;
        graph.features.gather_rows_into(&Lenient::new(&*distinct)?, fetched)?;
        Ok(fetched.gather_rows_pooled_into(&*inverse, bags, Pool::mean(), &mut means)?)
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
    let room = batch.saturating_mul(cli.degree.into());
    let mut minibatch = Minibatch::new(device, batch, room, width)?;

    // Small whole numbers, whose sums are exact in any order.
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
        minibatch.step(&graph, seeds.rows(rows.clone())?, means.rows_mut(rows)?)?;
    }

    let (means, features, mut checked) = (means.to_vec()?, graph.features.as_slice()?, 0);
    for (found, &seed) in means.chunks(width).zip(&picks) {
        let neighbours = &edges[offsets[seed]..offsets[seed + 1]];
        let mean = |col: usize| {
            let terms = neighbours.iter().map(|&node| features[node as usize * width + col]);
            terms.sum::<f32>() / neighbours.len().max(1) as f32
        };
        ensure!(found == Vec::from_iter((0..width).map(mean)), "the mean of node {seed} is wrong");
        checked += 1;
    }
    let listed = minibatch.bags.offsets().to_vec()?[batch];
    let fetched = minibatch.distinct.to_vec()?.iter().filter(|&&node| node >= 0).count();
    println!("the last step fetched {fetched} rows for its {listed} neighbours");
    println!("checked: the means of all {checked} seeds equal those of plain loops");
    Ok(checked)
}

#[test]
fn every_mean_is_right() -> Result<()> {
    let arguments = ["graph_minibatch", "--nodes=100", "--width=5", "--seeds=15", "--steps=2"];
    for more in [&[][..], &["--device=emulated"], &["--device=emulated", "--degree=0"]] {
        assert_eq!(run(Cli::parse_from(arguments.iter().chain(more)))?, 30);
    }
    Ok(())
}
