//! Queuing work behind whatever conflicts with it on other streams.

use super::foreign::capture_on;
use super::turn::Turn;
use super::uses::Use;
use super::{Access, Gpu, StreamId};
use crate::base::{ALLOCATION_ALIGN, Fault};
use crate::driver::RawStream;

/// Covers all but very large scans, so that a stream usually allocates scratch memory once.
pub(super) const MIN_SCRATCH_BYTES: u64 = 256 << 10;

/// The steps of one operation.
pub(crate) struct Work<'a> {
    pub scratch_bytes: u64,
    pub can_be_captured: bool,
    /// Puts the steps on a stream, given the address of their scratch memory.
    pub enqueue: &'a dyn Fn(RawStream, u64) -> Result<(), Fault>,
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
        let mut turn = self.turn(stream);
        if let Some((capture, foreign)) = capture_on(&*self.driver, turn.foreign)?.zip(turn.foreign)
        {
            drop(turn);
            return self.record(capture, foreign, accesses.collect(), work);
        }
        if turn.scratch_bytes() < work.scratch_bytes {
            drop(turn);
            turn = self.grow_scratch(stream, work.scratch_bytes)?;
        }
        let scratch = turn.queue.scratch.map_or(ALLOCATION_ALIGN as u64, |it| it.address);
        let enqueue = |raw| (work.enqueue)(raw, scratch);
        let mut state = self.state()?;
        if !self.card.checks_accesses && !state.graphs.any_open() {
            return turn.submit(state, accesses, enqueue);
        }
        let accesses = Vec::from_iter(accesses);
        self.check_against_captures(&mut state, &accesses)?;
        self.declare(turn.raw(), &accesses, scratch, work);
        turn.submit(state, accesses, enqueue)
    }

    /// Submits no work, so that `access` stands for whatever else is on the stream by now.
    pub fn mark(&self, stream: StreamId, access: Option<Access>) -> Result<(), Fault> {
        let nothing = Work { scratch_bytes: 0, can_be_captured: true, enqueue: &|_, _| Ok(()) };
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

    pub(super) fn declare(&self, raw: RawStream, accesses: &[Access], scratch: u64, work: &Work) {
        if self.card.checks_accesses {
            let operands = accesses.iter().map(|access| (access.bytes.clone(), access.write));
            let scratch = (scratch..scratch + work.scratch_bytes, true);
            self.driver.declare(raw, operands.chain([scratch]).collect());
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
