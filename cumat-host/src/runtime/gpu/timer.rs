//! Timing a stream by the device's clock.

use std::time::Duration;

use super::{Gpu, StreamId, Ticket, recorder};
use crate::base::Fault;
use crate::driver::{EventKind, RawEvent};

/// A running timer.
pub(crate) struct Timer<'a> {
    gpu: &'a Gpu,
    stream: StreamId,
    events: [RawEvent; 2],
}

impl Gpu {
    pub fn start_timer(&self, stream: StreamId) -> Result<Timer<'_>, Fault> {
        recorder::check_closed()?;
        let events = self.take_events(EventKind::Timed, 2)?;
        let timer = Timer { gpu: self, stream, events: [events[0], events[1]] };
        timer.stamp(events[0]).map(|_| timer)
    }
}

impl Timer<'_> {
    /// Returns the ticket that the event follows.
    fn stamp(&self, event: RawEvent) -> Result<Ticket, Fault> {
        let turn = self.gpu.running_turn(self.stream)?;
        self.gpu.driver.record(event, turn.raw()).map(|()| turn.last_ticket())
    }

    pub fn stop(self) -> Result<Duration, Fault> {
        let ([start, end], driver) = (self.events, &self.gpu.driver);
        let last = self.stamp(end)?;
        driver.synchronize(end)?;
        self.gpu.report_stream(last)?;
        driver.elapsed(start, end)
    }
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.gpu.return_events(EventKind::Timed, self.events);
    }
}
