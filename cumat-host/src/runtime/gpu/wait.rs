//! The host's waits for queued work.

use std::thread;
use std::time::{Duration, Instant};

use super::foreign::{NOT_CAPTURABLE, capture_on};
use super::{Access, Gpu, StreamId, Ticket};
use crate::base::Fault;
use crate::driver::RawEvent;

impl Gpu {
    /// Blocks until the host may make this access itself.
    pub fn wait(&self, access: &Access) -> Result<(), Fault> {
        self.conflicts(access)?.into_iter().try_for_each(|ticket| self.block_on(ticket))
    }

    /// Like [`Gpu::wait`], but it passes over work that is only being captured.
    pub(super) fn wait_for_queued(&self, access: &Access) -> Result<(), Fault> {
        self.queued_conflicts(access)?.into_iter().try_for_each(|ticket| self.block_on(ticket))
    }

    /// Whether [`Gpu::wait`] would return at once.
    pub fn is_ready(&self, access: &Access) -> Result<bool, Fault> {
        let mut tickets = self.conflicts(access)?.into_iter();
        tickets.try_fold(true, |so_far, ticket| Ok(so_far && self.poll(ticket)?))
    }

    pub fn synchronize(&self) -> Result<(), Fault> {
        self.streams()?.try_for_each(|stream| self.block_on(self.last_ticket(stream)?))
    }

    pub fn last_ticket(&self, stream: StreamId) -> Result<Ticket, Fault> {
        self.check().map(|()| Ticket { stream, number: self.timelines.get(stream).issued() })
    }

    /// What the host waits for, to see the end of a stream. Captured work has no end that it could see.
    pub fn end_of(&self, stream: StreamId) -> Result<Ticket, Fault> {
        if let Ok(Some(_)) = capture_on(&*self.driver, self.whereabouts(stream).0) {
            return Err(Fault::InvalidStream(NOT_CAPTURABLE));
        }
        self.last_ticket(stream)
    }

    /// The unfinished work that `access` must follow. It is a snapshot, so that a thread which goes
    /// on queuing work cannot keep the caller waiting.
    pub fn conflicts(&self, access: &Access) -> Result<Vec<Ticket>, Fault> {
        self.check_against_captures(&mut *self.state()?, std::slice::from_ref(access))?;
        self.queued_conflicts(access)
    }

    fn queued_conflicts(&self, access: &Access) -> Result<Vec<Ticket>, Fault> {
        let state = self.state()?;
        let conflicts = state.uses[access.slot].conflicts(&access.bytes, access.write);
        Ok(conflicts.filter(|&ticket| self.is_pending(ticket)).collect())
    }

    /// Whether the host has yet to see the ticket done.
    pub(super) fn is_pending(&self, ticket: Ticket) -> bool {
        !self.timelines.get(ticket.stream).is_done(ticket.number)
    }

    /// Whether the ticket is done.
    pub fn poll(&self, ticket: Ticket) -> Result<bool, Fault> {
        self.check()?;
        self.timelines.get(ticket.stream).poll(&*self.driver, ticket.number)
    }

    pub fn block_on(&self, ticket: Ticket) -> Result<(), Fault> {
        self.settle(ticket, |event| self.driver.synchronize(event))
    }

    /// Has `wait` wait for the ticket's event, and remembers that it is done.
    pub(super) fn settle(
        &self,
        ticket: Ticket,
        wait: impl FnOnce(RawEvent) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        if self.is_pending(ticket) {
            wait(self.event(ticket)?)?;
            self.timelines.get(ticket.stream).note_done(ticket.number);
        }
        self.check()
    }

    /// The ticket's event. If another thread is still queuing the ticket, this waits for that thread.
    pub(super) fn event(&self, ticket: Ticket) -> Result<RawEvent, Fault> {
        // Queuing takes microseconds, unless the stream's queue is full.
        const PATIENCE: Duration = Duration::from_micros(100);
        let (timeline, mut start) = (self.timelines.get(ticket.stream), None);
        while timeline.issued() < ticket.number {
            self.check()?;
            match start.get_or_insert_with(Instant::now).elapsed() < PATIENCE {
                true => thread::yield_now(),
                false => thread::sleep(PATIENCE),
            }
        }
        self.check().map(|()| timeline.event(ticket.number))
    }
}
