//! How much of a decode loop's time each sampler takes.

mod common;

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor};
use candle_transformers::models::llama::{Cache, Config, Llama};
use clap::Parser;

use common::{AnySampler, Settings, random_llama};

/// These load kernels and fill memory pools, and are not timed.
const WARM_UP_STEPS: usize = 2;
const MAX_STEPS: usize = 256;

/// Decodes with a two-layer Llama of random weights, and prints tokens a second with candle's sampler
/// and with cumat's. Each step ends with its tokens on the host. At temperature 0 they must agree.
#[derive(Parser)]
struct Cli {
    /// Tokens in the vocabulary.
    #[arg(long, default_value = "128256")]
    vocabulary: NonZeroUsize,
    /// The numbers of sequences to decode at once.
    #[arg(long, value_delimiter = ',', default_value = "1,16")]
    batches: Vec<NonZeroUsize>,
    /// How long to run each loop for, if it does not reach 256 steps sooner.
    #[arg(long, default_value_t = 250)]
    milliseconds: u64,
}

struct Model {
    llama: Llama,
    config: Config,
    device: Device,
}

impl Model {
    fn random(vocab_size: usize, device: Device) -> Result<Self> {
        let (config, weights) = random_llama(vocab_size, &device)?;
        Ok(Self { llama: Llama::load(weights, &config)?, config, device })
    }

    /// Tokens a second, and each step's tokens.
    fn decode(
        &self,
        batch: usize,
        mut sampler: AnySampler,
        budget: Duration,
    ) -> Result<(f64, Vec<Vec<u32>>)> {
        let mut cache = Cache::new(true, DType::F32, &self.config, &self.device)?;
        let first = (0..batch).map(|sequence| (sequence % self.config.vocab_size) as u32);
        let mut input = Tensor::from_iter(first, &self.device)?.unsqueeze(1)?;
        let (mut steps, mut start) = (Vec::new(), Instant::now());
        while steps.len() <= WARM_UP_STEPS || steps.len() < MAX_STEPS && start.elapsed() < budget {
            if steps.len() == WARM_UP_STEPS {
                start = Instant::now();
            }
            let logits = self.llama.forward(&input, steps.len(), &mut cache)?;
            let (on_device, on_host) = sampler.next(&logits)?;
            input = on_device;
            steps.push(on_host);
        }
        let tokens = batch * (steps.len() - WARM_UP_STEPS);
        Ok((tokens as f64 / start.elapsed().as_secs_f64(), steps))
    }
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    let model = Model::random(cli.vocabulary.get(), Device::cuda_if_available(0)?)?;
    let (budget, device) = (Duration::from_millis(cli.milliseconds), &model.device);
    println!("device: {}\n", cumat_candle::cumat_device(device)?);
    println!("| Sampling | Sequences | candle, tokens/s | cumat, tokens/s | Ratio |");
    println!("|---|--:|--:|--:|--:|");

    let plain = Settings { temperature: 0.8, top_k: None, top_p: None, seed: 0 };
    let cases = [
        ("Temperature 0.8", plain),
        ("Top-k 50, top-p 0.9", Settings { top_k: Some(50), top_p: Some(0.9), ..plain }),
        ("Top-p 0.9", Settings { top_p: Some(0.9), ..plain }),
        ("Temperature 0", Settings { temperature: 0.0, ..plain }),
    ];
    let mut greedy_agrees = true;
    for (name, settings) in cases {
        for batch in cli.batches.iter().map(|batch| batch.get()) {
            let (theirs, their_steps) =
                model.decode(batch, AnySampler::candle(settings), budget)?;
            let (ours, our_steps) = model.decode(batch, AnySampler::cumat(settings), budget)?;
            println!("| {name} | {batch} | {theirs:.0} | {ours:.0} | {:.2}x |", ours / theirs);
            let agree = our_steps.iter().zip(&their_steps).all(|(ours, theirs)| ours == theirs);
            greedy_agrees &= agree || settings.temperature > 0.0;
        }
    }
    ensure!(greedy_agrees, "at temperature 0 the samplers drew different tokens");
    println!("\nAt temperature 0 both samplers drew the same tokens.");
    Ok(())
}
