//! A language model server's loop, with continuous batching. Each step is one replay of one graph.

mod check;
#[path = "../common/mod.rs"]
mod common;
mod engine;
mod model;

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use cumat::{Device, Graph};
use cumat_example_kernels::paging::PAGE;
use fastrand::Rng;

use check::Reference;
use common::{DeviceKind, open_device};
use engine::Engine;
use model::{END_TOKEN, Model, WIDTH, key_and_value, random_logits};

/// The most that a request asks for.
const MAX_TOKENS: usize = 40;

/// Requests with their own options and seeds come and go. Each step draws a token for each, and writes its key
/// and value to a paged `fp8` cache. The host follows every request, and checks its tokens and its pages.
#[derive(Parser)]
struct Cli {
    /// Places in the batch.
    #[arg(long, default_value = "64")]
    batch: NonZeroUsize,
    /// Tokens in the vocabulary.
    #[arg(long, default_value = "128256")]
    vocabulary: NonZeroUsize,
    /// Steps to time.
    #[arg(long, default_value = "100")]
    steps: NonZeroUsize,
    /// What most requests divide the logits by. Zero always draws the largest.
    #[arg(long, default_value_t = 0.8)]
    temperature: f32,
    /// Most keep this many of the likeliest tokens.
    #[arg(long, default_value_t = 50)]
    top_k: usize,
    /// Of those, most keep the fewest that have this share.
    #[arg(long, default_value_t = 0.9)]
    top_p: f32,
    /// The default is the GPU if the machine has one, and otherwise the CPU.
    #[arg(long)]
    device: Option<DeviceKind>,
}

#[derive(Clone, Copy)]
struct Request {
    seed: u64,
    max_tokens: usize,
    temperature: f32,
    top_k: usize,
    top_p: f32,
    /// Repetition, frequency and presence.
    penalties: [f32; 3],
}

impl Request {
    fn random(cli: &Cli, rng: &mut Rng) -> Self {
        fn mostly<T>(rng: &mut Rng, usual: T, other: T) -> T {
            if rng.u8(..4) == 0 { other } else { usual }
        }
        Self {
            seed: rng.u64(..),
            max_tokens: rng.usize(1..=MAX_TOKENS),
            temperature: mostly(rng, cli.temperature, 0.0),
            top_k: mostly(rng, cli.top_k, cli.top_k.div_ceil(2)),
            top_p: mostly(rng, cli.top_p, 1.0),
            penalties: [mostly(rng, 1.0, 1.2), mostly(rng, 0.0, 0.3), mostly(rng, 0.0, 0.5)],
        }
    }
}

/// What the host knows of a request that has a place.
struct Running {
    request: Request,
    pages: Vec<i32>,
    tokens: Vec<usize>,
}

impl Running {
    fn has_ended(&self) -> bool {
        self.tokens.last() == Some(&END_TOKEN) || self.tokens.len() == self.request.max_tokens
    }

    fn check(&self, engine: &Engine, reference: &Reference) -> Result<()> {
        let slot = |position: usize| self.pages[position / PAGE] as usize * PAGE + position % PAGE;
        let [keys, values] = engine.cached(&Vec::from_iter((0..self.tokens.len()).map(slot)))?;
        for ((&token, key), value) in
            self.tokens.iter().zip(keys.chunks(WIDTH)).zip(values.chunks(WIDTH))
        {
            ensure!([key, value].concat() == key_and_value(token), "the cache lacks token {token}");
        }
        reference.check(&self.request, &self.tokens)
    }
}

fn main() -> Result<()> {
    run(Cli::parse()).map(drop)
}

/// Returns how many requests ended, and how many tokens were drawn.
fn run(cli: Cli) -> Result<(usize, usize)> {
    let (device, logits) = (&open_device(cli.device)?, random_logits(cli.vocabulary.get()));
    let mut engine = Engine::new(device, Model::new(device, &logits)?, cli.batch.get())?;
    let (reference, rng) = (Reference::new(&logits, cli.top_k), &mut Rng::with_seed(1));
    // The CPU launches nothing, so it needs no graph.
    let graph =
        (*device != Device::cpu()).then(|| Graph::capture(device, || engine.step())).transpose()?;
    let step = |engine: &mut Engine| {
        graph.as_ref().map_or_else(|| engine.step(), Graph::replay)?;
        engine.tokens.to_vec()
    };
    // With every place idle, the first step only warms up.
    step(&mut engine)?;

    let mut places = Vec::from_iter((0..cli.batch.get()).map(|_| None::<Running>));
    let mut free_pages = Vec::from_iter(0..engine.pages() as i32);
    let (mut ended, mut drawn, mut elapsed) = (0, 0, Duration::ZERO);
    for _ in 0..cli.steps.get() {
        // A free place gets a request at every other step, on average.
        for (place, running) in places.iter_mut().enumerate() {
            if running.is_none() && (place == 0 || rng.bool()) {
                let request = Request::random(&cli, rng);
                let pages =
                    free_pages.split_off(free_pages.len() - request.max_tokens.div_ceil(PAGE));
                engine.admit(place, &request, &pages)?;
                *running = Some(Running { request, pages, tokens: Vec::new() });
            }
        }
        let start = Instant::now();
        let tokens = step(&mut engine)?;
        elapsed += start.elapsed();
        for (place, (running, token)) in places.iter_mut().zip(tokens).enumerate() {
            ensure!(
                running.is_some() == (token >= 0),
                "place {place} drew {token}; are the options in range?"
            );
            running.iter_mut().for_each(|it| it.tokens.push(token as usize));
            drawn += usize::from(running.is_some());
            if let Some(done) = running.take_if(|it| it.has_ended()) {
                done.check(&engine, &reference)?;
                engine.release(place)?;
                free_pages.extend(done.pages);
                ended += 1;
            }
        }
    }
    places.iter().flatten().try_for_each(|it| it.check(&engine, &reference))?;
    println!(
        "checked: all {drawn} draws and their pages match the host, and {ended} requests have ended"
    );
    println!(
        "time: {:.1} us a step, with the download of its tokens",
        elapsed.as_secs_f64() * 1e6 / cli.steps.get() as f64
    );
    Ok((ended, drawn))
}

#[test]
fn a_graph_serves_as_plain_calls_do() -> Result<()> {
    for (sizes, least) in [
        (["--batch=3", "--vocabulary=9000", "--steps=4"], 0),
        (["--batch=6", "--vocabulary=20", "--steps=40"], 7),
    ] {
        let arguments = ["sampling"].iter().chain(&sizes);
        let counts @ (ended, drawn) = run(Cli::parse_from(arguments.clone()))?;
        assert!(ended >= least && drawn > ended, "{counts:?}");
        assert_eq!(run(Cli::parse_from(arguments.chain(&["--device=emulated"])))?, counts);
    }
    Ok(())
}
