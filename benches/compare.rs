//! cumat's side of the comparison: each case beside its limit. `compare.py` adds the peers.

mod workloads;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use cumat::Device;
use serde_json::json;

use workloads::cases;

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
    /// Write the results to this JSON file too.
    #[arg(long)]
    output: Option<PathBuf>,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let mut cli = Cli::parse();
    if cli.cases.is_empty() {
        cli.cases = cases::STANDARD.iter().map(|&case| case.into()).collect();
    }
    let device = if cli.cpu { Device::cpu() } else { Device::cuda_or_cpu()? };
    println!(
        "device: {device}\n{:<24}{:>12}{:>10}{:>10}{:>10}",
        "case", "us", "GB/s", "of limit", "MiB"
    );
    let arena = &mut cases::arena(&device, &cli.cases, cli.scale)?;
    let mut results = Vec::new();
    for case in &cli.cases {
        // The last column is a case's own operands and scratch, without the arena that all share.
        device.release_unused_memory()?;
        let before = device.memory_usage().device_bytes;
        let clock = cases::measure(arena, case, cli.scale, !cli.unchecked)?;
        let (seconds, limit) = (clock.seconds, clock.limit_seconds);
        let rate = clock.bytes as f64 / seconds / 1e9;
        let share = limit.map_or("-".into(), |limit| format!("{:.3}", limit / seconds));
        let memory = clock.device_bytes.saturating_sub(before) as f64 / f64::from(1 << 20);
        println!("{case:<24}{:>12.1}{rate:>10.1}{share:>10}{memory:>10.1}", seconds * 1e6);
        results.push(
            json!({"case": case, "bytes": clock.bytes, "cumat_s": seconds, "limit_s": limit}),
        );
    }
    if let Some(path) = cli.output {
        std::fs::write(path, serde_json::to_string(&results)?)?;
    }
    Ok(())
}
