//! Kernels that wait for one another on the emulator.

// The emulator checks these kernels.
#![allow(clippy::undocumented_unsafe_blocks)]

use super::poll_kernels::{self as kernels, GLOBAL_ATOMIC, PLAIN_LOAD, SHARED_ATOMIC, WHOLE_BLOCK};
use crate::tests::support::assert_error;
use crate::{Device, Emulation, Grid, Matrix, Result, SharedLen};

fn run_wait(seed: u64, way: u32, is_set: bool) -> Result<Vec<u32>> {
    let device = &Device::emulated(Emulation::new().seed(seed));
    let mut flags = Matrix::zeros(device, (1, 1))?;
    let arguments = (way, u32::from(is_set), &mut flags, SharedLen(1));
    unsafe { load!(device, kernels::wait)?.launch(Grid::new(1, 64), arguments) }?;
    flags.to_vec()
}

#[test]
fn a_poll_that_never_ends_is_a_deadlock() {
    for (way, call) in [
        (GLOBAL_ATOMIC, "`ViewMut::atomic_add` at"),
        (SHARED_ATOMIC, "`Shared::atomic_max` at"),
        (WHOLE_BLOCK, "`ViewMut::atomic_cas` at"),
        (PLAIN_LOAD, "`View::load` at"),
    ] {
        assert_error(
            run_wait(0, way, false),
            &["wait: block 0, thread 0", call, "deadlock: it polls"],
        );
    }
}

#[test]
fn a_poll_lets_the_thread_that_ends_it_run() -> Result<()> {
    for way in [GLOBAL_ATOMIC, SHARED_ATOMIC, WHOLE_BLOCK] {
        for seed in 0..8 {
            assert_eq!(run_wait(seed, way, true)?, [1]);
        }
    }
    Ok(())
}

#[test]
fn a_long_loop_is_no_poll() -> Result<()> {
    let device = &Device::emulated(Emulation::new());
    let function = load!(device, kernels::find_no_larger)?;
    let mut largest = Matrix::zeros(device, (1, 1))?;
    unsafe { function.launch(Grid::new(1, 32), (&mut largest,)) }?;
    assert_eq!(largest.to_vec()?, [8_999_999]);
    Ok(())
}
