//! Queuing work behind whatever conflicts with it on other streams.

use std::sync::MutexGuard;

use super::uses::Use;
use super::{Access, Gpu, State, StreamId, Ticket};
use crate::base::{ALLOCATION_ALIGN, Fault};
use crate::driver::{Driver, RawStream};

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
        let (driver, mut state) = (&*self.driver, self.state()?);
        if let Some(capture) = state.capture_on(driver, stream)? {
            drop(state);
            return self.record(capture, stream, accesses.collect(), work);
        }
        if state.timeline(stream).scratch_bytes() < work.scratch_bytes {
            drop(state);
            state = self.grow_scratch(stream, work.scratch_bytes)?;
        }
        let scratch = state.timeline(stream).scratch.map_or(ALLOCATION_ALIGN as u64, |it| it.0);
        let enqueue = |raw| (work.enqueue)(raw, scratch);
        if !self.card.checks_accesses && !state.graphs.any_open() {
            return state.submit(driver, stream, accesses, enqueue);
        }
        let accesses = Vec::from_iter(accesses);
        self.check_against_captures(&mut state, &accesses)?;
        self.declare(&accesses, scratch, work);
        state.submit(driver, stream, accesses, enqueue)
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
        let number = peer.last_ticket(theirs)?.number;
        let event = peer.state()?.timeline(theirs).event(number);
        let (driver, mut state) = (&*self.driver, self.state()?);
        state.check_running(driver, stream)?;
        state.submit(driver, stream, [], |raw| driver.wait_for_peer(raw, &*peer.driver, event))
    }

    pub(super) fn declare(&self, accesses: &[Access], scratch: u64, work: &Work) {
        if self.card.checks_accesses {
            let operands = accesses.iter().map(|access| (access.bytes.clone(), access.write));
            self.driver
                .declare(operands.chain([(scratch..scratch + work.scratch_bytes, true)]).collect());
        }
    }

    /// Keeps the lock, or another thread could release the scratch before its use.
    fn grow_scratch(&self, stream: StreamId, bytes: u64) -> Result<MutexGuard<'_, State>, Fault> {
        self.with_room_for(bytes as usize, || {
            let (driver, mut state) = (&*self.driver, self.state()?);
            if state.timeline(stream).scratch_bytes() < bytes {
                state.free_scratch(driver, stream, stream)?;
                let (bytes, mut scratch) = (bytes.max(MIN_SCRATCH_BYTES), None);
                let allocated = state.submit(driver, stream, [], |raw| {
                    driver.allocate(raw, bytes as usize).map(|it| scratch = Some((it, bytes)))
                });
                state.timeline(stream).scratch = scratch;
                allocated?;
            }
            Ok(state)
        })
    }
}

impl State {
    /// The stream is [running](State::check_running).
    pub(super) fn submit<R>(
        &mut self,
        driver: &dyn Driver,
        stream: StreamId,
        accesses: impl IntoIterator<Item = Access>,
        enqueue: impl FnOnce(RawStream) -> Result<R, Fault>,
    ) -> Result<R, Fault> {
        self.timeline(stream).catch_up(driver)?;
        let ticket = Ticket { stream, number: self.timeline(stream).issued + 1 };
        let mut result = Ok(());
        // `for_each` compiles to a tighter loop than `try_for_each`, which counts with many parts.
        accesses.into_iter().for_each(|Access { slot, bytes, write }| {
            let new = Use { bytes, write, ticket };
            if !self.uses[slot].try_repeat(&new)
                && let Err(fault) = self.order(driver, slot, new)
            {
                result = Err(fault);
            }
        });
        let result = result.and_then(|()| enqueue(self.timeline(stream).raw));
        // Even after a failure: uses now name this ticket.
        let issued = self.timeline(stream).issue(driver);
        self.broken = issued.clone().err();
        result.and_then(|value| issued.map(|()| value))
    }

    /// Makes a use's stream wait for what conflicts with it, and notes it.
    #[inline(never)] // so that the loop over repeated uses stays tight
    fn order(&mut self, driver: &dyn Driver, slot: usize, new: Use) -> Result<(), Fault> {
        let (timelines, ours) = (&mut self.timelines, new.ticket.stream.index());
        for conflict in self.uses[slot].conflicts(&new.bytes, new.write) {
            let theirs = conflict.stream.index();
            if theirs != ours
                && conflict.number > timelines[theirs].done
                && conflict.number > *timelines[ours].awaited(theirs)
            {
                driver.wait(timelines[ours].raw, timelines[theirs].event(conflict.number))?;
                *timelines[ours].awaited(theirs) = conflict.number;
            }
        }
        self.uses[slot].add(new, |ticket, polls| {
            let timeline = &mut timelines[ticket.stream.index()];
            ticket.number <= timeline.done || polls && timeline.poll(driver, ticket.number)
        });
        Ok(())
    }

    /// Frees the scratch of `stream`, by a step on `freer`.
    pub(super) fn free_scratch(
        &mut self,
        driver: &dyn Driver,
        stream: StreamId,
        freer: StreamId,
    ) -> Result<(), Fault> {
        let Some((address, bytes)) = self.timeline(stream).scratch else { return Ok(()) };
        let (timeline, mut is_freed) = (self.timeline(stream), false);
        let last_use = timeline.event(timeline.issued);
        let result = self.submit(driver, freer, [], |raw| {
            if freer != stream {
                driver.wait(raw, last_use)?;
            }
            is_freed = true;
            // SAFETY: this follows the only stream that has used the scratch, and its address is forgotten below.
            unsafe { driver.free(raw, address, bytes as usize) }
        });
        self.timeline(stream).scratch.take_if(|_| is_freed);
        result
    }
}
