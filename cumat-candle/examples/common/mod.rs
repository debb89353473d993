//! A decode step, with either library's sampler.

use candle_core::{D, Result, Tensor};
use candle_transformers::generation::{LogitsProcessor, Sampling};
use clap::Args;
use cumat_candle::{CumatOps, Sampler};

#[derive(Args, Clone, Copy)]
pub struct Settings {
    /// What the logits are divided by. Zero always takes the largest.
    #[arg(long, default_value_t = 0.7)]
    pub temperature: f64,
    /// Keep this many of the likeliest tokens.
    #[arg(long)]
    pub top_k: Option<usize>,
    /// Of those, keep the fewest that have this share.
    #[arg(long)]
    pub top_p: Option<f64>,
    /// Of the random numbers, which differ between the samplers.
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

pub enum AnySampler {
    Cumat(Sampler),
    Candle(Box<LogitsProcessor>),
}

impl AnySampler {
    pub fn cumat(Settings { temperature, top_k, top_p, seed }: Settings) -> Self {
        let sampler = Sampler::new(seed).temperature(temperature);
        Self::Cumat(sampler.top_k(top_k.unwrap_or(usize::MAX)).top_p(top_p.unwrap_or(1.0)))
    }

    pub fn candle(Settings { temperature, top_k, top_p, seed }: Settings) -> Self {
        let sampling = match (top_k, top_p) {
            _ if temperature == 0.0 => Sampling::ArgMax,
            (None, None) => Sampling::All { temperature },
            (Some(k), None) => Sampling::TopK { k, temperature },
            (None, Some(p)) => Sampling::TopP { p, temperature },
            (Some(k), Some(p)) => Sampling::TopKThenTopP { k, p, temperature },
        };
        Self::Candle(Box::new(LogitsProcessor::from_sampling(seed, sampling)))
    }

    /// A token for each row of `logits`: on the device for the next step, and on the host.
    pub fn next(&mut self, logits: &Tensor) -> Result<(Tensor, Vec<u32>)> {
        match self {
            Self::Cumat(sampler) => {
                let tokens = logits.draw(D::Minus1, sampler)?;
                Ok((tokens.unsqueeze(1)?, tokens.to_vec1()?))
            }
            Self::Candle(processor) => {
                let rows = (0..logits.dim(0)?).map(|row| processor.sample(&logits.get(row)?));
                let tokens = rows.collect::<Result<Vec<_>>>()?;
                Ok((Tensor::new(&tokens[..], logits.device())?.unsqueeze(1)?, tokens))
            }
        }
    }
}
