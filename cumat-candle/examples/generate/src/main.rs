//! Text from a real language model, whose tokens cumat draws.

#[path = "../../common/mod.rs"]
mod common;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Error, Result, ensure};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::llama::{Cache, Config, Llama, LlamaConfig, LlamaEosToks};
use clap::{Parser, ValueEnum};
use hf_hub::{HFClientSync, split_id};
use tokenizers::Tokenizer;

use common::{AnySampler, Settings};

/// Answers a question with a chat model of Llama's architecture that takes ChatML prompts.
#[derive(Parser)]
struct Cli {
    /// The question.
    #[arg(default_value = "Why is the sky blue?")]
    prompt: String,
    /// A model on the Hugging Face hub, or a folder with its config.json, tokenizer.json and
    /// model.safetensors.
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// The most tokens to write.
    #[arg(long, default_value_t = 100)]
    tokens: usize,
    /// Whose sampler to use.
    #[arg(long, default_value = "cumat")]
    sampler: Choice,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Choice {
    Cumat,
    Candle,
    /// One after the other. At temperature 0, it is an error if their tokens differ.
    Both,
}

struct Model {
    llama: Llama,
    config: Config,
    tokenizer: Tokenizer,
    device: Device,
}

fn locate(model: &str, file: &str) -> Result<PathBuf> {
    if Path::new(model).is_dir() {
        return Ok(Path::new(model).join(file));
    }
    let (owner, name) = split_id(model);
    let fetched = HFClientSync::new()?.model(owner, name).download_file().filename(file).send();
    fetched.with_context(|| format!("{model} is no folder, and the hub did not give its {file}"))
}

impl Model {
    fn load(name: &str, device: Device) -> Result<Self> {
        let read = |file| {
            let path = locate(name, file)?;
            fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let config = serde_json::from_slice::<LlamaConfig>(&read("config.json")?);
        let config = config.context("config.json is not that of a Llama")?.into_config(false);
        let tokenizer = Tokenizer::from_bytes(read("tokenizer.json")?).map_err(Error::msg)?;
        let weights = read("model.safetensors")?;
        let weights = VarBuilder::from_buffered_safetensors(weights, DType::F32, &device)?;
        Ok(Self { llama: Llama::load(weights, &config)?, config, tokenizer, device })
    }

    fn is_end(&self, token: u32) -> bool {
        match &self.config.eos_token_id {
            Some(LlamaEosToks::Single(end)) => token == *end,
            Some(LlamaEosToks::Multiple(ends)) => ends.contains(&token),
            None => false,
        }
    }

    fn answer(&self, question: &str, most: usize, mut sampler: AnySampler) -> Result<Vec<u32>> {
        let prompt = format!("<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n");
        let prompt = self.tokenizer.encode(prompt, false).map_err(Error::msg)?;
        let room = self.config.max_position_embeddings;
        ensure!(most <= room.saturating_sub(prompt.len()), "the model has room for {room} tokens");

        let mut cache = Cache::new(true, DType::F32, &self.config, &self.device)?;
        let mut input = Tensor::new(prompt.get_ids(), &self.device)?.unsqueeze(0)?;
        let (mut position, mut answer) = (0, Vec::new());
        while answer.len() < most && !answer.last().is_some_and(|&token| self.is_end(token)) {
            let logits = self.llama.forward(&input, position, &mut cache)?;
            position += input.dim(1)?;
            let (on_device, on_host) = sampler.next(&logits)?;
            input = on_device;
            answer.extend(on_host);
        }
        Ok(answer)
    }
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    let model = Model::load(&cli.model, Device::cuda_if_available(0)?)?;
    println!("device: {}", cumat_candle::cumat_device(&model.device)?);
    let run = |name: &str, sampler| -> Result<Vec<u32>> {
        let start = Instant::now();
        let answer = model.answer(&cli.prompt, cli.tokens, sampler)?;
        println!("\n{} tokens in {:.1?}, by {name}'s sampler:", answer.len(), start.elapsed());
        println!("{}", model.tokenizer.decode(&answer, true).map_err(Error::msg)?);
        Ok(answer)
    };
    let ours =
        (cli.sampler != Choice::Candle).then(|| run("cumat", AnySampler::cumat(cli.settings)));
    let ours = ours.transpose()?;
    let theirs =
        (cli.sampler != Choice::Cumat).then(|| run("candle", AnySampler::candle(cli.settings)));
    if let Some((ours, theirs)) = ours.zip(theirs.transpose()?)
        && cli.settings.temperature == 0.0
    {
        ensure!(ours == theirs, "the tokens differ: {ours:?} and {theirs:?}");
        println!("\nBoth samplers wrote the same {} tokens.", ours.len());
    }
    Ok(())
}
