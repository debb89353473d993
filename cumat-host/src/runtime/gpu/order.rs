//! Queuing work behind whatever conflicts with it on other streams.

use std::sync::Arc;

use super::foreign::capture_on;
use super::ledger::Entry;
use super::notes::{SLOT_BYTES, Slot};
use super::turn::Turn;
use super::uses::Use;
use super::{Access, Allocation, Gpu, StreamId, recorder};
use crate::base::Fault;
use crate::driver::RawStream;
use crate::runtime::{Context, Needs, Places};

/// Covers all but very large scans, so that a stream usually allocates scratch memory once.
pub(super) const MIN_SCRATCH_BYTES: u64 = 256 << 10;

/// The steps of one operation.
pub(crate) struct Work<'a> {
    pub operation: &'static str,
    pub needs: Needs,
    pub can_be_captured: bool,
    /// Puts the steps on a stream.
    pub enqueue: &'a dyn Fn(RawStream, Places) -> Result<(), Fault>,
}

pub(super) fn places(scratch: Option<Allocation>, notes: Option<Slot>) -> Places {
    Places {
        scratch: scratch.map_or(Places::ANY.scratch, |it| it.address),
        notes: notes.map_or(Places::ANY.notes, |it| it.address),
    }
}

impl Gpu {
    /// Queues `work` on `stream`, after every earlier use that conflicts with `accesses`. Its scratch
    /// memory is there before it starts, so no operation runs out of memory half done.
    pub fn submit(
        &self,
        stream: StreamId,
        accesses: impl Iterator<Item = Access>,
        work: &Work,
    ) -> Result<(), Fault> {
        self.check()?;
        if let Some(recorder) = recorder::open() {
            return recorder.record(self, stream, accesses.collect(), work);
        }
        let mut notes = self.reserve_notes(work)?;
        let mut turn = self.turn(stream);
        if let Some((capture, foreign)) = capture_on(&*self.driver, turn.foreign)?.zip(turn.foreign)
        {
            let next = turn.next_ticket();
            drop(turn);
            return self.record(capture, (foreign, next), accesses.collect(), work, &mut notes);
        }
        if turn.scratch_bytes() < work.needs.scratch_bytes {
            drop(turn);
            turn = self.grow_scratch(stream, work.needs.scratch_bytes)?;
        }
        let places = places(turn.queue.scratch, notes.slot);
        let enqueue = |raw| (work.enqueue)(raw, places);
        let mut state = self.state()?;
        let (mut accesses, mut listed) = (Some(accesses), Vec::new());
        if self.card.checks_accesses || state.graphs.any_open() {
            listed.extend(accesses.take().into_iter().flatten());
            self.check_against_captures(&mut state, &listed)?;
            self.declare(turn.raw(), &listed, places, work);
        }
        if let Some(slot) = notes.slot.take() {
            state.ledger.add(turn.next_ticket(), Entry::Notes(slot));
        }
        let overdue = state.ledger.overdue(stream);
        match accesses {
            Some(accesses) => turn.submit(state, accesses, enqueue),
            None => turn.submit(state, listed, enqueue),
        }?;
        drop(turn);
        overdue.map_or(Ok(()), |ticket| self.settle_overdue(ticket))
    }

    /// Submits no work, so that `access` stands for whatever else is on the stream by now.
    pub fn mark(&self, stream: StreamId, access: Option<Access>) -> Result<(), Fault> {
        let (needs, enqueue) = (Needs::NOTHING, &|_, _| Ok(()));
        let nothing = Work { operation: "", needs, can_be_captured: true, enqueue };
        self.submit(stream, access.into_iter(), &nothing)
    }

    /// Whether the two can wait for each other's events and copy from each other's memory.
    pub fn is_peer_of(&self, other: &Self) -> bool {
        self.driver.ordinal().is_some() == other.driver.ordinal().is_some()
    }

    /// Makes later work on `stream` follow cumat's work so far on a stream of a peer.
    pub fn follow(&self, stream: StreamId, peer: &Self, theirs: StreamId) -> Result<(), Fault> {
        peer.check_running(theirs)?;
        let event = peer.event(peer.last_ticket(theirs)?)?;
        let wait = |raw| self.driver.wait_for_peer(raw, &*peer.driver, event);
        self.running_turn(stream)?.submit(self.state()?, [], wait)
    }

    /// Like [`Gpu::follow`], for work that reads what the peer's has written.
    pub fn follow_results(
        &self,
        stream: StreamId,
        peer: &Arc<Context>,
        theirs: StreamId,
    ) -> Result<(), Fault> {
        let gpu = peer.gpu().expect("a peer is a GPU");
        let ticket = gpu.last_ticket(theirs)?;
        self.follow(stream, gpu, theirs)?;
        self.rest_on_peer(stream, peer, ticket)
    }

    pub(super) fn declare(&self, raw: RawStream, accesses: &[Access], places: Places, work: &Work) {
        if self.card.checks_accesses {
            let operands = accesses.iter().map(|access| (access.bytes.clone(), access.write));
            let note_bytes = if work.needs.rules[0].is_some() { SLOT_BYTES } else { 0 };
            let own = [(places.scratch, work.needs.scratch_bytes), (places.notes, note_bytes)];
            let own = own.map(|(address, bytes)| (address..address + bytes, true));
            self.driver.declare(raw, operands.chain(own).collect());
        }
    }

    /// Keeps the turn, or another thread could release the scratch before its use.
    fn grow_scratch(&self, stream: StreamId, bytes: u64) -> Result<Turn<'_>, Fault> {
        self.with_room_for(bytes as usize, || {
            let mut turn = self.running_turn(stream)?;
            if turn.scratch_bytes() < bytes {
                if let Some(scratch) = turn.queue.scratch.take() {
                    // SAFETY: only this stream has used the scratch, and it has given it up.
                    unsafe { turn.free(scratch) }?;
                }
                turn.queue.scratch = Some(turn.allocate(bytes.max(MIN_SCRATCH_BYTES) as usize)?);
            }
            Ok(turn)
        })
    }

    /// Frees a stream's scratch and its spare memory.
    pub(super) fn free_kept(&self, stream: StreamId) -> Result<(), Fault> {
        let mut turn = self.turn(stream);
        let mut state = self.state()?;
        let (scratch, mut kept) = (turn.queue.scratch.take(), self.take_spares(stream));
        if let Some(scratch) = scratch {
            // Calls do not declare their scratch, so any ticket so far may have used it.
            let (Access { bytes, write, .. }, ticket) = (scratch.exclusive(), turn.last_ticket());
            state.uses[scratch.slot].add(Use { bytes, write, ticket }, |_, _| false);
            state.abandon(scratch);
            kept.push(scratch);
        }
        drop(state);
        // Its owner may begin a capture on an adopted stream at any moment.
        if turn.foreign.is_some() {
            drop(turn);
            turn = self.turn(StreamId::OWN);
        }
        // SAFETY: the stream has given them up, and their uses are noted.
        kept.into_iter().map(|it| unsafe { turn.free(it) }).fold(Ok(()), Result::and)
    }
}

impl Turn<'_> {
    fn scratch_bytes(&self) -> u64 {
        self.queue.scratch.map_or(0, |scratch| scratch.bytes as u64)
    }
}
