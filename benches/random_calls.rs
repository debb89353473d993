//! cumat's side of a benchmark that cannot be tuned to: calls whose operations, types, shapes, layouts and data are
//! drawn from a seed. `peers/random_calls.py` adds PyTorch's side.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use cumat::Device;
use cumat_benches::clock::Clock;
use cumat_benches::operations::{Operation, Size, WITH_TWINS};
use cumat_benches::twist::Twist;
use cumat_benches::{Element, Step, Workload};
use fastrand::Rng;
use serde_json::json;

/// Calls in a row take about this long, so that the cost of the final wait does not count.
const SAMPLE_SECONDS: f64 = 0.002;
/// Some of PyTorch's calls take minutes, so it first tries this share of a call's rows.
const TRIAL_SHARE: usize = 32;

/// Times random calls of the operations' allocating forms, on the GPU if there is one.
#[derive(Parser)]
struct Cli {
    #[arg(default_value_t = 0)]
    seed: u64,
    #[arg(long, default_value_t = 200)]
    calls: usize,
    /// The largest operand. Sizes are spread evenly over the orders of magnitude from 1 KiB.
    #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u32).range(1..))]
    most_mib: u32,
    /// Time only these operations, with the calls that they would get among all.
    #[arg(long, value_delimiter = ',', value_parser = WITH_TWINS.iter().map(|it| it.name).collect::<Vec<_>>())]
    only: Vec<String>,
    /// Check each result first, which takes far longer than to time it.
    #[arg(long)]
    checked: bool,
    /// Write the results, and the calls as PyTorch needs them, to this JSON file too.
    #[arg(long)]
    output: Option<PathBuf>,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

fn log_uniform(rng: &mut Rng, least: usize, most: usize) -> usize {
    (least as f64 * (most as f64 / least as f64).powf(rng.f64())) as usize
}

/// Operations take turns, so that each is drawn. Half of the calls have a twist, if their operation takes any.
fn draw(rng: &mut Rng, number: usize, most_bytes: usize) -> (&'static Operation, Size) {
    let operation = &WITH_TWINS[number % WITH_TWINS.len()];
    let twist = rng.choice(operation.twists).filter(|_| rng.bool()).map_or(Twist::Plain, |it| *it);
    let mut elements = operation.elements.to_vec();
    if twist == Twist::Normal {
        elements.retain(|it| matches!(it, Element::Bf16 | Element::F32 | Element::F64));
    }
    let any = elements[rng.usize(..elements.len())];
    let element = twist.element().filter(|it| elements.contains(it)).unwrap_or(any);
    let len = log_uniform(rng, 1 << 10, most_bytes) / element.bytes();
    let cols = log_uniform(rng, 1, len.min(1 << 18));
    // Half of the widths are left as they fall, which is seldom on a whole vector.
    let cols = if cols > 16 && rng.bool() { cols / 16 * 16 } else { cols };
    let few = log_uniform(rng, 1, cols.min(1024));
    (operation, Size { element, rows: len / cols, cols, few, twist })
}

/// The median of three samples, by the host's clock.
fn seconds(device: &Device, workload: &dyn Workload, is_checked: bool) -> Result<f64> {
    let mut job =
        if is_checked { workload.prepare_checked(device) } else { workload.prepare(device) }?;
    let mut sample = |calls: u64| -> Result<f64> {
        Ok(Clock::Host.time(device, calls, || job(Step::Allocate))?.as_secs_f64() / calls as f64)
    };
    sample(1)?;
    let calls = ((SAMPLE_SECONDS / sample(1)?) as u64).max(1);
    let mut times = [sample(calls)?, sample(calls)?, sample(calls)?];
    times.sort_by(f64::total_cmp);
    Ok(times[1])
}

fn main() -> Result<()> {
    let (cli, device) = (Cli::parse(), &Device::cuda_or_cpu()?);
    let (rng, most_bytes) = (&mut Rng::with_seed(cli.seed).fork(), (cli.most_mib as usize) << 20);
    println!("device: {device}");
    let mut calls = Vec::new();
    for number in 0..cli.calls {
        let (&Operation { name, workload, .. }, size) = draw(rng, number, most_bytes);
        if !cli.only.is_empty() && !cli.only.iter().any(|only| only == name) {
            continue;
        }
        let seconds = seconds(device, &*workload(size), cli.checked)
            .with_context(|| format!("in {name} of {size:?}"))?;
        let Size { element, rows, cols, few, twist } = size;
        println!(
            "{name:<14}{element:<5}{rows:>11} x {cols:<7}{few:>5}{:>12.1} us  {twist:?}",
            seconds * 1e6
        );
        let trial =
            (rows >= TRIAL_SHARE).then(|| workload(Size { rows: rows / TRIAL_SHARE, ..size }));
        calls.push(json!({
            "operation": name, "element": element, "rows": rows, "cols": cols, "few": few, "twist": twist,
            "cumat_s": seconds,
            "workload": workload(size).describe(), "trial": trial.map(|it| it.describe()),
        }));
    }
    if let Some(path) = cli.output {
        std::fs::write(path, json!({"sample_s": SAMPLE_SECONDS, "calls": calls}).to_string())?;
    }
    Ok(())
}
