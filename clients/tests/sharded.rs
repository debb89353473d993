//! The sharded table, with a thread for each rank and channels in place of NCCL.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use cumat::{Device, Emulation, Matrix, Pod, View};
use cumat_clients::sharded::{AllToAll, Shares, Training, check_training};

const TRAINING: Training = Training { rows: 401, cols: 4, batch: 50 };

/// One rank's ends of a channel to each rank, and of one from each.
struct Channels {
    rank: usize,
    to: Vec<Sender<Vec<u8>>>,
    from: Vec<Receiver<Vec<u8>>>,
    /// Whether the shares that arrive are put in the wrong order.
    is_faulty: bool,
}

impl AllToAll for Channels {
    fn rank(&self) -> usize {
        self.rank
    }

    fn world_size(&self) -> usize {
        self.to.len()
    }

    fn all_to_all<T: Pod>(
        &self,
        src: View<T>,
        sent: &Shares,
        received: &Shares,
    ) -> Result<Matrix<T>> {
        // As NCCL's transport does, which needs rows with no gaps.
        src.reshape((1, sent.total() * src.ncols()))?;
        for (rank, channel) in self.to.iter().enumerate() {
            channel.send(bytemuck::cast_slice(&src.rows(sent.of(rank))?.to_vec()?).to_vec())?;
        }
        let mut shares = Vec::new();
        for (rank, channel) in self.from.iter().enumerate() {
            let share: Vec<T> =
                bytemuck::pod_collect_to_vec(&channel.recv_timeout(Duration::from_secs(60))?);
            ensure!(share.len() == received.of(rank).len() * src.ncols(), "the shares disagree");
            shares.push(share);
        }
        if self.is_faulty && src.ncols() > 1 {
            shares.reverse();
        }
        Ok(Matrix::from_slice(src.stream(), (received.total(), src.ncols()), &shares.concat())?)
    }
}

/// Each rank's result.
fn train(world_size: usize, open: fn() -> Device, is_faulty: bool) -> Vec<Result<()>> {
    let unconnected = |rank| Channels { rank, to: Vec::new(), from: Vec::new(), is_faulty };
    let mut ranks = Vec::from_iter((0..world_size).map(unconnected));
    for pair in 0..world_size * world_size {
        let (sender, receiver) = channel();
        ranks[pair / world_size].to.push(sender);
        ranks[pair % world_size].from.push(receiver);
    }
    let start = |rank| thread::spawn(move || check_training(open().stream(), &rank, TRAINING));
    let threads = Vec::from_iter(ranks.into_iter().map(start));
    threads.into_iter().map(|thread| thread.join().expect("a rank panicked")).collect()
}

#[test]
fn any_number_of_ranks_train_as_one_process_does() -> Result<()> {
    (1..=3).flat_map(|world_size| train(world_size, Device::cpu, false)).collect()
}

#[test]
fn two_emulated_gpus_train_as_one_process_does() -> Result<()> {
    train(2, || Device::emulated(Emulation::new()), false).into_iter().collect()
}

#[test]
fn rows_that_go_astray_are_noticed() {
    for result in train(2, Device::cpu, true) {
        assert!(result.unwrap_err().to_string().contains("of the lookup of step 0"));
    }
}
