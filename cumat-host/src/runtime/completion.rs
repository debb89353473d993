//! Waiting for a device from async code.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use super::gpu::{Signal, Source};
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
    /// The work, or why it cannot be awaited.
    sources: Result<Vec<Source>, Fault>,
    /// How many of those have been seen to finish.
    finished: usize,
    /// Set while a thread waits for the next.
    signal: Option<Arc<Signal>>,
}

impl Completion {
    /// For the queued writes to `input`.
    pub(crate) fn of_writes(input: Input) -> Self {
        let watched = input.stream.gpu().zip(input.access(false));
        let sources = watched.map_or(Ok(Vec::new()), |(gpu, read)| gpu.sources(&read));
        Self::new("completion", input.stream, sources)
    }

    pub(super) fn of_stream(stream: &Stream) -> Self {
        let end = stream.gpu().map(|gpu| gpu.end_of_replays(stream.id()).map(Source::Calls));
        Self::new("Stream::completion", stream, end.into_iter().collect())
    }

    fn new(operation: &'static str, stream: &Stream, sources: Result<Vec<Source>, Fault>) -> Self {
        Self { operation, context: stream.context().clone(), sources, finished: 0, signal: None }
    }

    fn advance(&mut self, waker: &task::Waker) -> Poll<Result<(), Fault>> {
        let sources = self.sources.as_ref().map_err(Fault::clone)?;
        let Some(gpu) = self.context.gpu() else { return Poll::Ready(Ok(())) };
        for ticket in sources.iter().filter_map(Source::ticket).skip(self.finished) {
            if self.signal.is_none() && !gpu.poll(ticket)? {
                self.signal = Some(Signal::watch(&self.context, ticket)?);
            }
            if let Some(signal) = &self.signal {
                task::ready!(signal.poll(waker))?;
            }
            (self.signal, self.finished) = (None, self.finished + 1);
        }
        Poll::Ready(gpu.report(sources))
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
