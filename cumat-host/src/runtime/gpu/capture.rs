//! The memory that graphs keep, and calls on a stream that another library is capturing into one.
//!
//! That library's work runs only when the graph is replayed, which cumat does not see. So it gets no ticket.
//! Instead the host waits for queued work that conflicts with it, the graph gets scratch memory of its
//! own, and all of cumat's memory that it touches stays allocated until the graph is gone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::foreign::{Foreign, NOT_CAPTURABLE};
use super::late::Reserved;
use super::order::{MIN_SCRATCH_BYTES, places};
use super::{Access, Allocation, Gpu, HostOwner, State, StreamId, Ticket, Work};
use crate::base::{Fault, lock};
use crate::driver::{Capture, EventKind, RawEvent, RawStream};

const USED_BY_CAPTURE: &str = "an operand is in use by a graph that is still being captured, whose \
    work has not run; move the call to the captured stream with `on`, or make it after the capture";

#[derive(Default)]
pub(super) struct Graphs {
    alive: Vec<Graph>,
    /// The streams of captures that have not been seen to end.
    lanes: Vec<Lane>,
    /// Memory whose owner is gone, and that a graph still needs.
    kept: Vec<(Allocation, Option<HostOwner>)>,
    /// Those that cumat's [own captures](super::recorder) have done with.
    pub hidden_streams: Vec<RawStream>,
}

struct Graph {
    capture: u64,
    is_gone: Arc<AtomicBool>,
    /// The allocations that it touches.
    slots: BTreeSet<usize>,
    /// If it is cumat's own and can be replayed: one access to each, which covers all of its calls'.
    own: Option<BTreeMap<usize, Access>>,
}

/// One stream of one capture.
struct Lane {
    capture: u64,
    stream: Foreign,
    accesses: Vec<Access>,
    /// Stands for its last call, so that other lanes can wait for that.
    event: RawEvent,
    /// Its calls use it in turn.
    scratch: Option<Allocation>,
}

impl Lane {
    fn conflicts_with(&self, accesses: &[Access]) -> bool {
        accesses.iter().any(|new| {
            self.accesses.iter().any(|old| {
                let overlaps = old.bytes.start < new.bytes.end && new.bytes.start < old.bytes.end;
                old.slot == new.slot && overlaps && (old.write || new.write)
            })
        })
    }
}

impl Graphs {
    pub fn any_open(&self) -> bool {
        !self.lanes.is_empty()
    }

    pub fn any_alive(&self) -> bool {
        !self.alive.is_empty()
    }

    pub fn need(&self, allocation: Allocation) -> bool {
        let is_alive = |graph: &Graph| !graph.is_gone.load(Ordering::Acquire);
        self.alive.iter().any(|graph| graph.slots.contains(&allocation.slot) && is_alive(graph))
    }

    pub fn keep(&mut self, allocation: Allocation, host: Option<HostOwner>) {
        self.kept.push((allocation, host));
    }

    /// For foreign memory, which cumat cannot keep alive, and whose slot is about to be reused.
    pub fn forget(&mut self, foreign: Allocation) {
        self.alive.iter_mut().for_each(|graph| _ = graph.slots.remove(&foreign.slot));
        for lane in &mut self.lanes {
            lane.accesses.retain(|access| access.slot != foreign.slot);
        }
    }

    fn lane(&mut self, capture: u64, stream: Foreign) -> Option<&mut Lane> {
        self.lanes.iter_mut().find(|lane| lane.capture == capture && lane.stream == stream)
    }

    fn hold(&mut self, capture: u64, slots: impl Iterator<Item = usize>) {
        if let Some(graph) = self.alive.iter_mut().find(|graph| graph.capture == capture) {
            graph.slots.extend(slots);
        }
    }
}

/// Graphs of cumat's own.
impl Graphs {
    pub fn add_own(&mut self, capture: u64, is_gone: Arc<AtomicBool>) {
        self.alive.push(Graph {
            capture,
            is_gone,
            slots: BTreeSet::new(),
            own: Some(BTreeMap::new()),
        });
    }

    pub fn add_to_own(&mut self, capture: u64, accesses: &[Access]) {
        self.hold(capture, accesses.iter().map(|access| access.slot));
        let graph = self.alive.iter_mut().find(|graph| graph.capture == capture);
        let Some(own) = graph.and_then(|graph| graph.own.as_mut()) else { return };
        for new in accesses {
            let Access { bytes, write, .. } = own.entry(new.slot).or_insert_with(|| new.clone());
            *bytes = bytes.start.min(new.bytes.start)..bytes.end.max(new.bytes.end);
            *write |= new.write;
        }
    }

    /// There are none if it can no longer be replayed.
    pub fn accesses_of_own(&self, capture: u64) -> Option<impl Iterator<Item = &Access>> {
        Some(self.alive.iter().find(|graph| graph.capture == capture)?.own.as_ref()?.values())
    }

    /// Whether a replay could touch the allocation at any time.
    pub fn may_replay(&self, slot: usize) -> bool {
        let has_it = |graph: &Graph| graph.own.is_some() && graph.slots.contains(&slot);
        self.alive.iter().any(|graph| has_it(graph) && !graph.is_gone.load(Ordering::Acquire))
    }

    pub fn disable(&mut self, foreign: Allocation) {
        self.alive
            .iter_mut()
            .filter(|graph| graph.slots.contains(&foreign.slot))
            .for_each(|graph| graph.own = None);
    }
}

impl Gpu {
    /// Like [`Gpu::submit`], on a stream that is recording `capture`, and whose `next` ticket comes after it.
    pub(super) fn record(
        &self,
        capture: u64,
        (stream, next): (Foreign, Ticket),
        accesses: Vec<Access>,
        work: &Work,
        notes: &mut Reserved,
    ) -> Result<(), Fault> {
        if !work.can_be_captured {
            return Err(Fault::InvalidStream(NOT_CAPTURABLE));
        }
        // A capture cannot wait for outside work, but what is done now precedes every replay.
        accesses.iter().try_for_each(|access| self.wait_for_queued(access))?;
        let scratch = self.open_lane(capture, stream, work.needs.scratch_bytes)?;
        let places = places(scratch, notes.slot);

        let State { graphs, ledger, .. } = &mut *self.state()?;
        let written = accesses.iter().filter(|access| access.write).map(|access| access.slot);
        ledger.record(capture, next, notes.slot.take(), written);
        graphs.hold(capture, accesses.iter().map(|access| access.slot));
        for other in graphs.lanes.iter().filter(|it| it.capture == capture && it.stream != stream) {
            if other.conflicts_with(&accesses) {
                self.driver.wait(stream.raw, other.event)?;
            }
        }
        self.declare(stream.raw, &accesses, places, work);
        (work.enqueue)(stream.raw, places)?;
        let Some(lane) = graphs.lane(capture, stream) else { return Ok(()) };
        self.driver.record(lane.event, stream.raw)?;
        lane.accesses.extend(accesses);
        Ok(())
    }

    /// Makes sure of the records for a stream of a capture. Returns its scratch.
    fn open_lane(
        &self,
        capture: u64,
        stream: Foreign,
        scratch_bytes: u64,
    ) -> Result<Option<Allocation>, Fault> {
        if self.state()?.graphs.lane(capture, stream).is_none() {
            self.free_after_graphs();
            let is_gone = self.driver.watch_graph(stream.raw)?;
            let event = self.take_events(EventKind::Plain, 1)?[0];
            let graphs = &mut self.state()?.graphs;
            if graphs.alive.iter().all(|graph| graph.capture != capture) {
                graphs.alive.push(Graph { capture, is_gone, slots: BTreeSet::new(), own: None });
            }
            graphs.lanes.push(Lane { capture, stream, accesses: Vec::new(), event, scratch: None });
        }
        let scratch = self.state()?.graphs.lane(capture, stream).and_then(|lane| lane.scratch);
        if scratch.map_or(0, |scratch| scratch.bytes as u64) >= scratch_bytes {
            return Ok(scratch);
        }
        let scratch =
            self.allocate(StreamId::OWN, scratch_bytes.max(MIN_SCRATCH_BYTES) as usize)?;
        let mut state = lock(&self.state);
        state.graphs.hold(capture, [scratch.slot].into_iter());
        state.graphs.keep(scratch, None);
        drop(state);
        self.wait_for_queued(&scratch.exclusive())?;
        if let Some(lane) = self.state()?.graphs.lane(capture, stream) {
            lane.scratch = Some(scratch);
        }
        Ok(Some(scratch))
    }

    /// Refuses work that would run now, although the order of the calls puts it after captured work.
    pub(super) fn check_against_captures(
        &self,
        state: &mut State,
        accesses: &[Access],
    ) -> Result<(), Fault> {
        self.close_ended_captures(state)?;
        let is_open = |lane: &&Lane| state.can_query(lane.stream);
        match state.graphs.lanes.iter().filter(is_open).any(|lane| lane.conflicts_with(accesses)) {
            true => Err(Fault::InvalidStream(USED_BY_CAPTURE)),
            false => Ok(()),
        }
    }

    pub(super) fn close_ended_captures(&self, state: &mut State) -> Result<(), Fault> {
        for position in (0..state.graphs.lanes.len()).rev() {
            let Lane { capture, stream, event, .. } = state.graphs.lanes[position];
            if state.can_query(stream)
                && self.driver.capture(stream.raw)? != Capture::Recording(capture)
            {
                state.graphs.lanes.swap_remove(position);
                self.return_events(EventKind::Plain, [event]);
            }
        }
        Ok(())
    }

    pub fn is_in_a_graph(&self, allocation: Allocation) -> bool {
        lock(&self.state).graphs.need(allocation)
    }

    /// Frees what was kept only for graphs that are gone.
    pub(super) fn free_after_graphs(&self) {
        let kept = {
            let State { graphs: Graphs { alive, lanes, kept, .. }, ledger, .. } =
                &mut *lock(&self.state);
            let gone = alive.extract_if(.., |graph| graph.is_gone.load(Ordering::Acquire));
            gone.for_each(|graph| ledger.retire(graph.capture));
            let ended =
                lanes.extract_if(.., |lane| alive.iter().all(|it| it.capture != lane.capture));
            self.return_events(EventKind::Plain, ended.map(|lane| lane.event));
            std::mem::take(kept)
        };
        for (allocation, host) in kept {
            // SAFETY: its owner gave it up. If a graph still needs it, this keeps it again.
            unsafe { self.free(allocation, host) };
        }
    }
}
