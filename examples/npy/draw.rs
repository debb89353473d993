//! The command that draws from logits.

use std::path::PathBuf;

use anyhow::Result;
use cumat::{Device, Draw, Logit, Matrix, Random, f16};
use npyz::TypeChar::Float;

use crate::Output;
use crate::axes::{Fold, in_c_order};
use crate::common::array::Array;
use crate::types::{FLOAT32, FLOAT64, INT64, converted};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// Divide the logits by this. Zero draws the largest.
    #[arg(long, value_name = "T", default_value_t = 1.0)]
    temperature: f32,
    /// Then keep the K largest. Zero or less keeps all.
    #[arg(long, value_name = "K", default_value_t = 0)]
    top_k: i64,
    /// Then keep the fewest whose share reaches P.
    #[arg(long, value_name = "P", default_value_t = 1.0)]
    top_p: f32,
    /// Then keep those with at least P times the largest probability.
    #[arg(long, value_name = "P", default_value_t = 0.0)]
    min_p: f32,
    /// For the generator. Each row gets a number of its own from it.
    #[arg(long, value_name = "S")]
    seed: u64,
    /// Rows run along the last axis. A 1-D array is one row.
    logits: PathBuf,
    #[command(flatten)]
    output: Output,
}

pub fn run(device: &Device, arguments: &Arguments) -> Result<()> {
    let logits = Array::load(&arguments.logits)?;
    let fold = Fold::rows(&logits, -1)?;
    let line: &[usize] = if logits.dims.len() == 1 { &[1] } else { &[] };
    let rows = fold.apply(logits)?;
    let tokens = match (rows.element.kind, rows.element.bytes) {
        (Float, 2) => draw::<f16>(device, &rows, arguments),
        (Float, 4) => draw::<f32>(device, &rows, arguments),
        _ => draw::<f32>(device, &narrowed(device, rows)?, arguments),
    };
    fold.save(&arguments.output.path, INT64, line, &tokens?)
}

/// cumat draws in `f32`. A row's largest logit is subtracted first, which leaves the softmax as it is, so that
/// the likely tokens keep their differences however far from zero they are.
fn narrowed(device: &Device, rows: Array) -> Result<Array> {
    let rows = in_c_order(converted(device, rows, FLOAT64)?)?;
    let mut logits = rows.values::<f64>();
    for row in logits.chunks_mut(rows.dims[1].max(1)) {
        let largest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        if largest.is_finite() {
            row.iter_mut().for_each(|logit| *logit -= largest);
        }
    }
    converted(device, Array { bytes: bytemuck::cast_slice(&logits).to_vec(), ..rows }, FLOAT32)
}

fn draw<T: Logit>(device: &Device, rows: &Array, arguments: &Arguments) -> Result<Matrix<i64>> {
    let Arguments { temperature, top_k, top_p, min_p, seed, .. } = *arguments;
    let options = Draw::new().temperature(temperature).top_k(top_k).top_p(top_p).min_p(min_p);
    let mut state = Matrix::from_slice(device, (1, 2), &[seed, 0])?;
    Ok(rows.to_matrix::<T>(device)?.draw(options, Random::philox(&mut state))?)
}
