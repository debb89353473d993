//! Whole steps of the jobs in the guide, which must run without the host ever waiting for them.

mod embedding;
mod experts;
mod graph_minibatch;

use crate::tests::support::Target;
use crate::tests::support::spy::{Call, Spy};
use crate::{Emulation, Result};

/// Steps that are queued after the first, which loads kernels and takes scratch memory.
const STEPS: usize = 4;

/// Runs a job on an emulated GPU with a real one's tuning, and on one that takes the paths of large
/// inputs.
fn on_each_tuning(job: fn(&Spy, &Target) -> Result<()>) -> Result<()> {
    [Emulation::new(), Emulation::new().small_tiles()].into_iter().try_for_each(|emulation| {
        let spy = Spy::emulated(emulation);
        job(&spy, &spy.open().unwrap())
    })
}

/// Runs steps `0..=STEPS`. After the first, each may only queue work on the device: it makes no wait,
/// no copy, which a download would be, and no allocation.
///
/// The emulator runs work as late as it can, so a step cannot find a result ready by luck.
#[track_caller]
fn run_without_waits(
    spy: &Spy,
    device: &Target,
    mut step: impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    let count = |call| spy.books().calls.get(&call).copied().unwrap_or(0);
    step(0)?;
    for number in 1..=STEPS {
        spy.arm(None);
        step(number)?;
        let calls = [Call::Synchronize, Call::Copy, Call::CopyBatch, Call::Allocate];
        assert_eq!(calls.map(|call| (call, count(call))), calls.map(|call| (call, 0)));
        assert!(count(Call::Launch) > 0);
    }
    device.synchronize()?;
    assert!(count(Call::Synchronize) > 0, "a wait must count, and the steps still be queued");
    Ok(())
}
