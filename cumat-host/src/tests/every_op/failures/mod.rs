//! Tests that make the driver fail, call by call, under every operation.

mod after_fault;
mod steps;
mod sweep;

use sweep::{Scenario, sweep};

use crate::base::Fault;
use crate::driver::Card;
use crate::tests::support::spy::{Call, Failure, Spread, Spy};
use crate::{Emulation, Error, Result, Stream};

/// Even tiny matrices take several chunks, stages and batches.
fn in_small_batches(mut spy: Spy) -> Spy {
    spy.card.small_batches = true;
    spy
}

fn emulated() -> Spy {
    in_small_batches(Spy::emulated(Emulation::new().seed(1).small_tiles()))
}

fn sweep_fully(spread: Spread, is_shortage: bool, methods: usize) {
    let spy = emulated();
    let mut failed = sweep(&spy, Scenario::paths(), usize::MAX, spread, is_shortage);
    failed.extend(sweep(&spy, Scenario::operations(), 3, spread, is_shortage));
    assert_eq!(failed.len(), methods, "{failed:?} were reached");
}

const METHODS: usize = Call::Launch as usize + 1;

#[test]
fn any_one_call_may_fail() {
    sweep_fully(Spread::None, false, METHODS);
}

#[test]
fn memory_may_be_short_for_a_moment() {
    sweep_fully(Spread::None, true, sweep::TAKE_MEMORY.len());
}

#[test]
fn memory_may_run_out_at_any_point() {
    sweep_fully(Spread::SameCall, true, sweep::TAKE_MEMORY.len());
}

#[test]
fn the_device_may_die_at_any_point() {
    sweep_fully(Spread::Everything, false, METHODS);
}

/// For each method, only a scenario's last call fails, and for memory its first too.
fn sweep_briefly(spy: Spy) -> Result<()> {
    let (spy, all) = (in_small_batches(spy), || Scenario::paths().chain(Scenario::operations()));
    let failed = sweep(&spy, all(), 1, Spread::None, false);
    assert!(failed.is_superset(&[Call::Launch, Call::Copy, Call::Record].into()));
    // Matrices this small are kept as spares, if the card has any.
    assert!(failed.contains(&Call::Free) || spy.card.spare_bytes > 0);
    assert_eq!(sweep(&spy, all(), 2, Spread::SameCall, true).len(), sweep::TAKE_MEMORY.len());
    Ok(())
}

#[test]
fn calls_may_fail_with_the_tiles_of_a_gpu() -> Result<()> {
    sweep_briefly(Spy::emulated(Emulation::new().seed(2)))
}

#[test]
fn calls_may_fail_with_spare_memory() -> Result<()> {
    let mut spy = emulated();
    spy.card.spare_bytes = Card::H100.spare_bytes;
    sweep_briefly(spy)
}

gpu_test! { alone fn calls_may_fail_on_cuda() { sweep_briefly(Spy::cuda()) } }

gpu_test! {
    alone fn calls_may_fail_on_cuda_with_no_spare_memory() {
        let mut spy = Spy::cuda();
        spy.card.spare_bytes = 0;
        sweep_briefly(spy)
    }
}

fn once(call: Call, number: usize) -> Option<Failure> {
    Some(Failure { call, number, spread: Spread::None, is_shortage: false })
}

#[test]
fn a_stream_or_a_timer_that_fails_to_start_loses_no_handle() -> Result<()> {
    let handles_after = |failures: &[(Call, usize)]| {
        let spy = emulated();
        let device = spy.open().unwrap();
        let start = || Stream::new(&device)?.time(|| Result::<()>::Ok(()));
        for &(call, number) in failures {
            spy.arm(once(call, number));
            assert!(matches!(start(), Err(Error::Device { .. })), "{call:?} {number}");
        }
        spy.arm(None);
        start().map(|_| spy.books().handles())
    };
    let failures = [
        (Call::CreateEvent, 10),
        (Call::CreateStream, 0),
        (Call::CreateEvent, 1),
        (Call::Record, 0),
    ];
    assert_eq!(handles_after(&failures)?, handles_after(&[])?);
    Ok(())
}

#[test]
fn a_device_that_fails_to_open_is_an_error() {
    for (call, number) in [(Call::CreateEvent, 0), (Call::CreateEvent, 10), (Call::CreateStream, 0)]
    {
        let spy = emulated();
        spy.arm(once(call, number));
        assert!(matches!(spy.open(), Err(Fault::Device(_))));
    }
}
