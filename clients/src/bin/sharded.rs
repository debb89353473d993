//! One rank of several that train a sharded table over NCCL, and check it.
//!
//! Start `sharded RANK WORLD_SIZE FILE` for each rank. Rank 0 creates the file, through which the
//! others find it. Each uses the first GPU that `CUDA_VISIBLE_DEVICES` shows it.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, bail, ensure};
use cumat::Device;
use cumat_clients::communicator::{Communicator, Rendezvous};
use cumat_clients::sharded::{Training, check_training};

const TRAINING: Training = Training { rows: 200_003, cols: 64, batch: 20_000 };

/// How long the other ranks wait for rank 0 to start.
const PATIENCE: Duration = Duration::from_secs(60);

fn publish(file: &Path) -> Result<Rendezvous> {
    ensure!(!file.exists(), "{} is from an earlier run; remove it", file.display());
    let (rendezvous, draft) = (Communicator::rendezvous()?, file.with_extension("draft"));
    // By renaming, so that nobody reads half of it.
    fs::write(&draft, rendezvous).and_then(|()| fs::rename(&draft, file))?;
    Ok(rendezvous)
}

fn await_rank_zero(file: &Path) -> Result<Rendezvous> {
    let start = Instant::now();
    while !file.exists() {
        ensure!(start.elapsed() < PATIENCE, "rank 0 has not created {}", file.display());
        thread::sleep(Duration::from_millis(20));
    }
    fs::read(file)?[..].try_into().with_context(|| format!("{} is not rank 0's", file.display()))
}

fn main() -> Result<()> {
    let [_, rank, world_size, file] = &Vec::from_iter(env::args())[..] else {
        bail!("usage: sharded RANK WORLD_SIZE FILE");
    };
    let (rank, world_size): (usize, usize) = (rank.parse()?, world_size.parse()?);
    ensure!(rank < world_size, "the rank is {rank}, but must be less than {world_size}");
    let device = Device::cuda(0)?;
    let rendezvous =
        if rank == 0 { publish(file.as_ref()) } else { await_rank_zero(file.as_ref()) }?;
    let ranks = Communicator::join(rendezvous, rank, world_size)?;
    // Kernels may load as they are needed. That waits for this rank's collectives, but with one thread
    // and one communicator, no other rank's side of those can be waiting for this rank in turn.
    check_training(device.stream(), &ranks, TRAINING).with_context(|| format!("rank {rank}"))?;
    println!("ok    rank {rank} of {world_size} trained its part as one process does, on {device}");
    Ok(())
}
