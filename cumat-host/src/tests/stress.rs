//! Eight threads run random programs on eight streams, and all memory comes back.
//!
//! It is a binary of its own, so that nothing else allocates on a device meanwhile.

#[allow(dead_code, unused_imports, reason = "the conformance suite uses the rest")]
mod model;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use cumat::{Device, Emulation, Result, Stream};
use fastrand::Rng;

use model::Program;

const THREADS: usize = 8;

/// Several times what the longest run takes.
const PATIENCE: Duration = Duration::from_secs(150);

fn run_threads(device: &Device, seed: u64, operations: usize) -> Result<()> {
    let streams = &(0..THREADS).map(|_| Stream::new(device)).collect::<Result<Vec<_>>>()?;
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
fn stress(device: &Device, seed: u64, operations: usize) -> Result<()> {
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

#[test]
fn cpu() -> Result<()> {
    stress(&Device::cpu(), 100, 4000)
}

#[test]
fn emulated() -> Result<()> {
    stress(&Device::emulated(Emulation::new().seed(3).small_tiles()), 200, 2000)
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU and the cuda feature")]
fn cuda() -> Result<()> {
    /// The driver keeps the streams and kernels that the warm-up missed.
    const TOLERANCE: usize = 64 << 20;
    let device = Device::cuda(0)?;
    stress(&device, 300, 8000)?;
    let before = free_bytes();
    stress(&device, 400, 100_000)?;
    let after = free_bytes();
    assert!(after + TOLERANCE >= before, "free memory fell from {before} to {after} bytes");
    Ok(())
}

/// The driver's own count, for the first GPU.
#[cfg(feature = "cuda")]
fn free_bytes() -> usize {
    use cust::sys::{self, CUresult::CUDA_SUCCESS};
    let (mut gpu, mut context, mut free, mut total) = (0, std::ptr::null_mut(), 0, 0);
    // SAFETY: the pointers are to live variables, and the context is retained while it is current.
    unsafe {
        assert_eq!(sys::cuDeviceGet(&raw mut gpu, 0), CUDA_SUCCESS);
        assert_eq!(sys::cuDevicePrimaryCtxRetain(&raw mut context, gpu), CUDA_SUCCESS);
        assert_eq!(sys::cuCtxPushCurrent_v2(context), CUDA_SUCCESS);
        assert_eq!(sys::cuMemGetInfo_v2(&raw mut free, &raw mut total), CUDA_SUCCESS);
        assert_eq!(sys::cuCtxPopCurrent_v2(&raw mut context), CUDA_SUCCESS);
        assert_eq!(sys::cuDevicePrimaryCtxRelease_v2(gpu), CUDA_SUCCESS);
    }
    free
}

#[cfg(not(feature = "cuda"))]
fn free_bytes() -> usize {
    unreachable!("this build cannot open a GPU")
}
