//! Calls beside a thread that is held up in the driver, between taking its ticket and recording it.

use std::sync::{Arc, Barrier};
use std::thread;

use crate::tests::support::spy::{Call, Failure, Spread, Spy};
use crate::{Emulation, Error, Matrix, Result, Stream};

/// Runs `stalled` on a thread, and `meanwhile` while that is in its first launch. Then `later` runs
/// on another, while the launch goes on.
fn beside_a_launch<R: Send>(
    spy: &Spy,
    stalled: impl FnOnce() -> Result<()> + Send,
    meanwhile: impl FnOnce() -> Result<()>,
    later: impl FnOnce() -> Result<R> + Send,
) -> Result<R> {
    let gate = Arc::new(Barrier::new(2));
    spy.books().gate = Some(gate.clone());
    thread::scope(|scope| {
        let stalled = scope.spawn(stalled);
        gate.wait();
        let meanwhile = meanwhile();
        let later = scope.spawn(later);
        // The result is the same either way, but this lets `later` get as far as it can.
        thread::sleep(std::time::Duration::from_millis(20));
        gate.wait();
        stalled.join().unwrap().and(meanwhile).and(later.join().unwrap())
    })
}

#[test]
fn other_streams_go_on() -> Result<()> {
    let spy = Spy::emulated(Emulation::new());
    let device = spy.open().unwrap();
    let table = Matrix::from_slice(&device, (2, 1), &[1, 2])?;
    let gather = |row: usize| {
        let found = table.view().on(&Stream::new(&device)?)?.gather_rows(&[row])?;
        assert_eq!(found.to_vec()?, [row + 1]);
        Ok(())
    };
    beside_a_launch(&spy, || gather(0), || gather(1).and(device.synchronize()), || Ok(()))
}

/// Disjoint columns count as overlapping, so the later fill stands for both.
#[test]
fn a_conflicting_call_follows_a_ticket_that_has_no_event_yet() -> Result<()> {
    let spy = Spy::emulated(Emulation::new());
    let device = spy.open().unwrap();
    let mut matrix = Matrix::<u32>::zeros(&device, (2, 2))?;
    let (left, right) = matrix.split_at_col_mut(1)?;
    let (first, second) = (Stream::new(&device)?, Stream::new(&device)?);
    let (mut left, mut right) = (left.on(&first)?, right.on(&second)?);
    beside_a_launch(&spy, || left.fill(1), || Ok(()), || right.fill(2))?;
    second.synchronize()?;
    assert!(first.is_idle()?);
    assert_eq!(matrix.to_vec()?, [1, 2, 1, 2]);
    Ok(())
}

#[test]
fn a_call_whose_wait_fails_still_stands_for_the_uses_that_it_replaced() -> Result<()> {
    let spy = Spy::emulated(Emulation::new());
    let device = spy.open().unwrap();
    let mut matrix = Matrix::<u32>::zeros(&Stream::new(&device)?, (1, 2))?;
    matrix.fill(1)?;
    spy.arm(Some(Failure {
        call: Call::Wait,
        number: 0,
        spread: Spread::None,
        is_shortage: false,
    }));
    assert!(matches!(matrix.view_mut().on(device.stream())?.fill(2), Err(Error::Device { .. })));
    assert_eq!(matrix.view().on(device.stream())?.to_vec()?, [1, 1]);
    Ok(())
}
