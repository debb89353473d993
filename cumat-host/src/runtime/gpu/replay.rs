//! Graphs of cumat's own. A replay is one call, which touches all that the recorded ones did.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::capture::Graphs;
use super::{Access, Allocation, Gpu, StreamId, Ticket, recorder};
use crate::base::{Fault, lock};
use crate::driver::{RawGraph, Step};

const LOST_MEMORY: &str = "the graph uses imported memory whose view has been dropped, or a matrix that has \
    been exported; keep either for as long as the graph, or capture it again";

/// Until it is [destroyed](Gpu::destroy), the memory that it touches stays allocated.
pub(crate) struct OwnGraph {
    stream: StreamId,
    capture: Option<u64>,
    is_gone: Arc<AtomicBool>,
    /// It has these once its capture has ended.
    raw: Option<RawGraph>,
    accesses: Vec<Access>,
    /// The number of its ticket, which changes only under the stream's turn.
    last_replay: AtomicU64,
}

impl OwnGraph {
    pub(super) fn new(stream: StreamId) -> Self {
        Self {
            stream,
            capture: None,
            is_gone: Arc::default(),
            raw: None,
            accesses: Vec::new(),
            last_replay: AtomicU64::new(0),
        }
    }

    pub(super) fn enrol(&mut self, graphs: &mut Graphs, capture: u64) {
        graphs.add_own(capture, self.is_gone.clone());
        self.capture = Some(capture);
    }

    /// Its accesses, unless one of them is to memory that has gone back to its owner.
    fn check<'a>(
        &self,
        graphs: &'a Graphs,
    ) -> Result<impl Iterator<Item = &'a Access> + use<'a>, Fault> {
        self.capture
            .and_then(|capture| graphs.accesses_of_own(capture))
            .ok_or(Fault::InvalidStream(LOST_MEMORY))
    }
}

impl Gpu {
    /// For a graph whose capture has ended.
    pub(super) fn complete(&self, graph: &mut OwnGraph, raw: RawGraph) -> Result<(), Fault> {
        graph.raw = Some(raw);
        graph.accesses = graph.check(&self.state()?.graphs)?.cloned().collect();
        Ok(())
    }

    /// Ends the replays of the graphs that touch memory which is about to be another library's.
    pub fn disable_graphs(&self, allocation: Allocation) {
        lock(&self.state).graphs.disable(allocation);
    }

    pub fn replay(&self, graph: &OwnGraph) -> Result<(), Fault> {
        recorder::check_closed()?;
        let raw = graph.raw.expect("a graph is given out only when it is complete");
        let mut turn = self.running_turn(graph.stream)?;
        // One hold of the lock, so that an import is either refused here or given back after this replay.
        let mut state = self.state()?;
        let _ = graph.check(&state.graphs)?;
        if state.graphs.any_open() {
            self.check_against_captures(&mut state, &graph.accesses)?;
        }
        let overdue = state.ledger.overdue(graph.stream);
        graph.last_replay.store(turn.next_ticket().number, Relaxed);
        graph
            .capture
            .into_iter()
            .for_each(|capture| state.ledger.add_replay(capture, turn.next_ticket()));
        // SAFETY: the graph keeps its memory alive, all of which is declared, and the turn keeps other threads
        // from queuing it.
        let enqueue = |stream| unsafe { self.driver.enqueue(stream, Step::Replay(raw)) };
        turn.submit(state, graph.accesses.iter().cloned(), enqueue)?;
        drop(turn);
        overdue.map_or(Ok(()), |ticket| self.settle_overdue(ticket))
    }

    /// Waits for the last replay, which may still write the graph's notes. A failure leaks its memory.
    pub fn destroy(&self, graph: &mut OwnGraph) {
        let last = Ticket { stream: graph.stream, number: *graph.last_replay.get_mut() };
        let is_done = self.block_on(last).is_ok();
        if let Some(raw) = graph.raw.take() {
            // SAFETY: nothing else has the handle.
            unsafe { self.driver.destroy_graph(raw) };
        }
        if let Some(capture) = graph.capture.filter(|_| is_done) {
            lock(&self.state).ledger.retire_own(capture, last);
        }
        graph.is_gone.store(is_done, Release);
        self.free_after_graphs();
    }
}
