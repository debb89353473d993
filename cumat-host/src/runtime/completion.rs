//! Waiting for a device from async code.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use super::gpu::{Signal, Ticket};
use super::{Context, Input, Stream};
use crate::base::{Fault, Result};

/// A future that completes when some queued work is done: see
/// [`MatrixBase::completion`](crate::MatrixBase::completion) and [`Stream::completion`].
///
/// It runs on any executor and borrows nothing. While it is pending, a thread of cumat's sleeps in the
/// driver, usually one for each stream that is awaited. Dropping it early is harmless, and cancels no work.
#[must_use = "futures do nothing unless they are polled"]
pub struct Completion {
    operation: &'static str,
    context: Arc<Context>,
    /// The work that has not been seen to finish, or why it cannot be awaited.
    tickets: Result<Vec<Ticket>, Fault>,
    /// Set while a thread waits for the last of the tickets.
    signal: Option<Arc<Signal>>,
}

impl Completion {
    /// For the queued writes to `input`.
    pub(crate) fn of_writes(input: Input) -> Self {
        let watched = input.stream.gpu().zip(input.access(false));
        let tickets = watched.map_or(Ok(Vec::new()), |(gpu, read)| gpu.conflicts(&read));
        Self {
            operation: "completion",
            context: input.stream.context().clone(),
            tickets,
            signal: None,
        }
    }

    pub(super) fn of_stream(stream: &Stream) -> Self {
        let tickets = stream.gpu().map(|gpu| gpu.end_of(stream.id())).into_iter().collect();
        let context = stream.context().clone();
        Self { operation: "Stream::completion", context, tickets, signal: None }
    }

    fn advance(&mut self, waker: &task::Waker) -> Poll<Result<(), Fault>> {
        let tickets = self.tickets.as_mut().map_err(|fault| fault.clone())?;
        while let (Some(gpu), Some(&ticket)) = (self.context.gpu(), tickets.last()) {
            if self.signal.is_none() && !gpu.poll(ticket)? {
                self.signal = Some(Signal::watch(&self.context, ticket)?);
            }
            if let Some(signal) = &self.signal {
                task::ready!(signal.poll(waker))?;
            }
            self.signal = None;
            tickets.pop();
        }
        Poll::Ready(Ok(()))
    }
}

impl Future for Completion {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Result<()>> {
        self.advance(context.waker()).map_err(|fault| fault.during(self.operation))
    }
}

impl fmt::Debug for Completion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Completion").finish_non_exhaustive()
    }
}
