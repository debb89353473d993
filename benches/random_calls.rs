//! cumat's side of a benchmark that cannot be tuned to: calls whose operations, types, shapes, layouts and data are
//! drawn from a seed. `peers/random_calls.py` adds PyTorch's side.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use cumat::Device;
use cumat_benches::clock::Clock;
use cumat_benches::operations::{OPERATIONS, Operation, Size};
use cumat_benches::twist::Twist;
use cumat_benches::{Element, Step, Workload};
use fastrand::Rng;
use serde_json::{Value, from_value, json};

/// Calls in a row take about this long, so that the cost of the final wait does not count.
const SAMPLE_SECONDS: f64 = 0.002;
/// Some of PyTorch's calls take minutes, so it first tries these shares of a call's rows.
const TRIAL_SHARES: [usize; 2] = [1024, 32];

/// Times random calls of the operations' allocating forms, on the GPU if there is one.
#[derive(Parser)]
struct Cli {
    /// Seeds to draw calls from, or the names of calls as they are printed: OPERATION-TYPE-ROWSxCOLS-FEW-TWIST.
    #[arg(default_value = "0")]
    seeds: Vec<String>,
    /// For each seed. The default is two of each operation.
    #[arg(long, default_value_t = 2 * OPERATIONS.len())]
    calls: usize,
    /// The largest operand. Sizes are spread evenly over the orders of magnitude from 1 KiB.
    #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u32).range(1..))]
    most_mib: u32,
    /// Time only these operations, with the calls that they would get among all.
    #[arg(long, value_delimiter = ',', value_parser = OPERATIONS.iter().map(|it| it.name).collect::<Vec<_>>())]
    only: Vec<String>,
    /// Check each result first, which takes far longer than to time it.
    #[arg(long)]
    checked: bool,
    /// Compile every kernel first, on all cores. For many calls, that is quicker than each at its first use.
    #[arg(long)]
    preload: bool,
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
    let operation = &OPERATIONS[number % OPERATIONS.len()];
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

fn name_of(operation: &Operation, Size { element, rows, cols, few, twist }: Size) -> String {
    format!("{}-{element}-{rows}x{cols}-{few}-{twist:?}", operation.name).to_lowercase()
}

fn named(name: &str) -> Result<(&'static Operation, Size)> {
    let [operation, element, shape, few, twist] = name.split('-').collect::<Vec<_>>()[..] else {
        bail!("a call is OPERATION-TYPE-ROWSxCOLS-FEW-TWIST")
    };
    let operation = OPERATIONS.iter().find(|it| it.name == operation);
    let (rows, cols) = shape.split_once('x').context("a shape is ROWSxCOLS")?;
    let (rows, cols, few) = (rows.parse()?, cols.parse()?, few.parse()?);
    ensure!(rows > 0 && cols > 0 && few > 0, "sizes are positive");
    let (element, twist) = (from_value(element.into())?, from_value(twist.into())?);
    Ok((operation.context("there is no such operation")?, Size { element, rows, cols, few, twist }))
}

/// Those of a seed, or the one of a name.
fn calls_of(seed: &str, cli: &Cli) -> Result<Vec<(&'static Operation, Size)>> {
    let Ok(number) = seed.parse() else {
        return Ok(vec![named(seed).with_context(|| format!("in the name {seed}"))?]);
    };
    let (rng, most_bytes) = (&mut Rng::with_seed(number).fork(), (cli.most_mib as usize) << 20);
    let all = (0..cli.calls).map(|number| draw(rng, number, most_bytes));
    let is_wanted = |name| cli.only.is_empty() || cli.only.iter().any(|only| only == name);
    Ok(all.filter(|(operation, _)| is_wanted(operation.name)).collect())
}

/// The median of three samples, by the host's clock.
fn seconds(device: &Device, workload: &dyn Workload, is_checked: bool) -> Result<f64> {
    let mut job =
        if is_checked { workload.prepare_checked(device) } else { workload.prepare(device) }?;
    let mut sample = |calls: u64| -> Result<f64> {
        Ok(Clock::Host.time(device, calls, || job(Step::Allocate))?.as_secs_f64() / calls as f64)
    };
    sample(1)?;
    let estimate = sample(1)?;
    let calls = ((SAMPLE_SECONDS / estimate) as u64).max(1);
    let mut times =
        [if calls == 1 { estimate } else { sample(calls)? }, sample(calls)?, sample(calls)?];
    times.sort_by(f64::total_cmp);
    Ok(times[1])
}

/// Prints the call's line. A call that fails has an `error` in place of a time.
fn measure(device: &Device, operation: &Operation, size: Size, is_checked: bool) -> Value {
    let (name, workload, start) = (name_of(operation, size), operation.workload, Instant::now());
    let shares = TRIAL_SHARES.into_iter().filter(|&share| size.rows >= share);
    let trials = shares.map(|share| workload(Size { rows: size.rows / share, ..size }).describe());
    let mut call = json!({
        "call": name, "operation": operation.name, "element": size.element,
        "workload": workload(size).describe(), "trials": Vec::from_iter(trials),
    });
    match seconds(device, &*workload(size), is_checked) {
        Ok(seconds) => {
            println!("{name:<56}{:>12.1} us", seconds * 1e6);
            call["cumat_s"] = seconds.into();
        }
        Err(error) => {
            eprintln!("{name} failed: {error:#}");
            call["error"] = format!("cumat: {error:#}").into();
        }
    }
    call["cumat_wall_s"] = start.elapsed().as_secs_f64().into();
    call
}

fn main() -> Result<()> {
    let (cli, device) = (Cli::parse(), &Device::cuda_or_cpu()?);
    println!("device: {device}");
    if cli.preload {
        device.load_kernels()?;
    }
    let mut calls = Vec::new();
    for seed in &cli.seeds {
        for (operation, size) in calls_of(seed, &cli)? {
            let mut call = measure(device, operation, size, cli.checked);
            call["seed"] = seed.as_str().into();
            calls.push(call);
        }
    }
    let failures = calls.iter().filter(|it| it.get("error").is_some()).count();
    if let Some(path) = cli.output {
        std::fs::write(path, json!({"sample_s": SAMPLE_SECONDS, "calls": calls}).to_string())?;
    }
    ensure!(failures == 0, "{failures} calls failed");
    Ok(())
}
