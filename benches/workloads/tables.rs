//! A recommender's embedding tables, as one matrix: the forward pass, and a whole step of SGD or of Adagrad.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use cumat::{Bags, Function, Gradient, Grid, Lenient, Matrix, Pool};
use cumat_example_kernels::adagrad;

use super::{Arena, Clock, train};

const TABLES: usize = 26;
const TABLE_ROWS: usize = 1 << 20;
const COLS: usize = 128;
const BAG: usize = 8;
const LEARNING_RATE: f32 = 0.01;
/// Results are checked in every so many rows.
const CHECKED_STEP: usize = 97;

/// Each table has `batch` bags, whose indices are `uniform` or `zipf`. `work` is `forward`, `step`,
/// `sums` for the gradient's totals by row, or `adagrad` for a step with those and the example's kernel.
pub fn run(
    arena: &mut Arena<f32>,
    clock: &mut Clock,
    work: &str,
    kind: &str,
    batch: usize,
) -> Result<()> {
    let (count, len) = (TABLES * batch, TABLES * batch * BAG);
    let mut picks = match kind {
        "uniform" => arena.random_indices(len, TABLE_ROWS),
        "zipf" => train::zipf_indices(len, TABLE_ROWS),
        _ => bail!("indices are uniform or zipf"),
    };
    for (table, picks) in picks.chunks_mut(batch * BAG).enumerate() {
        picks.iter_mut().for_each(|pick| *pick += (table * TABLE_ROWS) as i64);
    }
    let values = |rows: usize| arena.src.cols(..rows * COLS)?.reshape((rows, COLS));
    let mut tables = cumat::concat_rows(&[values(TABLE_ROWS)?; TABLES])?;
    let (list, bags) = (
        Matrix::from_slice(&arena.device, (1, len), &picks)?,
        Bags::uniform(&arena.device, count, BAG)?,
    );
    let (list, gradient) =
        (Lenient::new(&list)?, Gradient::of_pooled(values(count)?, &bags, Pool::sum()));
    let mut pooled = Matrix::zeros(&arena.device, (count, COLS))?;
    let mut pass = |tables: &mut Matrix<f32>| {
        tables.gather_rows_pooled_into(&list, &bags, Pool::sum(), &mut pooled)?;
        if work == "step" { tables.add_gradient(&list, gradient, -LEARNING_RATE) } else { Ok(()) }
    };

    let row = |number: usize| arena.values[number * COLS..][..COLS].iter().map(|&it| f64::from(it));
    let mut totals = HashMap::new();
    if clock.checks() {
        for (position, &pick) in picks
            .iter()
            .enumerate()
            .filter(|(_, pick)| (**pick as usize).is_multiple_of(CHECKED_STEP))
        {
            let total = totals.entry(pick).or_insert([0.0; COLS]);
            total.iter_mut().zip(row(position / BAG)).for_each(|(sum, term)| *sum += term);
        }
    }
    // The first step takes each row's total, times the learning rate and `scale`, from it.
    let check_step = |tables: &Matrix<f32>, scale: &dyn Fn(&[f64]) -> f64| {
        let found = tables.gather_rows(&Vec::from_iter(totals.keys().copied()))?.to_vec()?;
        for (found, (&pick, total)) in found.chunks(COLS).zip(&totals) {
            let rate = f64::from(LEARNING_RATE) * scale(total);
            let stepped =
                row(pick as usize % TABLE_ROWS).zip(total).map(|(old, total)| old - rate * total);
            ensure!(are_close(found, stepped), "row {pick} is wrong");
        }
        Ok(())
    };
    let room_for_sums = || -> Result<(Matrix<i64>, Matrix<f32>, Matrix<i64>)> {
        let on = &arena.device;
        Ok((
            Matrix::zeros(on, (len, 1))?,
            Matrix::zeros(on, (len, COLS))?,
            Matrix::zeros(on, (1, 1))?,
        ))
    };
    let row_bytes = COLS * size_of::<f32>();
    match work {
        "forward" => {
            clock.time((len + count) * row_bytes, || pass(&mut tables))?;
            let found = if clock.checks() { pooled.to_vec()? } else { Vec::new() };
            for (found, picks) in found.chunks(COLS).zip(picks.chunks(BAG)).step_by(CHECKED_STEP) {
                let item = |col| {
                    picks.iter().filter_map(|&it| row(it as usize % TABLE_ROWS).nth(col)).sum()
                };
                ensure!(are_close(found, (0..COLS).map(item)), "a bag's sum is wrong");
            }
        }
        "step" => {
            pass(&mut tables)?;
            check_step(&tables, &|_| 1.0)?;
            clock.time((3 * len + 2 * count) * row_bytes, || pass(&mut tables))?;
        }
        "adagrad" => {
            let ptx = include_str!("../../examples/kernels/ptx/adagrad.ptx");
            let update = Function::load(&arena.device, &adagrad, ptx)?;
            let (mut keys, mut sums, mut found) = room_for_sums()?;
            let mut history = Matrix::zeros(&arena.device, (tables.nrows(), 1))?;
            let mut step = |tables: &mut Matrix<f32>| {
                pass(tables)?;
                gradient.sum_by_key_into(
                    &list,
                    tables.nrows(),
                    &mut keys,
                    &mut sums,
                    &mut found,
                )?;
                let arguments = (&keys, &sums, tables, &mut history, LEARNING_RATE);
                // SAFETY: the keys are distinct, so each warp has a row to itself.
                unsafe { update.launch(Grid::new(len.div_ceil(4), 4 * 32), arguments) }
            };
            step(&mut tables)?;
            check_step(&tables, &|total| {
                let mean_square = total.iter().map(|sum| sum * sum).sum::<f64>() / COLS as f64;
                1.0 / (mean_square.sqrt() + 1e-8)
            })?;
            clock.time((5 * len + 2 * count) * row_bytes, || step(&mut tables))?;
        }
        "sums" => {
            let (mut keys, mut sums, mut found) = room_for_sums()?;
            clock.time((len + count) * row_bytes, || {
                gradient.sum_by_key_into(&list, tables.nrows(), &mut keys, &mut sums, &mut found)
            })?;
            let keys = keys.rows(..found.to_vec()?[0] as usize)?.to_vec()?;
            let places =
                Vec::from_iter(totals.keys().map(|pick| keys.partition_point(|key| key < pick)));
            for (found, (pick, total)) in
                sums.gather_rows(&places)?.to_vec()?.chunks(COLS).zip(&totals)
            {
                ensure!(
                    are_close(found, total.iter().copied()),
                    "the total of row {pick} is wrong"
                );
            }
        }
        _ => bail!("the work is forward, step, sums or adagrad"),
    }
    Ok(())
}

fn are_close(found: &[f32], exact: impl Iterator<Item = f64>) -> bool {
    found
        .iter()
        .zip(exact)
        .all(|(&found, exact)| (f64::from(found) - exact).abs() <= 1e-5 * (1.0 + exact.abs()))
}
