//! Neighbours from a CSR graph, each distinct one's features from the host, and their sum for each seed.

use fastrand::Rng;

use super::{STEPS, on_each_tuning, run_without_waits};
use crate::tests::support::Target;
use crate::tests::support::spy::Spy;
use crate::{Bags, HostMatrix, Lenient, Matrix, Pool, Result};

const NODES: usize = 90;
const WIDTH: usize = 5;
const SEEDS: usize = 30;
const MOST_NEIGHBOURS: usize = 11;

#[test]
fn a_step_never_waits() -> Result<()> {
    on_each_tuning(minibatches)
}

fn minibatches(spy: &Spy, device: &Target) -> Result<()> {
    let (rng, all, room) = (&mut Rng::with_seed(1), (STEPS + 1) * SEEDS, SEEDS * MOST_NEIGHBOURS);
    let (mut offsets, mut targets) = (vec![0], Vec::new());
    for _ in 0..NODES {
        targets.extend((0..rng.usize(..=MOST_NEIGHBOURS)).map(|_| rng.i64(0..NODES as i64)));
        offsets.push(targets.len());
    }
    let values = Vec::from_iter((0..NODES * WIDTH).map(|_| f32::from(rng.i8(..))));
    let picks = Vec::from_iter((0..all).map(|_| rng.usize(..NODES)));
    let edges = Matrix::from_slice(device, (targets.len(), 1), &targets)?;
    let nodes = Bags::from_slice(device, &offsets)?;
    let features = HostMatrix::from_vec(device, (NODES, WIDTH), values.clone())?;
    let seeds = Matrix::from_slice(device, (all, 1), &picks)?;

    let column = |len| Matrix::<i64>::zeros(device, (len, 1));
    let (mut neighbours, mut batch) = (column(room)?, Bags::uniform(device, SEEDS, 0)?);
    let (mut distinct, mut count, mut inverse) = (column(room)?, column(1)?, column(room)?);
    let mut fetched = Matrix::zeros(device, (room, WIDTH))?;
    let mut sums = Matrix::zeros(device, (all, WIDTH))?;
    run_without_waits(spy, device, |step| {
        let rows = step * SEEDS..(step + 1) * SEEDS;
        let seeds = seeds.rows(rows.clone())?;
        edges.gather_bags_into(&nodes, &seeds, -1, &mut neighbours, &mut batch)?;
        neighbours.unique_into(&mut distinct, &mut count, Some(inverse.view_mut()), None)?;
        features.gather_rows_into(&Lenient::new(&distinct)?, &mut fetched)?;
        fetched.gather_rows_pooled_into(&inverse, &batch, Pool::sum(), &mut sums.rows_mut(rows)?)
    })?;

    let sum = |seed: usize, col: usize| {
        let neighbours = &targets[offsets[seed]..offsets[seed + 1]];
        neighbours.iter().map(|&node| values[node as usize * WIDTH + col]).sum::<f32>()
    };
    let expected = picks.iter().flat_map(|&seed| (0..WIDTH).map(move |col| sum(seed, col)));
    assert_eq!(sums.to_vec()?, Vec::from_iter(expected));
    Ok(())
}
