//! A model's weights and its tokens, from the hub, from a folder or made up.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result};
use candle_core::{DType, Device};
use candle_nn::VarBuilder;
use candle_transformers::models::llama::{Config, LlamaConfig, LlamaEosToks};
use hf_hub::{HFClientSync, split_id};
use tokenizers::Tokenizer;

use crate::common::random_llama;

pub struct Model {
    pub config: Config,
    pub weights: VarBuilder<'static>,
    /// With none, each token is a byte.
    tokenizer: Option<Tokenizer>,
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
    pub fn load(name: &str, device: &Device) -> Result<Self> {
        let read = |file| {
            let path = locate(name, file)?;
            fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let config = serde_json::from_slice::<LlamaConfig>(&read("config.json")?);
        let config = config.context("config.json is not that of a Llama")?.into_config(false);
        let tokenizer = Tokenizer::from_bytes(read("tokenizer.json")?).map_err(Error::msg)?;
        let weights =
            VarBuilder::from_buffered_safetensors(read("model.safetensors")?, DType::F32, device)?;
        Ok(Self { config, weights, tokenizer: Some(tokenizer) })
    }

    pub fn random(device: &Device) -> Result<Self> {
        let (config, weights) = random_llama(256, device)?;
        Ok(Self { config, weights, tokenizer: None })
    }

    pub fn prompt(&self, question: &str) -> Result<Vec<u32>> {
        let prompt = format!("<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n");
        Ok(match &self.tokenizer {
            Some(tokenizer) => {
                tokenizer.encode(prompt, false).map_err(Error::msg)?.get_ids().into()
            }
            None => prompt.bytes().map(u32::from).collect(),
        })
    }

    pub fn text(&self, tokens: &[u32]) -> Result<String> {
        match &self.tokenizer {
            Some(tokenizer) => tokenizer.decode(tokens, true).map_err(Error::msg),
            None => {
                Ok(Vec::from_iter(tokens.iter().map(|&it| it as u8)).escape_ascii().to_string())
            }
        }
    }

    pub fn is_end(&self, token: u32) -> bool {
        match &self.config.eos_token_id {
            Some(LlamaEosToks::Single(end)) => token == *end,
            Some(LlamaEosToks::Multiple(ends)) => ends.contains(&token),
            None => false,
        }
    }
}
