//! A small model, and a decode step with either library's sampler.

use candle_core::{D, DType, Device, Result, Tensor};
use candle_nn::{VarBuilder, VarMap};
use candle_transformers::generation::{LogitsProcessor, Sampling};
use candle_transformers::models::llama::{Config, Llama};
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

impl Settings {
    pub fn sampler(self) -> Sampler {
        let sampler = Sampler::new(self.seed).temperature(self.temperature);
        sampler.top_k(self.top_k.unwrap_or(0)).top_p(self.top_p.unwrap_or(1.0))
    }
}

/// A two-layer Llama, whose random weights are the same on every run.
pub fn random_llama(vocab_size: usize, device: &Device) -> Result<(Config, VarBuilder<'static>)> {
    let config = Config {
        vocab_size,
        hidden_size: 256,
        intermediate_size: 1024,
        num_hidden_layers: 2,
        num_attention_heads: 4,
        num_key_value_heads: 2,
        ..Config::config_7b_v2(false)
    };
    // A load makes the variables that it asks for, which tells their names and shapes.
    let variables = VarMap::new();
    Llama::load(VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu), &config)?;
    let variables = variables.data().lock().expect("nothing has panicked");
    let weights = variables.iter().map(|(name, model)| {
        let rng = &mut fastrand::Rng::with_seed(
            name.bytes().fold(0, |seed: u64, it| seed.rotate_left(5) ^ u64::from(it)),
        );
        let values = (0..model.elem_count())
            .map(|_| if model.rank() == 1 { 1.0 } else { (rng.f32() - 0.5) / 8.0 });
        Ok((name.clone(), Tensor::from_iter(values, device)?.reshape(model.shape())?))
    });
    Ok((config, VarBuilder::from_tensors(weights.collect::<Result<_>>()?, DType::F32, device)))
}

pub enum AnySampler {
    Cumat(Box<Sampler>),
    Candle(Box<LogitsProcessor>),
}

impl AnySampler {
    pub fn cumat(settings: Settings) -> Self {
        Self::Cumat(Box::new(settings.sampler()))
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
