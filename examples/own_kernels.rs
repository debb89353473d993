//! Launches two kernels that are written in Rust, in `kernels/`, among cumat's own operations.

mod common;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use clap::Parser;
use cumat::{Bags, Device, Function, Gradient, Grid, Lenient, Matrix, Pool};
use cumat_example_kernels::{adagrad, sample_neighbours};
use fastrand::Rng;

use common::{DeviceKind, open_device};

const LEARNING_RATE: f32 = 0.1;

/// Trains node embeddings with no wait inside a step: it samples the neighbours of some seeds, pools their
/// rows, and shrinks those sums by row-wise Adagrad. It checks the samples and the table against plain loops.
#[derive(Parser)]
struct Cli {
    /// Nodes in the graph. Each has up to three times the fanout in neighbours.
    #[arg(long, default_value = "2000")]
    nodes: NonZeroUsize,
    /// Neighbours to sample for each seed.
    #[arg(long, default_value = "10", value_parser = clap::value_parser!(u8).range(1..=32))]
    fanout: u8,
    /// Columns in the table.
    #[arg(long, default_value = "64")]
    width: NonZeroUsize,
    /// Seed nodes in a step.
    #[arg(long, default_value = "256")]
    seeds: NonZeroUsize,
    /// Steps, each with seeds of its own.
    #[arg(long, default_value = "4")]
    steps: NonZeroUsize,
    /// The default is the GPU if the machine has one, and otherwise the emulator. The CPU runs no kernels.
    #[arg(long)]
    device: Option<DeviceKind>,
}

/// A grid with a warp for each of so many rows.
fn warp_for_each(rows: usize) -> Grid {
    Grid::new(rows.div_ceil(4), 4 * 32)
}

/// A graph in CSR form, whose nodes have distinct neighbours.
struct Graph {
    offsets: Vec<i64>,
    edges: Vec<i64>,
}

impl Graph {
    fn random(rng: &mut Rng, nodes: usize, max_degree: usize) -> Self {
        let (mut offsets, mut edges) = (vec![0], Vec::new());
        for _ in 0..nodes {
            let degree = rng.usize(..=max_degree);
            edges.extend(BTreeSet::from_iter((0..degree).map(|_| rng.i64(0..nodes as i64))));
            offsets.push(edges.len() as i64);
        }
        Self { offsets, edges }
    }

    fn neighbours(&self, node: i64) -> &[i64] {
        &self.edges[self.offsets[node as usize] as usize..self.offsets[node as usize + 1] as usize]
    }
}

/// The graph on the device, and the kernel that samples it.
struct Sampler {
    function: Function<sample_neighbours>,
    offsets: Matrix<i64>,
    edges: Matrix<i64>,
    generator: Matrix<u64>,
    uniforms: Matrix<f64>,
}

impl Sampler {
    fn new(device: &Device, graph: &Graph, shape: cumat::Shape) -> Result<Self> {
        let ptx = include_str!("kernels/ptx/sample_neighbours.ptx");
        Ok(Self {
            function: Function::load(device, &sample_neighbours, ptx)?,
            offsets: Matrix::from_slice(device, (1, graph.offsets.len()), &graph.offsets)?,
            edges: Matrix::from_slice(device, (graph.edges.len(), 1), &graph.edges)?,
            generator: Matrix::from_slice(device, (1, 2), &[7, 0])?,
            uniforms: Matrix::zeros(device, shape)?,
        })
    }

    fn sample(&mut self, seeds: cumat::View<i64>, sampled: &mut cumat::ViewMut<i64>) -> Result<()> {
        self.uniforms.fill_uniform(&mut self.generator)?;
        let arguments = (&self.offsets, &self.edges, &seeds, &self.uniforms, sampled);
        // SAFETY: each lane writes one element of its own, and warps return and loop as a whole.
        Ok(unsafe { self.function.launch(warp_for_each(seeds.nrows()), arguments) }?)
    }
}

/// The same training, in plain loops.
fn train_on_host(table: &mut [f32], width: usize, fanout: usize, steps: std::slice::Chunks<i64>) {
    let mut history = vec![0.0; table.len() / width];
    for sampled in steps {
        let mut totals = BTreeMap::new();
        for bag in sampled.chunks(fanout) {
            let rows = || bag.iter().filter_map(|&node| usize::try_from(node).ok());
            let pooled = |col: usize| rows().map(|row| table[row * width + col]).sum::<f32>();
            for row in rows() {
                let total = totals.entry(row).or_insert(vec![0.0; width]);
                total.iter_mut().enumerate().for_each(|(col, sum)| *sum += pooled(col));
            }
        }
        for (row, total) in totals {
            history[row] += total.iter().map(|sum| sum * sum).sum::<f32>() / width as f32;
            let step = LEARNING_RATE / (history[row].sqrt() + 1e-8);
            table[row * width..]
                .iter_mut()
                .zip(total)
                .for_each(|(weight, sum)| *weight -= step * sum);
        }
    }
}

fn main() -> Result<()> {
    run(Cli::parse()).map(drop)
}

/// Returns the number of neighbours that were sampled.
fn run(cli: Cli) -> Result<usize> {
    let [nodes, width, batch, steps] =
        [cli.nodes, cli.width, cli.seeds, cli.steps].map(NonZeroUsize::get);
    let (fanout, rng) = (usize::from(cli.fanout), &mut Rng::with_seed(0));
    let has_gpu = || Device::cuda_or_cpu().map(|device| device != Device::cpu());
    let kind =
        if cli.device.is_none() && !has_gpu()? { Some(DeviceKind::Emulated) } else { cli.device };
    let device = &open_device(kind)?;

    // Allocated first, so that a size which cannot fit is an error at once.
    let mut table = Matrix::<f32>::zeros(device, (nodes, width))?;
    let mut sampled = Matrix::zeros(device, (steps.saturating_mul(batch), fanout))?;
    let room = batch * fanout;
    let (mut keys, mut count) = (Matrix::zeros(device, (room, 1))?, Matrix::zeros(device, (1, 1))?);
    let (mut sums, mut pooled) =
        (Matrix::zeros(device, (room, width))?, Matrix::zeros(device, (batch, width))?);
    let (mut history, bags) =
        (Matrix::zeros(device, (nodes, 1))?, Bags::uniform(device, batch, fanout)?);

    let graph = Graph::random(rng, nodes, 3 * fanout);
    let mut expected = Vec::from_iter((0..table.len()).map(|_| 1.0 + rng.f32()));
    table.copy_from_slice(&expected)?;
    let picks = Vec::from_iter((0..sampled.nrows()).map(|_| rng.i64(0..nodes as i64)));
    let seeds = Matrix::from_slice(device, (picks.len(), 1), &picks)?;

    let mut sampler = Sampler::new(device, &graph, (batch, fanout))?;
    let update = Function::load(device, &adagrad, include_str!("kernels/ptx/adagrad.ptx"))?;
    for rows in (0..steps).map(|step| step * batch..(step + 1) * batch) {
        sampler.sample(seeds.rows(rows.clone())?, &mut sampled.rows_mut(rows.clone())?)?;
        let list = Lenient::flattened(sampled.rows(rows)?);
        table.gather_rows_pooled_into(&list, &bags, Pool::sum(), &mut pooled)?;
        // The loss is half the square of each sum, so the sums are their own gradient.
        let gradient = Gradient::<f32>::of_pooled(&pooled, &bags, Pool::sum());
        gradient.sum_by_key_into::<i64, f32>(&list, nodes, &mut keys, &mut sums, &mut count)?;
        let arguments = (&keys, &sums, &mut table, &mut history, LEARNING_RATE);
        // SAFETY: the keys are distinct, so each warp has a row to itself.
        unsafe { update.launch(warp_for_each(room), arguments) }?;
    }

    let sampled = sampled.to_vec()?;
    for (found, &seed) in sampled.chunks(fanout).zip(&picks) {
        let neighbours = graph.neighbours(seed);
        let (found, padding) = found.split_at(fanout.min(neighbours.len()));
        let distinct = neighbours.iter().filter(|node| found.contains(node)).count();
        ensure!(
            distinct == found.len() && padding.iter().all(|&it| it == -1),
            "node {seed} is wrong"
        );
    }
    train_on_host(&mut expected, width, fanout, sampled.chunks(room));
    let is_near = |(found, expected): (f32, f32)| (found - expected).abs() < 1e-3;
    ensure!(table.to_vec()?.into_iter().zip(expected).all(is_near), "the table is wrong");
    let total = sampled.iter().filter(|&&node| node >= 0).count();
    println!(
        "checked: all {total} samples are distinct neighbours, and the table is that of plain loops"
    );
    Ok(total)
}

#[test]
fn the_table_is_that_of_plain_loops() -> Result<()> {
    for sizes in [["--width=5", "--fanout=32"], ["--width=132", "--fanout=3"]] {
        let arguments =
            ["own_kernels", "--device=emulated", "--nodes=60", "--seeds=6", "--steps=3"];
        assert!(run(Cli::parse_from(arguments.iter().chain(&sizes)))? > 18);
    }
    Ok(())
}

#[test]
fn every_set_of_neighbours_is_as_likely() -> Result<()> {
    const DRAWS: usize = 2000;
    let device = &open_device(Some(DeviceKind::Emulated))?;
    let graph = Graph { offsets: vec![0, 6], edges: Vec::from_iter(0..6) };
    let (seeds, mut sampled) =
        (Matrix::zeros(device, (DRAWS, 1))?, Matrix::zeros(device, (DRAWS, 3))?);
    Sampler::new(device, &graph, sampled.shape())?.sample(seeds.view(), &mut sampled.view_mut())?;
    let mut counts = BTreeMap::new();
    for set in sampled.to_vec()?.chunks(3) {
        *counts.entry(set.iter().map(|node| 1 << node).sum::<u32>()).or_insert(0.0) += 1.0;
    }
    // There are 20 sets of three. With 19 degrees of freedom, one in a thousand statistics is above 43.8.
    let mean = DRAWS as f64 / 20.0;
    let statistic: f64 = counts.values().map(|count| (count - mean) * (count - mean) / mean).sum();
    assert!(counts.len() == 20 && statistic < 43.8, "{counts:?}");
    Ok(())
}
