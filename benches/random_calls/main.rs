//! cumat's side of a benchmark that cannot be tuned to: calls whose operations, types and shapes are
//! drawn from a seed. `peers/random_calls.py` adds PyTorch's side.

mod data;
mod operations;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::Parser;
use cumat::Device;
use fastrand::Rng;
use serde_json::json;

use data::Data;
use operations::{Call, OPERATIONS, Timed};

/// Calls in a row take about this long, so that the cost of the final wait does not count.
const SAMPLE_SECONDS: f64 = 0.002;

/// Times random calls of every operation's allocating form, on the GPU if there is one.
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
    #[arg(long, value_delimiter = ',', value_parser = OPERATIONS.iter().map(|it| it.0).collect::<Vec<_>>())]
    only: Vec<String>,
    /// Write the results to this JSON file too.
    #[arg(long)]
    output: Option<PathBuf>,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

fn log_uniform(rng: &mut Rng, least: usize, most: usize) -> usize {
    (least as f64 * (most as f64 / least as f64).powf(rng.f64())) as usize
}

/// Operations take turns, so that each is drawn.
fn draw(rng: &mut Rng, number: usize, most_bytes: usize) -> Call {
    let (operation, elements) = OPERATIONS[number % OPERATIONS.len()];
    let element = elements[rng.usize(..elements.len())];
    let len = log_uniform(rng, 1 << 10, most_bytes) / element.bytes();
    let cols = log_uniform(rng, 1, len.min(1 << 18));
    // Half of the widths are left as they fall, which is seldom on a whole vector.
    let cols = if cols > 16 && rng.bool() { cols / 16 * 16 } else { cols };
    Call { operation, element, rows: len / cols, cols, few: log_uniform(rng, 1, cols.min(1024)) }
}

/// The median of three samples, by the host's clock.
fn seconds(device: &Device, call: &mut Timed) -> Result<f64> {
    let mut sample = |calls: usize| -> Result<f64> {
        device.synchronize()?;
        let start = Instant::now();
        (0..calls).try_for_each(|_| call())?;
        device.synchronize()?;
        Ok(start.elapsed().as_secs_f64() / calls as f64)
    };
    sample(1)?;
    let calls = ((SAMPLE_SECONDS / sample(1)?) as usize).max(1);
    let mut times = [sample(calls)?, sample(calls)?, sample(calls)?];
    times.sort_by(f64::total_cmp);
    Ok(times[1])
}

fn main() -> Result<()> {
    let (cli, device) = (Cli::parse(), &Device::cuda_or_cpu()?);
    let (rng, most_bytes) = (&mut Rng::with_seed(cli.seed).fork(), (cli.most_mib as usize) << 20);
    let data = Data::new(device, most_bytes)?;
    println!("device: {device}");
    let mut results = Vec::new();
    for number in 0..cli.calls {
        let call = draw(rng, number, most_bytes);
        if !cli.only.is_empty() && !cli.only.iter().any(|name| name == call.operation) {
            continue;
        }
        let timed = call.prepare(&data).and_then(|mut timed| seconds(device, &mut timed));
        let seconds = timed.with_context(|| format!("in {call:?}"))?;
        let Call { operation, element, rows, cols, few } = call;
        let element = format!("{element:?}").to_lowercase();
        println!(
            "{operation:<14}{element:<5}{rows:>11} x {cols:<7}{few:>5}{:>12.1} us",
            seconds * 1e6
        );
        results.push(json!({
            "operation": operation, "element": element, "rows": rows, "cols": cols, "few": few,
            "cumat_s": seconds,
        }));
    }
    if let Some(path) = cli.output {
        std::fs::write(path, serde_json::to_string(&results)?)?;
    }
    Ok(())
}
