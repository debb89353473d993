//! The host's waits for queued work.

use std::thread;
use std::time::{Duration, Instant};

use super::foreign::{NOT_CAPTURABLE, capture_on};
use super::{Access, Allocation, Gpu, Source, State, StreamId, Ticket, recorder};
use crate::base::Fault;
use crate::driver::RawEvent;

const READ_BY_GRAPH: &str = "a graph reads this host memory, and could be replayed while the host writes it; \
    drop the graph first, or have it read a `Matrix` that you copy to before each replay";

impl Gpu {
    /// Blocks until the host may make this access itself. It returns any late error that this covers.
    pub fn wait(&self, access: &Access) -> Result<(), Fault> {
        if access.write && access.is_on_host && self.state()?.graphs.may_replay(access.slot) {
            return Err(Fault::InvalidStream(READ_BY_GRAPH));
        }
        let sources = self.sources(access)?;
        sources.iter().filter_map(Source::ticket).try_for_each(|ticket| self.block_on(ticket))?;
        self.report(&sources)
    }

    /// A wait of cumat's own, which leaves late errors where they are, and passes over work that is only
    /// being captured.
    pub(super) fn wait_for_queued(&self, access: &Access) -> Result<(), Fault> {
        self.queued_conflicts(access)?.into_iter().try_for_each(|ticket| self.block_on(ticket))
    }

    /// Whether [`Gpu::wait`] would return at once, or the late error that it would return.
    pub fn is_ready(&self, access: &Access) -> Result<bool, Fault> {
        let sources = self.sources(access)?;
        let is_ready = self.are_done(sources.iter().filter_map(Source::ticket))?;
        if is_ready { self.report(&sources).map(|()| true) } else { Ok(false) }
    }

    /// Whether all work on an allocation is done.
    pub(super) fn is_unused(&self, allocation: Allocation) -> Result<bool, Fault> {
        self.are_done(self.queued_conflicts(&allocation.exclusive())?.into_iter())
    }

    fn are_done(&self, mut tickets: impl Iterator<Item = Ticket>) -> Result<bool, Fault> {
        tickets.try_fold(true, |so_far, ticket| Ok(so_far && self.poll(ticket)?))
    }

    /// Waits for all streams, and returns the first late error.
    pub fn synchronize(&self) -> Result<(), Fault> {
        recorder::check_closed()?;
        let mut sources = Vec::new();
        for stream in self.streams()? {
            self.mark_replays(stream)?;
            let ticket = self.last_ticket(stream)?;
            self.block_on(ticket)?;
            let ledger = &self.state()?.ledger;
            if ledger.has_doubts_on(stream) {
                sources
                    .extend([Source::Calls(ticket)].into_iter().chain(ledger.replays_on(stream)));
            }
        }
        self.report(&sources)
    }

    /// Waits for all streams, and leaves late errors where they are.
    pub(super) fn drain(&self) -> Result<(), Fault> {
        self.streams()?.try_for_each(|stream| self.block_on(self.last_ticket(stream)?))
    }

    pub fn last_ticket(&self, stream: StreamId) -> Result<Ticket, Fault> {
        self.check().map(|()| Ticket { stream, number: self.timelines.get(stream).issued() })
    }

    /// What the host waits for, to see the end of a stream. Captured work has no end that it could see.
    pub fn end_of(&self, stream: StreamId) -> Result<Ticket, Fault> {
        recorder::check_closed()?;
        if let Ok(Some(_)) = capture_on(&*self.driver, self.whereabouts(stream).0) {
            return Err(Fault::InvalidStream(NOT_CAPTURABLE));
        }
        self.last_ticket(stream)
    }

    /// Like [`Gpu::end_of`], behind any replays that can have a late error.
    pub fn end_of_replays(&self, stream: StreamId) -> Result<Ticket, Fault> {
        self.mark_replays(stream)?;
        self.end_of(stream)
    }

    /// Fails if an open capture conflicts with `access`.
    pub fn check_uncaptured(&self, access: &Access) -> Result<(), Fault> {
        self.check_against_captures(&mut *self.state()?, std::slice::from_ref(access))
    }

    /// The work that `access` must follow, if it is unfinished or may have failed. It is a snapshot, so
    /// that a thread which goes on queuing work cannot keep the caller waiting.
    pub fn sources(&self, access: &Access) -> Result<Vec<Source>, Fault> {
        recorder::check_closed().and_then(|()| self.check_uncaptured(access))?;
        let State { uses, ledger, .. } = &*self.state()?;
        let conflicts = uses[access.slot].conflicts(&access.bytes, access.write);
        let calls =
            conflicts.filter(|&ticket| self.is_pending(ticket) || ledger.is_in_doubt(ticket));
        Ok(calls.map(Source::Calls).chain(ledger.replays_into(access.slot)).collect())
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
