//! Eight threads run random programs on eight streams, and all memory comes back.
//!
//! Each has a process of its own, so that nothing else allocates meanwhile.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use crate::tests::model::Program;
use crate::tests::support::{Target, heap, isolated, neighbour};
use crate::{Matrix, Result};

const THREADS: usize = 8;

/// Several times what the longest run takes.
const PATIENCE: Duration = Duration::from_secs(150);

fn run_threads(device: &Target, seed: u64, operations: usize) -> Result<()> {
    let streams = &(0..THREADS).map(|_| device.new_stream()).collect::<Result<Vec<_>>>()?;
    let shared = &Program::new_pool(device.stream(), &mut Rng::with_seed(seed))?;
    thread::scope(|scope| {
        let threads = Vec::from_iter((seed + 1..).take(THREADS).map(|seed| {
            let program = Program { seed, streams, shared, leaks: false };
            scope.spawn(move || program.run(operations / THREADS))
        }));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })?;
    shared.iter().try_for_each(|operand| operand.lock().unwrap().check(&"shared"))
}

/// Fails on a wrong result, a hang or a leak.
fn stress(device: &Target, seed: u64, operations: usize) -> Result<()> {
    device.release_unused_memory()?;
    let before = device.memory_usage();

    let ((sender, receiver), theirs) = (mpsc::channel(), device.clone());
    thread::spawn(move || sender.send(run_threads(&theirs, seed, operations)));
    match receiver.recv_timeout(PATIENCE) {
        Ok(result) => result?,
        Err(RecvTimeoutError::Timeout) => panic!("the threads have hung"),
        Err(RecvTimeoutError::Disconnected) => panic!("a thread has panicked"),
    }

    device.release_unused_memory()?;
    assert_eq!(device.memory_usage(), before);
    Ok(())
}

/// The CPU counts no memory of its own, so this watches the heap.
#[test]
fn cpu() -> Result<()> {
    isolated(|| {
        /// Less than the smallest operand. Idle threads may still be tidying up.
        const TOLERANCE: usize = 4 << 10;
        let device = &Target::cpu();
        stress(device, 50, 400)?;
        let before = heap::live_bytes();
        stress(device, 100, 4000)?;
        let after = heap::live_bytes();
        assert!(after <= before + TOLERANCE, "the heap grew from {before} to {after} bytes");
        let _seen = Matrix::<u16>::zeros(device, (1, 3000))?;
        assert!(heap::live_bytes() > after + TOLERANCE, "a leak would go unnoticed");
        Ok(())
    })
}

#[test]
fn emulated() -> Result<()> {
    isolated(|| stress(&Target::small_tiles(3), 200, 2000))
}

gpu_test! { alone fn cuda() { isolated(|| stress_a_gpu(&Target::cuda()?)) } }

fn stress_a_gpu(device: &Target) -> Result<()> {
    /// The driver keeps the streams and kernels that the warm-up missed.
    const TOLERANCE: usize = 64 << 20;
    stress(device, 300, 8000)?;
    let before = neighbour::free_bytes();
    let rounds = std::env::var("CUMAT_STRESS_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    (0..rounds).try_for_each(|round| stress(device, 400 + 100 * round, 100_000))?;
    let after = neighbour::free_bytes();
    assert!(after + TOLERANCE >= before, "free memory fell from {before} to {after} bytes");
    Ok(())
}
