//! Text from a real language model, whose tokens cumat draws.

#[path = "../../common/mod.rs"]
#[allow(dead_code, reason = "the `decode` example uses the rest")]
mod common;
mod decode;
mod llama;
mod model;

use std::time::Instant;

use anyhow::{Result, ensure};
use candle_core::Device;
use clap::{Parser, ValueEnum};
use common::Settings;
use decode::{Answer, Extras, Scored};
use model::Model;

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
    /// Use a small model of random weights instead, whose tokens are bytes.
    #[arg(long, conflicts_with = "model")]
    random_weights: bool,
    /// The most tokens to write.
    #[arg(long, default_value_t = 100)]
    tokens: usize,
    /// Whose sampler to use.
    #[arg(long, default_value = "cumat")]
    sampler: Choice,
    /// Answer once more with no drafts. At temperature 0, it is an error if the tokens differ.
    #[arg(long, requires = "drafts")]
    without_drafts_too: bool,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    extras: Extras,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Choice {
    Cumat,
    Candle,
    /// One after the other. At temperature 0, it is an error if their tokens differ.
    Both,
}

fn print(model: &Model, answer: &Answer) -> Result<()> {
    println!("{}", model.text(&answer.tokens)?);
    let shown = |&(token, log): &Scored| Ok(format!("{:?} {log:.3}", model.text(&[token])?));
    for (own, top) in &answer.scores {
        println!(
            "{:<28} {}",
            shown(own)?,
            top.iter().map(shown).collect::<Result<Vec<_>>>()?.join(", ")
        );
    }
    Ok(())
}

fn main() -> Result<()> {
    let Cli {
        prompt,
        model,
        random_weights,
        tokens: most,
        sampler,
        without_drafts_too,
        settings,
        extras,
    } = Cli::parse();
    let is_penalised =
        [extras.repetition_penalty, extras.frequency_penalty, extras.presence_penalty]
            != [1.0, 0.0, 0.0];
    ensure!(sampler == Choice::Cumat || !is_penalised, "the penalties need `--sampler cumat`");
    ensure!(
        sampler != Choice::Candle || extras.drafts == 0 && extras.log_probs.is_none(),
        "candle's sampler has no drafts or log-probabilities"
    );
    let device = &Device::cuda_if_available(0)?;
    let model = &if random_weights { Model::random(device) } else { Model::load(&model, device) }?;
    let (prompt, room) = (&model.prompt(&prompt)?, model.config.max_position_embeddings);
    ensure!(most <= room.saturating_sub(prompt.len()), "the model has room for {room} tokens");
    println!("device: {}", cumat_candle::cumat_device(device)?);

    let by_cumat =
        |drafts| decode::by_cumat(model, prompt, most, settings, Extras { drafts, ..extras });
    let ways: [(_, _, &dyn Fn() -> Result<Answer>); 3] = [
        (sampler != Choice::Candle, "cumat's sampler", &|| by_cumat(extras.drafts)),
        (without_drafts_too, "cumat's sampler with no drafts", &|| by_cumat(0)),
        (sampler != Choice::Cumat, "candle's sampler", &|| {
            decode::by_candle(model, prompt, most, settings)
        }),
    ];
    let mut answers = Vec::new();
    for (_, name, write) in ways.into_iter().filter(|way| way.0) {
        let (start, answer) = (Instant::now(), write()?);
        println!(
            "\n{} tokens in {} steps and {:.1?}, by {name}:",
            answer.tokens.len(),
            answer.steps,
            start.elapsed()
        );
        print(model, &answer)?;
        answers.push(answer.tokens);
    }
    if answers.len() > 1 && settings.temperature == 0.0 {
        ensure!(answers.iter().all(|it| *it == answers[0]), "the tokens differ: {answers:?}");
        println!("\nAll {} answers have the same {} tokens.", answers.len(), answers[0].len());
    }
    Ok(())
}
