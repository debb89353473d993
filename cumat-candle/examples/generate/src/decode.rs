//! The loops that write an answer.

use anyhow::Result;
use candle_core::{D, DType, Tensor};
use candle_transformers::models::llama;
use clap::Args;
use cumat_candle::{CumatOps, check, lend};

use crate::common::{AnySampler, Settings};
use crate::llama::Llama;
use crate::model::Model;

/// What only cumat's sampler does here.
#[derive(Args, Clone, Copy)]
pub struct Extras {
    /// Makes each token of the prompt or the answer less likely. 1 is no penalty.
    #[arg(long, default_value_t = 1.0)]
    pub repetition_penalty: f32,
    /// Is taken from a token's logit for each time that it is in the answer.
    #[arg(long, default_value_t = 0.0, allow_negative_numbers = true)]
    pub frequency_penalty: f32,
    /// Is taken once from the logit of each token of the answer.
    #[arg(long, default_value_t = 0.0, allow_negative_numbers = true)]
    pub presence_penalty: f32,
    /// List each token's log-probability, and so many of the likeliest tokens.
    #[arg(long, value_name = "N")]
    pub log_probs: Option<usize>,
    /// Speculate on up to this many tokens a step, which are looked up in the text so far.
    #[arg(long, default_value_t = 0)]
    pub drafts: usize,
}

/// A token with its log-probability.
pub type Scored = (u32, f32);

#[derive(Default)]
pub struct Answer {
    pub tokens: Vec<u32>,
    /// If they were asked for: each token's, and the likeliest in its place.
    pub scores: Vec<(Scored, Vec<Scored>)>,
    /// How often the model ran.
    pub steps: usize,
}

impl Answer {
    fn is_over(&self, model: &Model, most: usize) -> bool {
        self.tokens.len() >= most || self.tokens.last().is_some_and(|&token| model.is_end(token))
    }
}

/// What followed the last time that the text had the same few tokens as it now ends with.
fn look_up(text: &[u32], most: usize) -> &[u32] {
    let after = |len: usize| {
        let ending = text.get(text.len().checked_sub(len)?..)?;
        Some(&text[text[..text.len() - 1].windows(len).rposition(|it| it == ending)? + len..])
    };
    let found = (1..=3).rev().find_map(after).unwrap_or_default();
    &found[..found.len().min(most)]
}

pub fn by_cumat(
    model: &Model,
    prompt: &[u32],
    most: usize,
    settings: Settings,
    extras: Extras,
) -> Result<Answer> {
    let (llama, device) = (Llama::load(&model.weights, &model.config)?, model.weights.device());
    let (cache, history) =
        (llama.cache(prompt.len() + most)?, Tensor::zeros(most, DType::U32, device)?);
    let mut sampler = (settings.sampler().prompt(&Tensor::new(prompt, device)?).history(&history))
        .repetition_penalty(extras.repetition_penalty)
        .frequency_penalty(extras.frequency_penalty)
        .presence_penalty(extras.presence_penalty);
    let (mut text, mut cached, mut answer) = (prompt.to_vec(), 0, Answer::default());
    while !answer.is_over(model, most) {
        let drafts = look_up(&text, extras.drafts.min(most - answer.tokens.len() - 1));
        let logits =
            llama.forward(&[&text[cached..], drafts].concat(), cached, drafts.len() + 1, &cache)?;
        let lent = (!drafts.is_empty()).then(|| Tensor::new(drafts, device)).transpose()?;
        sampler = sampler.drafts(lent.as_ref()).history_len(answer.tokens.len());
        let mut scores = None;
        if let Some(top) = extras.log_probs {
            let zeros = |dims: &[usize], dtype| {
                Tensor::zeros([&[drafts.len() + 1], dims].concat(), dtype, device)
            };
            let [own, tokens, values] = scores.insert([
                zeros(&[], DType::F32)?,
                zeros(&[top], DType::U32)?,
                zeros(&[top], DType::F32)?,
            ]);
            sampler =
                sampler.log_probs(&*own).top_log_probs((top > 0).then_some((&*tokens, &*values)));
        }

        let drawn = logits.draw(D::Minus1, &mut sampler)?.to_vec1::<u32>()?;
        check(device)?;
        let first = answer.tokens.len();
        for (place, token) in drawn.into_iter().take_while(|&token| token != u32::MAX).enumerate() {
            if answer.is_over(model, most) {
                break;
            }
            answer.tokens.push(token);
            if let Some([own, tokens, values]) = &scores {
                let top = match tokens.elem_count() {
                    0 => Vec::new(),
                    _ => tokens
                        .get(place)?
                        .to_vec1()?
                        .into_iter()
                        .zip(values.get(place)?.to_vec1()?)
                        .collect(),
                };
                answer.scores.push(((token, own.get(place)?.to_scalar()?), top));
            }
        }
        let new = &answer.tokens[first..];
        lend(history.narrow(0, first, new.len())?.lent_mut::<u32>(), |mut it| {
            it.copy_from_slice(new)
        })?;
        text.extend(new);
        // The cache has the drafts that were accepted, but not the token after them.
        (cached, answer.steps) = (text.len() - 1, answer.steps + 1);
    }
    Ok(answer)
}

/// With candle's own Llama and sampler.
pub fn by_candle(model: &Model, prompt: &[u32], most: usize, settings: Settings) -> Result<Answer> {
    let (llama, device) =
        (llama::Llama::load(model.weights.clone(), &model.config)?, model.weights.device());
    let mut cache = llama::Cache::new(true, DType::F32, &model.config, device)?;
    let (mut input, mut sampler) =
        (Tensor::new(prompt, device)?.unsqueeze(0)?, AnySampler::candle(settings));
    let (mut position, mut answer) = (0, Answer::default());
    while !answer.is_over(model, most) {
        let logits = llama.forward(&input, position, &mut cache)?;
        position += input.dim(1)?;
        let (on_device, on_host) = sampler.next(&logits)?;
        input = on_device;
        answer.tokens.extend(on_host);
        answer.steps += 1;
    }
    Ok(answer)
}

#[test]
fn drafts_follow_the_longest_and_latest_match() {
    assert_eq!(look_up(&[1, 2, 7, 8, 9, 2, 5, 1, 2], 2), [7, 8]);
    assert_eq!(look_up(&[2, 7, 2, 5, 2], 9), [5, 2]);
    assert!(look_up(&[1, 2, 3], 4).is_empty() && look_up(&[1], 4).is_empty());
}
