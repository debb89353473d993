//! One thread's turn to queue work on one stream.
//!
//! An operation takes its ticket and notes its uses under the device's lock, which fixes its place in
//! the order of calls. It then calls the driver with only its turn, beside the threads of other streams.
//! A ticket may thus be named before it has an event, and whoever needs that waits for it on the host.
//! Such waits go only to earlier tickets, so they form no cycle.
//!
//! A thread holds at most one turn, and takes it before the device's lock.

use std::sync::MutexGuard;

use super::foreign::{Foreign, check_running};
use super::ledger::{Entry, Ledger, Source};
use super::timeline::Timeline;
use super::uses::{Use, Uses};
use super::{Access, Allocation, Gpu, State, StreamId, Ticket};
use crate::base::{Fault, lock};
use crate::driver::RawStream;

/// What only the thread with the turn needs.
pub(super) struct Queue {
    /// For each stream, the last ticket that this one has been made to wait for.
    awaited: Vec<u64>,
    /// What the operation that is being queued has yet to wait for.
    waits: Vec<Ticket>,
    /// How often the timeline had moved to another raw stream by its last ticket.
    moves: u64,
    /// Memory that only this stream's kernels use.
    pub scratch: Option<Allocation>,
}

impl Queue {
    pub fn new() -> Self {
        // Room for a few waits on each operand, so that a repeated call never allocates.
        Self { awaited: Vec::new(), waits: Vec::with_capacity(32), moves: 0, scratch: None }
    }

    fn follow(&mut self, ticket: Ticket) {
        let stream = ticket.stream.index();
        if self.awaited.len() <= stream {
            self.awaited.resize(stream + 1, 0);
        }
        if self.awaited[stream] < ticket.number {
            self.awaited[stream] = ticket.number;
            self.waits.push(ticket);
        }
    }
}

pub(super) struct Turn<'a> {
    pub gpu: &'a Gpu,
    pub stream: StreamId,
    timeline: &'a Timeline,
    pub queue: MutexGuard<'a, Queue>,
    /// The stream that stands in for the timeline's own. Its last handle waits for the turn to end.
    pub foreign: Option<Foreign>,
    moves: u64,
}

impl Gpu {
    pub(super) fn turn(&self, stream: StreamId) -> Turn<'_> {
        let timeline = self.timelines.get(stream);
        let queue = lock(&timeline.queue);
        let (foreign, moves) = self.whereabouts(stream);
        Turn { gpu: self, stream, timeline, queue, foreign, moves }
    }

    /// A turn on a stream that [runs its work](Gpu::check_running).
    pub(super) fn running_turn(&self, stream: StreamId) -> Result<Turn<'_>, Fault> {
        self.check()?;
        let turn = self.turn(stream);
        check_running(&*self.driver, turn.foreign).map(|()| turn)
    }
}

impl Turn<'_> {
    pub fn raw(&self) -> RawStream {
        self.foreign.map_or(self.timeline.own, |foreign| foreign.raw)
    }

    pub fn last_ticket(&self) -> Ticket {
        Ticket { stream: self.stream, number: self.timeline.issued() }
    }

    pub fn next_ticket(&self) -> Ticket {
        Ticket { stream: self.stream, number: self.timeline.issued() + 1 }
    }

    /// Queues one operation after whatever conflicts with `accesses`, and releases `state` before it
    /// calls the driver. The stream is [running](Gpu::check_running).
    pub fn submit<R>(
        &mut self,
        mut state: MutexGuard<State>,
        accesses: impl IntoIterator<Item = Access>,
        enqueue: impl FnOnce(RawStream) -> Result<R, Fault>,
    ) -> Result<R, Fault> {
        let (gpu, raw, last) = (self.gpu, self.raw(), self.last_ticket());
        let ticket = self.next_ticket();
        let ending = Ending { gpu, timeline: self.timeline, raw };
        let State { uses, ledger, .. } = &mut *state;
        let has_replays = ledger.has_replays();
        // `for_each` compiles to a tighter loop than `for`, which counts with many parts.
        accesses.into_iter().for_each(|Access { slot, bytes, write, .. }| {
            let new = Use { bytes, write, ticket };
            if !uses[slot].try_repeat(&new) {
                self.order(&mut uses[slot], ledger, new);
            }
            if has_replays {
                ledger.add_use(ticket, slot);
            }
        });
        drop(state);

        // Tickets must finish in order after a move too.
        if std::mem::replace(&mut self.queue.moves, self.moves) != self.moves {
            self.queue.waits.push(last);
        }
        let waits = self.queue.waits.drain(..).map(|ticket| gpu.hold_back(raw, ticket));
        let result = waits.fold(Ok(()), Result::and).and_then(|()| enqueue(raw));
        drop(ending);
        result.and_then(|value| gpu.check().map(|()| value))
    }

    /// Notes a use, what its stream must wait for first, and whose late errors it may inherit.
    #[inline(never)] // so that the loop over repeated uses stays tight
    fn order(&mut self, uses: &mut Uses, ledger: &mut Ledger, new: Use) {
        let gpu = self.gpu;
        for conflict in uses.conflicts(&new.bytes, new.write) {
            if conflict.stream != self.stream && gpu.is_pending(conflict) {
                self.queue.follow(conflict);
            }
        }
        for write in uses.conflicts(&new.bytes, false) {
            if write.stream != self.stream && ledger.is_in_doubt(write) {
                ledger.add(new.ticket, Entry::Reads(Source::Calls(write)));
            }
        }
        // A failure to poll is left for the next wait to report.
        let is_done = |it, polls| !gpu.is_pending(it) || polls && gpu.poll(it) == Ok(true);
        uses.add(new, |it, polls| !ledger.is_in_doubt(it) && is_done(it, polls));
    }
}

/// Issues a ticket when it is dropped. Uses name the ticket, so that must follow a failure or a panic too.
struct Ending<'a> {
    gpu: &'a Gpu,
    timeline: &'a Timeline,
    raw: RawStream,
}

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        let gpu = self.gpu;
        gpu.break_on(gpu.check().and_then(|()| self.timeline.issue(&*gpu.driver, self.raw)));
    }
}

impl Gpu {
    /// Makes later work on `raw` follow `ticket`, even if it fails: the next ticket already stands for
    /// the uses of this one. If the stream cannot be made to wait, the host must.
    fn hold_back(&self, raw: RawStream, ticket: Ticket) -> Result<(), Fault> {
        if !self.is_pending(ticket) {
            return Ok(());
        }
        let waited = self.driver.wait(raw, self.event(ticket)?);
        waited.inspect_err(|_| self.break_on(self.block_on(ticket)))
    }

    /// After a failure here, the device refuses all work.
    fn break_on(&self, result: Result<(), Fault>) {
        if let Err(fault) = result {
            let _ = self.broken.set(fault);
        }
    }
}
