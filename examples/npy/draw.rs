//! The command that draws from logits.

use std::path::PathBuf;

use anyhow::{Result, bail};
use cumat::{Device, Draw, Logit, Matrix, Random, f16};
use npyz::TypeChar::Float;

use crate::Output;
use crate::common::array::{Array, save};
use crate::order::{INT64, to_rows};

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
    /// float16 or float32. A 1-D array is one row.
    logits: PathBuf,
    #[command(flatten)]
    output: Output,
}

pub fn run(device: &Device, arguments: &Arguments) -> Result<()> {
    let logits = &Array::load(&arguments.logits)?;
    match (logits.element.kind, logits.element.bytes) {
        (Float, 2) => draw::<f16>(device, logits, arguments),
        (Float, 4) => draw::<f32>(device, logits, arguments),
        _ => bail!(
            "{} holds {}, but logits are float16 or float32; use .astype(numpy.float32)",
            logits.path.display(),
            logits.element
        ),
    }
}

fn draw<T: Logit>(device: &Device, logits: &Array, arguments: &Arguments) -> Result<()> {
    let Arguments { temperature, top_k, top_p, min_p, seed, .. } = *arguments;
    let options = Draw::new().temperature(temperature).top_k(top_k).top_p(top_p).min_p(min_p);
    let mut state = Matrix::from_slice(device, (1, 2), &[seed, 0])?;
    let tokens = to_rows::<T>(device, logits)?.draw::<i64>(options, Random::philox(&mut state))?;
    save(&arguments.output.path, INT64, true, &tokens)
}
