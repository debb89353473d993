//! Awaiting a matrix or a stream.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use super::streams::busy;
use crate::tests::support::Target;
use crate::tests::support::neighbour::Blocker;
use crate::{Completion, HostMatrix, Matrix, Result};

conformance!(
    a_future_ends_with_its_work_after_few_polls,
    a_future_may_be_dropped_or_outlive_everything
);

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// The smallest executor. Returns how often it polled.
pub fn block_on(future: Completion) -> Result<usize> {
    let (waker, mut future) = (Waker::from(Arc::new(Unpark(thread::current()))), pin!(future));
    for polls in 1.. {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(result) => return result.map(|()| polls),
            Poll::Pending => thread::park(),
        }
    }
    unreachable!()
}

fn a_future_ends_with_its_work_after_few_polls(device: &Target) -> Result<()> {
    let mut host = HostMatrix::<u32>::zeros(device, (2, 100))?;
    for value in 1..4 {
        for row in 0..2 {
            host.row_mut(row)?.on(&busy(device)?)?.fill(value)?;
        }
        let mut future = host.completion();
        // A later poll with another waker must replace this one.
        let first = pin!(&mut future).poll(&mut Context::from_waker(Waker::noop()));
        assert!(first.is_pending() || host.is_ready()?);
        assert!(block_on(future)? <= 5 && host.is_ready()?);
        assert_eq!(host.as_slice()?, [value; 200]);
    }
    let stream = busy(device)?;
    assert!(block_on(stream.completion())? <= 4 && stream.is_idle()?);
    assert_eq!(block_on(stream.completion())?, 1);
    Ok(())
}

fn a_future_may_be_dropped_or_outlive_everything(device: &Target) -> Result<()> {
    let mut matrix = Matrix::<u32>::zeros(&busy(device)?, (1, 4))?;
    matrix.fill(7)?;
    let _ = pin!(matrix.completion()).poll(&mut Context::from_waker(Waker::noop()));
    assert_eq!(matrix.to_vec()?, [7; 4]);

    matrix.view_mut().on(&busy(device)?)?.fill(8)?;
    let future = matrix.completion();
    drop(matrix);
    assert!(thread::spawn(|| block_on(future)).join().unwrap()? <= 4);
    Ok(())
}

gpu_test! {
    alone fn a_future_ends_before_later_work_that_another_awaits() {
        let device = Target::cuda()?;
        let (mut matrix, stream) = (Matrix::<u8>::zeros(&device, (1, 1))?, device.foreign_stream()?);
        let poll = |future: &mut Completion| pin!(future).poll(&mut Context::from_waker(Waker::noop()));
        // Two watchers at once leave their side streams, whose creation may wait for the whole GPU.
        let mut warm_up = [busy(&device)?.completion(), busy(&device)?.completion()];
        warm_up.iter_mut().for_each(|future| drop(poll(future)));
        warm_up.into_iter().try_for_each(|future| block_on(future).map(drop))?;

        let raw = stream.gpu().unwrap().raw_stream(stream.id()).0;
        let (first, second) = (Blocker::new(), Blocker::new());
        let mut after = |blocker: &Blocker| {
            blocker.launch_on(raw);
            matrix.view_mut().on(&stream)?.lend_mut(drop).map(|()| stream.completion())
        };
        let (early, mut late) = (after(&first)?, after(&second)?);
        assert!(poll(&mut late).is_pending());
        thread::sleep(Duration::from_millis(100));
        let early = thread::spawn(|| block_on(early));
        thread::sleep(Duration::from_millis(100));
        drop(first);
        early.join().unwrap()?;
        assert!(poll(&mut late).is_pending());
        drop(second);
        block_on(late).map(drop)
    }
}
