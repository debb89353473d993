//! A language model's decode loop, in which nothing is downloaded and no step waits.

mod common;

use std::mem::swap;
use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use cumat::{Device, Draw, Lenient, Matrix, Random, bf16};
use fastrand::Rng;

use common::{DeviceKind, open_device};

/// The model remembers only this much of a sequence: a context, which its last token decides.
const CONTEXTS: usize = 4;
/// The context of a sequence that has ended. All its logits are masked, so it draws -1.
const FINISHED: usize = 0;
const START: usize = 1;
const END_TOKEN: usize = 0;
/// Values in a token's embedding, which stands in for its keys and values.
const WIDTH: usize = 4;

/// At each step, draws a token for each sequence, writes its embedding to a KV cache, and drops the
/// sequences that have ended. At the end it follows each sequence on the host, and checks every token.
#[derive(Parser)]
struct Cli {
    /// Sequences in the batch.
    #[arg(long, default_value = "64")]
    batch: NonZeroUsize,
    /// Tokens in the vocabulary.
    #[arg(long, default_value = "128256")]
    vocabulary: NonZeroUsize,
    /// Steps to time.
    #[arg(long, default_value = "100")]
    steps: NonZeroUsize,
    /// What the logits are divided by. Zero always draws the largest.
    #[arg(long, default_value_t = 0.8)]
    temperature: f32,
    /// Keep this many of the likeliest tokens.
    #[arg(long, default_value_t = 50)]
    top_k: usize,
    /// Of those, keep the fewest that have this share.
    #[arg(long, default_value_t = 0.9)]
    top_p: f32,
    /// The default is the GPU if the machine has one, and otherwise the CPU.
    #[arg(long)]
    device: Option<DeviceKind>,
}

fn context_after(token: usize) -> usize {
    if token == END_TOKEN { FINISHED } else { START + token % (CONTEXTS - 1) }
}

fn embedding(token: usize) -> [bf16; WIDTH] {
    token.to_le_bytes().map(bf16::from)[..WIDTH].try_into().expect("a token has enough bytes")
}

/// A row for each context. In the last, the end is among the likelier tokens.
fn random_logits(vocabulary: usize) -> Vec<bf16> {
    let rng = &mut Rng::with_seed(0);
    let mut logits = vec![bf16::NEG_INFINITY; CONTEXTS * vocabulary];
    logits[vocabulary..].fill_with(|| bf16::from_f32(-(1.0 - rng.f32()).ln()));
    let likely = (vocabulary as f32 / 10.0).ln();
    logits[(CONTEXTS - 1) * vocabulary + END_TOKEN] = bf16::from_f32(likely);
    logits
}

/// A generator for each sequence, so that its tokens do not depend on its place in the batch.
fn seeded_states(device: &Device, batch: usize) -> cumat::Result<Matrix<u64>> {
    let states = Vec::from_iter((0..batch as u64).flat_map(|seed| [seed, 0]));
    Matrix::from_slice(device, (batch, 2), &states)
}

struct Model {
    /// A row for each context.
    logits: Matrix<bf16>,
    /// These have a row for each token.
    embeddings: Matrix<bf16>,
    next_contexts: Matrix<u32>,
}

impl Model {
    fn new(device: &Device, vocabulary: usize, logits: &[bf16]) -> cumat::Result<Self> {
        let embeddings = Vec::from_iter((0..vocabulary).flat_map(embedding));
        let next_contexts = Vec::from_iter((0..vocabulary).map(|it| context_after(it) as u32));
        Ok(Self {
            logits: Matrix::from_slice(device, (CONTEXTS, vocabulary), logits)?,
            embeddings: Matrix::from_slice(device, (vocabulary, WIDTH), &embeddings)?,
            next_contexts: Matrix::from_slice(device, (vocabulary, 1), &next_contexts)?,
        })
    }
}

/// A row for each place in the batch. The running sequences come first, and the rest is padding.
struct Sequences {
    /// Their numbers, or -1.
    ids: Matrix<i64>,
    contexts: Matrix<u32>,
    states: Matrix<u64>,
}

impl Sequences {
    fn new(device: &Device, batch: usize) -> cumat::Result<Self> {
        Ok(Self {
            ids: Matrix::arange(device, 0..batch as i64)?.into_transposed(),
            contexts: Matrix::from_slice(device, (batch, 1), &vec![START as u32; batch])?,
            states: seeded_states(device, batch)?,
        })
    }

    fn gather_into(&self, kept: &Lenient, dst: &mut Self) -> cumat::Result<()> {
        self.ids.gather_rows_or_into(kept, -1, &mut dst.ids)?;
        self.contexts.gather_rows_or_into(kept, FINISHED as u32, &mut dst.contexts)?;
        self.states.gather_rows_into(kept, &mut dst.states)
    }
}

/// All that a step writes. It is allocated once.
struct Decoder {
    sequences: Sequences,
    spare: Sequences,
    logits: Matrix<bf16>,
    tokens: Matrix<i64>,
    embedded: Matrix<bf16>,
    kept: Matrix<i64>,
    running: Matrix<i64>,
    /// These have a row for each sequence, which grows by a token at each step.
    text: Matrix<i64>,
    cache: Matrix<bf16>,
}

impl Decoder {
    fn new(device: &Device, batch: usize, vocabulary: usize, steps: usize) -> cumat::Result<Self> {
        let mut text = Matrix::zeros(device, (batch, steps))?;
        text.fill(-1)?;
        Ok(Self {
            logits: Matrix::zeros(device, (batch, vocabulary))?,
            sequences: Sequences::new(device, batch)?,
            spare: Sequences::new(device, batch)?,
            tokens: Matrix::zeros(device, (batch, 1))?,
            embedded: Matrix::zeros(device, (batch, WIDTH))?,
            kept: Matrix::zeros(device, (batch, 1))?,
            running: Matrix::zeros(device, (1, 1))?,
            text,
            cache: Matrix::zeros(device, (batch, steps * WIDTH))?,
        })
    }

    /// Every index stays on the device, and -1 is padding all the way through.
    fn step(&mut self, model: &Model, options: Draw, step: usize) -> cumat::Result<()> {
        let Sequences { ids, contexts, states } = &mut self.sequences;
        model.logits.gather_rows_into(&Lenient::new(&*contexts)?, &mut self.logits)?;
        self.logits.draw_into(options, Random::philox(states), &mut self.tokens)?;

        let (tokens, ids) = (Lenient::new(&self.tokens)?, Lenient::new(&*ids)?);
        model.embeddings.gather_rows_into(&tokens, &mut self.embedded)?;
        self.cache
            .cols_mut(step * WIDTH..(step + 1) * WIDTH)?
            .scatter_rows(&ids, &self.embedded)?;
        self.text.col_mut(step)?.scatter_rows(&ids, &self.tokens)?;

        model.next_contexts.gather_rows_into(&tokens, contexts)?;
        contexts.nonzero_into(&mut self.kept, &mut self.running)?;
        self.sequences.gather_into(&Lenient::new(&self.kept)?, &mut self.spare)?;
        swap(&mut self.sequences, &mut self.spare);
        Ok(())
    }
}

fn main() -> Result<()> {
    run(Cli::parse()).map(drop)
}

/// Returns how many tokens it checked.
fn run(cli: Cli) -> Result<usize> {
    let device = &open_device(cli.device)?;
    let (batch, vocabulary, steps) = (cli.batch.get(), cli.vocabulary.get(), cli.steps.get());
    let options = Draw::new().temperature(cli.temperature).top_k(cli.top_k).top_p(cli.top_p);
    let mut decoder = Decoder::new(device, batch, vocabulary, steps)?;
    let logits = random_logits(vocabulary);
    let model = Model::new(device, vocabulary, &logits)?;

    // The first step loads the kernels.
    Decoder::new(device, batch, vocabulary, 1)?.step(&model, options, 0)?;
    device.synchronize()?;
    let start = Instant::now();
    (0..steps).try_for_each(|step| decoder.step(&model, options, step))?;
    device.synchronize()?;
    let micros = start.elapsed().as_secs_f64() * 1e6 / steps as f64;

    let (tokens, running) = check(&cli, &logits, &decoder)?;
    println!(
        "checked: all {tokens} draws match the host, and {running} of {batch} sequences go on"
    );
    println!("time: {micros:.1} us a step");
    Ok(tokens)
}

/// Returns how many tokens were drawn, and how many sequences are still running.
fn check(cli: &Cli, logits: &[bf16], decoder: &Decoder) -> Result<(usize, usize)> {
    let (batch, steps) = decoder.text.shape();
    let rows = logits.chunks(cli.vocabulary.get()).skip(START);
    let intervals = Vec::from_iter(rows.map(|logits| intervals(cli, logits)));
    // The generator gives the same numbers on the CPU.
    let mut states = seeded_states(&Device::cpu(), batch)?;
    let mut uniforms = Matrix::<f64>::zeros(&Device::cpu(), (batch, steps))?;
    (0..steps).try_for_each(|step| uniforms.col_mut(step)?.fill_uniform(&mut states))?;
    let (uniforms, text) = (uniforms.to_vec()?, decoder.text.to_vec()?);
    let cache = decoder.cache.to_vec()?;

    let (mut drawn, mut running) = (0, Vec::new());
    for sequence in 0..batch {
        let mut context = START;
        for at in sequence * steps..(sequence + 1) * steps {
            let (token, uniform, cached) = (text[at], uniforms[at], &cache[at * WIDTH..][..WIDTH]);
            if context == FINISHED {
                ensure!(
                    token == -1 && cached == [bf16::ZERO; WIDTH],
                    "{sequence} went past its end"
                );
                continue;
            }
            let interval = intervals[context - START].iter().find(|it| it.0 as i64 == token);
            let is_right = interval.is_some_and(|(_, interval)| interval.contains(&uniform));
            ensure!(is_right, "{uniform} should not draw token {token}");
            ensure!(cached == embedding(token as usize), "the cache lacks token {token}");
            (context, drawn) = (context_after(token as usize), drawn + 1);
        }
        running.extend((context != FINISHED).then_some(sequence as i64));
    }
    let count = decoder.running.to_vec()?[0] as usize;
    ensure!(
        decoder.sequences.ids.to_vec()?[..count] == running,
        "the wrong sequences were dropped"
    );
    Ok((drawn, count))
}

/// Each token that the filters keep, with the random numbers that draw it, give or take rounding.
fn intervals(cli: &Cli, logits: &[bf16]) -> Vec<(usize, std::ops::Range<f64>)> {
    const ROUNDING: f64 = 1e-5;

    let top_k = if cli.temperature == 0.0 { 1 } else { cli.top_k.min(logits.len()) };
    let descending = |a: &usize, b: &usize| {
        logits[*b].partial_cmp(&logits[*a]).expect("no logit is NaN").then(a.cmp(b))
    };
    let mut tokens = Vec::from_iter(0..logits.len());
    tokens.select_nth_unstable_by(top_k - 1, descending);
    tokens.truncate(top_k);
    tokens.sort_by(descending);

    let (max, temperature) = (logits[tokens[0]].to_f64(), f64::from(cli.temperature).max(1e-300));
    let weight = |token: usize| ((logits[token].to_f64() - max) / temperature).exp();
    let goal = f64::from(cli.top_p) * tokens.iter().map(|&token| weight(token)).sum::<f64>();
    let mut total = 0.0;
    tokens.retain(|&token| {
        let is_kept = total == 0.0 || total < goal;
        total += if is_kept { weight(token) } else { 0.0 };
        is_kept
    });

    tokens.sort_unstable();
    let mut end = 0.0;
    Vec::from_iter(tokens.into_iter().map(|token| {
        let start = end;
        end += weight(token) / total;
        (token, start - ROUNDING..end + ROUNDING)
    }))
}

#[test]
fn checks_every_draw() -> Result<()> {
    let arguments = ["sampling", "--batch=3", "--vocabulary=9000", "--steps=4"];
    assert_eq!(run(Cli::parse_from(arguments))?, 12);
    assert_eq!(run(Cli::parse_from(arguments.iter().chain(&["--device=emulated"])))?, 12);
    Ok(())
}

#[test]
fn sequences_that_end_are_dropped() -> Result<()> {
    let arguments = ["sampling", "--batch=12", "--vocabulary=20", "--steps=30", "--top-p=1"];
    let drawn = run(Cli::parse_from(arguments))?;
    assert!((12..12 * 29).contains(&drawn), "{drawn}");
    assert_eq!(run(Cli::parse_from(arguments.iter().chain(&["--device=emulated"])))?, drawn);
    Ok(())
}
