//! Late errors: giving calls their notes, and giving waits what those say.

use std::sync::Arc;

use super::ledger::{Cause, Entry, Ledger, Source};
use super::notes::{PAGE_SLOTS, SLOT_BYTES, Slot};
use super::timeline::EVENTS;
use super::{Allocation, Gpu, HostOwner, State, StreamId, Ticket, Work};
use crate::base::{Fault, HostMemory, lock_briefly};
use crate::runtime::Context;

/// A call's slot, if it has rules, until the ledger has it. Dropping it gives the slot back.
pub(super) struct Reserved<'a> {
    gpu: &'a Gpu,
    pub slot: Option<Slot>,
}

impl Drop for Reserved<'_> {
    fn drop(&mut self) {
        if let Some(slot) = self.slot {
            lock_briefly(&self.gpu.state).ledger.slots.give_back(slot);
        }
    }
}

impl State {
    /// For memory whose contents no longer matter, so that its next user rests on no earlier call.
    pub(super) fn abandon(&mut self, allocation: Allocation) {
        let ledger = &mut self.ledger;
        self.uses[allocation.slot].disown(|ticket| ledger.is_in_doubt(ticket));
        ledger.forget_allocation(allocation.slot);
    }
}

impl Gpu {
    pub(super) fn reserve_notes(&self, work: &Work) -> Result<Reserved<'_>, Fault> {
        if work.needs.rules[0].is_none() {
            return Ok(Reserved { gpu: self, slot: None });
        }
        let mut has_settled = false;
        loop {
            let slot = self.state()?.ledger.slots.take((work.operation, work.needs.rules));
            match slot {
                Some(_) => return Ok(Reserved { gpu: self, slot }),
                None if has_settled => self.add_page_of_notes()?,
                None => has_settled = self.settle_idle_streams().map(|()| true)?,
            }
        }
    }

    fn add_page_of_notes(&self) -> Result<(), Fault> {
        let bytes = PAGE_SLOTS * SLOT_BYTES as usize;
        let memory = HostMemory::for_locking(bytes, 1)?;
        // SAFETY: the slots own the memory, and pass it on to be freed, or else leak it.
        let allocation = unsafe { self.lock_pages(memory.address(), bytes) }?;
        lock_briefly(&self.state).ledger.slots.add_page((allocation, memory));
        Ok(())
    }

    /// Frees the notes' memory, unless a call or a graph still has a slot.
    pub(super) fn free_notes(&self) -> Result<(), Fault> {
        self.settle_idle_streams()?;
        let pages = self.state()?.ledger.slots.take_idle_pages();
        for (allocation, memory) in pages {
            // SAFETY: the slots owned the page, and every call that had one is done.
            unsafe { self.free(allocation, Some(HostOwner::Own(memory))) };
        }
        Ok(())
    }

    fn settle_idle_streams(&self) -> Result<(), Fault> {
        self.streams()?.try_for_each(|it| self.settle_if_idle(&mut self.state()?.ledger, it))
    }

    fn settle_if_idle(&self, ledger: &mut Ledger, stream: StreamId) -> Result<(), Fault> {
        let last = self.last_ticket(stream)?;
        if ledger.oldest(stream).is_some() && self.poll(last)? {
            ledger.settle(Source::Calls(last));
        }
        Ok(())
    }

    /// Whether a stream with no handle can have a new user, who must not get the late errors of its last.
    pub(super) fn is_clear(&self, ledger: &mut Ledger, stream: StreamId) -> bool {
        // A failure to poll is left for the next wait to report.
        let _ = self.settle_if_idle(ledger, stream);
        !ledger.has_doubts_on(stream)
    }

    /// Keeps a stream's entries few. It waits only for a ticket that hundreds of others are queued behind.
    pub(super) fn settle_overdue(&self, ticket: Ticket) -> Result<(), Fault> {
        if self.has_left_the_ring(ticket) {
            self.block_on(ticket)?;
            self.state()?.ledger.settle(Source::Calls(ticket));
        }
        Ok(())
    }

    /// Whether its event has been reused, so that only a later ticket can show it done.
    fn has_left_the_ring(&self, ticket: Ticket) -> bool {
        ticket.number + EVENTS as u64 <= self.timelines.get(ticket.stream).issued()
    }

    /// Makes the next work on `stream` rest on that so far on a stream of a peer.
    pub(super) fn rest_on_peer(
        &self,
        stream: StreamId,
        peer: &Arc<Context>,
        theirs: Ticket,
    ) -> Result<(), Fault> {
        let gpu = peer.gpu().expect("a peer is a GPU");
        if gpu.state()?.ledger.is_in_doubt(theirs) {
            let turn = self.turn(stream);
            self.state()?.ledger.add(turn.next_ticket(), Entry::ReadsPeer(peer.clone(), theirs));
        }
        Ok(())
    }

    /// Ends a wait for `sources`, whose tickets are done, with the late error that reaches them.
    pub fn report(&self, sources: &[Source]) -> Result<(), Fault> {
        while !sources.is_empty() {
            let Some(first) = self.state()?.ledger.take(sources) else { break };
            let result = match &first.cause {
                Cause::Found(finding) => Err(Fault::Found(Box::new(finding.clone()))),
                Cause::Peer(peer, ticket) => {
                    peer.gpu().expect("a peer is a GPU").report(&[Source::Calls(*ticket)])
                }
            };
            if let Err(Fault::Found(_)) = result {
                lock_briefly(&self.state).ledger.close(first, sources);
            }
            result?;
        }
        Ok(())
    }

    /// Like [`Gpu::report`], for a stream up to a ticket that is done, and for its graphs.
    pub fn report_stream(&self, ticket: Ticket) -> Result<(), Fault> {
        let state = self.state()?;
        if !state.ledger.has_doubts_on(ticket.stream) {
            return Ok(());
        }
        let replays = state.ledger.replays_on(ticket.stream);
        let sources = Vec::from_iter([Source::Calls(ticket)].into_iter().chain(replays));
        drop(state);
        self.report(&sources)
    }

    /// Reports on as much of a stream as is done.
    pub fn check_stream(&self, stream: StreamId) -> Result<(), Fault> {
        let mut ticket = self.end_of(stream)?;
        let oldest = self.state()?.ledger.oldest(stream);
        oldest.map_or(Ok(()), |oldest| self.settle_overdue(oldest))?;
        while self.is_pending(ticket) && !self.poll(ticket)? {
            // All tickets that have left the ring share one event.
            let last_seen = self.timelines.get(stream).done();
            ticket.number =
                if self.has_left_the_ring(ticket) { last_seen } else { ticket.number - 1 };
        }
        self.report_stream(ticket)
    }

    /// Issues a ticket behind the replays that are on a stream by now, if a graph of its has notes.
    pub(super) fn mark_replays(&self, stream: StreamId) -> Result<(), Fault> {
        let has_replays = self.state()?.ledger.replays_on(stream).next().is_some();
        match has_replays && self.check_running(stream).is_ok() {
            true => self.mark(stream, None),
            false => Ok(()),
        }
    }
}
