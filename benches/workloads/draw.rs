//! Tokens from rows of logits.

use anyhow::{Result, bail, ensure};
use cumat::{Device, Draw, Logit, Matrix, Random, Shape, bf16};
use rayon::prelude::*;

use super::Clock;
use super::order::{Key, random};

const TEMPERATURE: f32 = 0.8;

/// How far rounding may move a running probability, or the edge of top-p.
const ROUNDING: f64 = 1e-5;

#[derive(Clone, Copy)]
struct Filters {
    top_k: usize,
    top_p: f32,
}

/// Draws a token from each row with the built-in generator. It counts the bytes of the rows, which must be
/// read once.
///
/// The logits are `bf16`, three times a normal number, and row-major. `kinds` can add a top-k (`k50`) and a
/// top-p (`p0.9`), and make the rows `ascending`, `descending`, `equal`, `flat` (a tenth of a normal
/// number), `ties` (two values), `f32` or `colmajor`.
pub fn draw(device: &Device, clock: &mut Clock, shape: Shape, kinds: &[&str]) -> Result<()> {
    ensure!(shape.1 > 0, "a row has at least one column");
    let mut logits = random(shape.0 * shape.1, |rng| 3.0 * f32::random(rng));
    let mut filters = Filters { top_k: usize::MAX, top_p: 1.0 };
    for &kind in kinds {
        let rows = logits.par_chunks_mut(shape.1);
        match (kind, kind.split_at_checked(1)) {
            ("ascending", _) => rows.for_each(|row| row.sort_by(f32::total_cmp)),
            ("descending", _) => rows.for_each(|row| row.sort_by(|a, b| b.total_cmp(a))),
            ("equal", _) => rows.for_each(|row| row.fill(1.0)),
            ("flat", _) => rows.flatten().for_each(|logit| *logit /= 30.0),
            ("ties", _) => rows.flatten().for_each(|logit| *logit = logit.signum()),
            ("f32" | "colmajor", _) => {}
            (_, Some(("k", k))) => filters.top_k = k.parse()?,
            (_, Some(("p", p))) => filters.top_p = p.parse()?,
            _ => bail!("there is no such kind of draw"),
        }
    }
    let is_col_major = kinds.contains(&"colmajor");
    if kinds.contains(&"f32") {
        return time(device, clock, (shape, &logits), filters, is_col_major);
    }
    let logits: Vec<_> = logits.into_par_iter().map(bf16::from_f32).collect();
    time(device, clock, (shape, &logits), filters, is_col_major)
}

fn time<T: Logit + Into<f64> + Sync>(
    device: &Device,
    clock: &mut Clock,
    (shape @ (rows, cols), logits): (Shape, &[T]),
    filters: Filters,
    is_col_major: bool,
) -> Result<()> {
    let mut src = Matrix::from_slice(device, shape, logits)?;
    if is_col_major {
        src = src.t().to_matrix()?.into_transposed();
    }
    let options = Draw::new().temperature(TEMPERATURE).top_k(filters.top_k).top_p(filters.top_p);
    let mut state = Matrix::from_slice(device, (1, 2), &[1, 0])?;
    let mut tokens = Matrix::<i64>::zeros(device, (rows, 1))?;
    let call = || src.draw_into(options, Random::philox(&mut state), &mut tokens);
    clock.time(size_of_val(logits), call)?;
    if clock.checks() {
        let mut uniforms = Matrix::<f64>::zeros(device, (rows, 1))?;
        uniforms.fill_uniform(&mut state.to_matrix()?)?;
        src.draw_into(options, Random::philox(&mut state), &mut tokens)?;
        let draws = uniforms.to_vec()?.into_par_iter().zip(tokens.to_vec()?);
        let wrong = logits.par_chunks(cols).zip(draws).position_any(|(row, (uniform, token))| {
            let row = Vec::from_iter(row.iter().map(|&logit| logit.into()));
            !is_drawn(&row, filters, uniform, token as usize)
        });
        ensure!(wrong.is_none(), "row {wrong:?} is wrong");
    }
    Ok(())
}

/// Whether `uniform` picks this token from one of the nuclei that rounding allows.
fn is_drawn(logits: &[f64], filters: Filters, uniform: f64, token: usize) -> bool {
    let mut order = Vec::from_iter(0..logits.len());
    order.sort_by(|&a, &b| logits[b].partial_cmp(&logits[a]).expect("no logit is NaN"));
    order.truncate(filters.top_k);
    let weight = |it: usize| ((logits[it] - logits[order[0]]) / f64::from(TEMPERATURE)).exp();
    let goal = f64::from(filters.top_p) * order.iter().map(|&it| weight(it)).sum::<f64>();
    let (mut total, mut before, mut own) = (0.0, 0.0, 0.0);
    for &kept in &order {
        total += weight(kept);
        before += if kept < token { weight(kept) } else { 0.0 };
        own += if kept == token { weight(kept) } else { 0.0 };
        let interval = before / total - ROUNDING..(before + own) / total + ROUNDING;
        if total >= goal * (1.0 - ROUNDING) && own > 0.0 && interval.contains(&uniform) {
            return true;
        }
        if total >= goal * (1.0 + ROUNDING) {
            break;
        }
    }
    false
}
