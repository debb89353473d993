//! The host's waits for queued work.

use super::foreign::NOT_CAPTURABLE;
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
        let streams = self.state()?.timelines.len() as u32;
        (0..streams).try_for_each(|stream| self.block_on(self.last_ticket(StreamId(stream))?))
    }

    pub fn last_ticket(&self, stream: StreamId) -> Result<Ticket, Fault> {
        Ok(Ticket { stream, number: self.state()?.timeline(stream).issued })
    }

    /// What the host waits for, to see the end of a stream. Captured work has no end that it could see.
    pub fn end_of(&self, stream: StreamId) -> Result<Ticket, Fault> {
        if let Ok(Some(_)) = self.state()?.capture_on(&*self.driver, stream) {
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
        Ok(conflicts.filter(|&ticket| state.is_pending(ticket)).collect())
    }

    pub fn block_on(&self, ticket: Ticket) -> Result<(), Fault> {
        self.settle(ticket, |event| self.driver.synchronize(event).map(|()| true)).map(drop)
    }

    /// Whether the ticket is done.
    pub fn poll(&self, ticket: Ticket) -> Result<bool, Fault> {
        self.settle(ticket, |event| self.driver.is_done(event))
    }

    /// Asks `is_done` about the ticket's event, without the lock, and remembers a yes.
    pub(super) fn settle(
        &self,
        ticket: Ticket,
        is_done: impl FnOnce(RawEvent) -> Result<bool, Fault>,
    ) -> Result<bool, Fault> {
        let mut state = self.state()?;
        if !state.is_pending(ticket) {
            return Ok(true);
        }
        let event = state.timeline(ticket.stream).event(ticket.number);
        drop(state);
        if !is_done(event)? {
            return Ok(false);
        }
        let mut state = self.state()?;
        let timeline = state.timeline(ticket.stream);
        timeline.done = timeline.done.max(ticket.number);
        Ok(true)
    }
}
