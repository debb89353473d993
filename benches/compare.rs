//! cumat's side of the comparison: each case beside its limit. `compare.py` adds the peers.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use cumat::Device;
use cumat_benches::Step;
use cumat_benches::cases::{BULK, Case, STEPS};
use serde_json::{Value, json};

/// Times cases beside their limits on the GPU if there is one, and checks each result.
#[derive(Parser)]
struct Cli {
    /// The default is every standard case.
    cases: Vec<String>,
    /// Make each case this many times as large.
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Run on the CPU, even if there is a GPU.
    #[arg(long)]
    cpu: bool,
    /// Do not check the results, which takes most of the time at a large scale.
    #[arg(long)]
    unchecked: bool,
    /// Write the results, and the cases as the peers need them, to this JSON file too.
    #[arg(long)]
    output: Option<PathBuf>,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

/// Prints the case's line of the table.
fn measure(device: &Device, name: &str, case: Case, is_checked: bool) -> Result<Value> {
    let Case { workload, timing, limit } = case;
    // Nothing is made, checked or freed between the two timings, so the host is equally busy for both.
    let limit_job = limit.as_ref().map(|it| it.workload.prepare(device)).transpose()?;
    device.release_unused_memory()?;
    let before = device.memory_usage().device_bytes;
    let mut job = match is_checked && workload.accumulates() {
        true => workload.prepare_checked(device)?,
        false => workload.prepare(device)?,
    };
    let seconds = timing.seconds(device, || job(Step::Reuse))?;
    // The operands and the scratch.
    let memory =
        device.memory_usage().device_bytes.saturating_sub(before) as f64 / f64::from(1 << 20);
    let mut limit_seconds = None;
    if let (Some(limit), Some(mut job)) = (&limit, limit_job) {
        limit_seconds = Some(limit.calls * timing.seconds(device, || job(Step::Reuse))?);
    }
    if is_checked && !workload.accumulates() {
        job(Step::Check)?;
    }

    let rate = workload.bytes() as f64 / seconds / 1e9;
    let share = limit_seconds.map_or("-".into(), |limit| format!("{:.3}", limit / seconds));
    println!("{name:<32}{:>12.1}{rate:>10.1}{share:>10}{memory:>10.1}", seconds * 1e6);
    Ok(json!({
        "case": name,
        "is_bulk": BULK.contains(&name),
        "bytes": workload.bytes(),
        "cumat_s": seconds,
        "limit_s": limit_seconds,
        "for_peers": {
            "workload": workload.describe(),
            "timing": timing,
            "limit_is_empty_launch": limit.is_some_and(|it| it.is_empty_launch),
        },
    }))
}

fn main() -> Result<()> {
    let mut cli = Cli::parse();
    if cli.cases.is_empty() {
        cli.cases = BULK.iter().chain(STEPS).map(|&name| name.into()).collect();
    }
    let cases =
        cli.cases.iter().map(|name| Case::named(name, cli.scale)).collect::<Result<Vec<_>>>()?;
    let device = if cli.cpu { Device::cpu() } else { Device::cuda_or_cpu()? };
    println!(
        "device: {device}\n{:<32}{:>12}{:>10}{:>10}{:>10}",
        "case", "us", "GB/s", "of limit", "MiB"
    );
    let mut results = Vec::new();
    for (name, case) in cli.cases.iter().zip(cases) {
        if case.workload.needs_gpu() && device == Device::cpu() {
            println!("{name:<32} needs a GPU");
            continue;
        }
        let result = measure(&device, name, case, !cli.unchecked);
        results.push(result.with_context(|| format!("in case {name}"))?);
    }
    if let Some(path) = cli.output {
        std::fs::write(path, serde_json::to_string(&results)?)?;
    }
    Ok(())
}
