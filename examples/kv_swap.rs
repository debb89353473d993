//! Swaps blocks of a KV cache between a pool on the device and a larger one in host memory.

mod common;

use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use cumat::{HostMatrix, Matrix};
use fastrand::Rng;

use common::{DeviceKind, open_device};

/// At each step, evicts some blocks of a KV cache to the host and brings others in, both at once.
/// At the end it checks every block against a model on the host.
#[derive(Parser)]
struct Cli {
    /// The size of a block, in KiB.
    #[arg(long, default_value = "256")]
    block_kib: NonZeroUsize,
    /// Blocks that go each way at each step. The device holds four times as many, the host eight.
    #[arg(long, default_value = "64")]
    blocks: NonZeroUsize,
    /// Steps to time.
    #[arg(long, default_value = "50")]
    steps: NonZeroUsize,
    /// The default is the GPU if the machine has one, and otherwise the CPU.
    #[arg(long)]
    device: Option<DeviceKind>,
}

/// No two words of any two blocks are alike, as long as both pools have under 2^32.
fn contents(block: usize, words: usize) -> impl Iterator<Item = u32> {
    (block * words..(block + 1) * words).map(|word| word as u32)
}

fn main() -> Result<()> {
    run(Cli::parse()).map(drop)
}

/// Returns how many blocks it checked.
fn run(cli: Cli) -> Result<usize> {
    let device = &open_device(cli.device)?;
    let (blocks, words) = (cli.blocks.get(), cli.block_kib.get().saturating_mul(256));
    let mut cache = Matrix::zeros(device, (blocks.saturating_mul(4), words))?;
    let mut backing = HostMatrix::zeros(device, (8 * blocks, words))?;
    // The model: which block's contents each row holds.
    let (mut in_cache, mut in_backing) =
        (Vec::from_iter(0..4 * blocks), Vec::from_iter(4 * blocks..12 * blocks));
    let expected =
        |model: &[usize]| Vec::from_iter(model.iter().flat_map(|&block| contents(block, words)));
    cache.copy_from_slice(&expected(&in_cache))?;
    backing.copy_from_slice(&expected(&in_backing))?;

    let rng = &mut Rng::with_seed(0);
    let (mut cache_rows, mut backing_rows) =
        (Vec::from_iter(0..4 * blocks), Vec::from_iter(0..8 * blocks));
    let mut step = || {
        rng.shuffle(&mut cache_rows);
        rng.shuffle(&mut backing_rows);
        let outgoing = Vec::from_iter((0..blocks).map(|i| (cache_rows[i], backing_rows[i])));
        let incoming =
            Vec::from_iter((blocks..2 * blocks).map(|i| (backing_rows[i], cache_rows[i])));
        outgoing.iter().for_each(|&(from, to)| in_backing[to] = in_cache[from]);
        incoming.iter().for_each(|&(from, to)| in_cache[to] = in_backing[from]);
        cache.exchange_rows(&mut backing, &outgoing, &incoming)
    };
    // The first step loads the kernel.
    step()?;
    device.synchronize()?;
    let start = Instant::now();
    (0..cli.steps.get()).try_for_each(|_| step())?;
    device.synchronize()?;
    let rate = cli.steps.get() as f64 * (blocks * words * 4) as f64 / start.elapsed().as_secs_f64();

    ensure!(cache.to_vec()? == expected(&in_cache), "the cache is wrong");
    ensure!(backing.as_slice()? == expected(&in_backing), "the host pool is wrong");
    println!(
        "checked: all {} blocks match the model\nthroughput: {:.2} GB/s each way",
        12 * blocks,
        rate / 1e9
    );
    Ok(12 * blocks)
}

#[test]
fn checks_every_block() -> Result<()> {
    let arguments = ["kv_swap", "--block-kib=3", "--blocks=5", "--steps=4"];
    assert_eq!(run(Cli::parse_from(arguments))?, 60);
    assert_eq!(run(Cli::parse_from(arguments.iter().chain(&["--device=emulated"])))?, 60);
    Ok(())
}
