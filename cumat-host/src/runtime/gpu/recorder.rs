//! Recording a thread's calls into a graph of cumat's own.
//!
//! The calls go to a hidden stream, which the driver captures. So the stream that they name goes on working
//! for other threads. This thread's calls that cannot be recorded are refused, since no replay would repeat them.

use std::cell::Cell;
use std::ptr;

use super::order::{MIN_SCRATCH_BYTES, places};
use super::{Access, Allocation, Gpu, OwnGraph, StreamId, Work};
use crate::base::{Fault, lock};
use crate::driver::{Capture, RawStream};

const NOT_RECORDABLE: &str = "this thread is capturing a graph, which cannot allocate, wait, import memory or \
    have the CPU work; use an `_into` or in-place form with indices that are on the device, or \
    make this call outside the capture";
const OTHER_STREAM: &str = "this thread is capturing a graph on another stream, and no replay would repeat this \
    call; move its destination to that stream with `on` or `set_stream`";
const WRITES_HOST: &str = "a graph cannot write host memory, which the program may be reading during a \
    replay; write to a `Matrix`, and copy that after each replay";

/// A capture that a thread has open.
#[derive(Clone, Copy)]
pub(super) struct Recorder {
    /// It is only compared.
    gpu: *const Gpu,
    stream: StreamId,
    hidden: RawStream,
    capture: u64,
    /// Its calls use it in turn.
    scratch: Option<Allocation>,
}

thread_local! {
    static OPEN: Cell<Option<Recorder>> = const { Cell::new(None) };
}

#[inline]
pub(super) fn open() -> Option<Recorder> {
    OPEN.get()
}

/// Fails if this thread is capturing, on any GPU.
#[inline]
pub(crate) fn check_closed() -> Result<(), Fault> {
    open().map_or(Ok(()), |_| Err(Fault::InvalidStream(NOT_RECORDABLE)))
}

/// Until it is dropped, this thread has another capture open, or none.
pub(crate) struct Switch(Option<Recorder>);

impl Switch {
    /// For calls that must run now, even during a capture.
    pub fn off() -> Self {
        Self(OPEN.take())
    }
}

impl Drop for Switch {
    fn drop(&mut self) {
        OPEN.set(self.0);
    }
}

/// Ends the driver's capture even if the closure panics.
struct Hidden<'a> {
    gpu: &'a Gpu,
    stream: RawStream,
    /// What becomes the graph, once the capture has begun.
    graph: Option<OwnGraph>,
}

impl Hidden<'_> {
    fn end(&mut self) -> Result<Option<OwnGraph>, Fault> {
        let Some(mut graph) = self.graph.take() else { return Ok(None) };
        match self
            .gpu
            .driver
            .end_capture(self.stream)
            .and_then(|raw| self.gpu.complete(&mut graph, raw))
        {
            Ok(()) => Ok(Some(graph)),
            Err(fault) => {
                self.gpu.destroy(&mut graph);
                Err(fault)
            }
        }
    }
}

impl Drop for Hidden<'_> {
    fn drop(&mut self) {
        if let Ok(Some(mut graph)) = self.end() {
            self.gpu.destroy(&mut graph);
        }
        lock(&self.gpu.state).graphs.hidden_streams.push(self.stream);
    }
}

impl Gpu {
    /// Records the calls that `work` makes on `stream`. There is a graph if it returns true, which the caller
    /// must [destroy](Gpu::destroy).
    pub fn capture(
        &self,
        stream: StreamId,
        work: &mut dyn FnMut() -> bool,
    ) -> Result<Option<OwnGraph>, Fault> {
        self.check_running(stream)?;
        self.free_after_graphs();
        let idle = self.state()?.graphs.hidden_streams.pop();
        let raw =
            idle.map_or_else(|| self.with_room_for(0, || self.driver.create_stream(false)), Ok)?;
        let mut hidden = Hidden { gpu: self, stream: raw, graph: None };
        self.driver.begin_capture(raw)?;
        let graph = hidden.graph.insert(OwnGraph::new(stream));
        let Capture::Recording(capture) = self.driver.capture(raw)? else {
            return Err(Fault::Device("the driver has not begun the capture".into()));
        };
        graph.enrol(&mut self.state()?.graphs, capture);
        let recorder = Recorder { gpu: self, stream, hidden: raw, capture, scratch: None };
        let switch = Switch(OPEN.replace(Some(recorder)));
        let is_wanted = work();
        drop(switch);
        if is_wanted { hidden.end() } else { Ok(None) }
    }

    /// Where a loan's work goes.
    pub fn stream_for_loans(&self, stream: StreamId) -> RawStream {
        open()
            .filter(|it| it.is_on(self, stream))
            .map_or_else(|| self.raw_stream(stream), |it| it.hidden)
    }
}

impl Recorder {
    fn is_on(&self, gpu: &Gpu, stream: StreamId) -> bool {
        ptr::eq(self.gpu, gpu) && self.stream == stream
    }

    /// Stands in for [`Gpu::submit`].
    #[cold]
    pub fn record(
        mut self,
        gpu: &Gpu,
        stream: StreamId,
        accesses: Vec<Access>,
        work: &Work,
    ) -> Result<(), Fault> {
        if !work.can_be_captured {
            return Err(Fault::InvalidStream(NOT_RECORDABLE));
        } else if !self.is_on(gpu, stream) {
            return Err(Fault::InvalidStream(OTHER_STREAM));
        } else if accesses.iter().any(|access| access.write && access.is_on_host) {
            return Err(Fault::InvalidStream(WRITES_HOST));
        }
        if self.scratch.map_or(0, |it| it.bytes as u64) < work.needs.scratch_bytes {
            let bytes = work.needs.scratch_bytes.max(MIN_SCRATCH_BYTES) as usize;
            let scratch =
                gpu.with_room_for(bytes, || gpu.running_turn(StreamId::OWN)?.allocate(bytes))?;
            let graphs = &mut lock(&gpu.state).graphs;
            graphs.add_to_own(self.capture, &[scratch.exclusive()]);
            graphs.keep(scratch, None);
            self.scratch = Some(scratch);
            OPEN.set(Some(self));
        }
        let mut notes = gpu.reserve_notes(work)?;
        let (places, mut state) = (places(self.scratch, notes.slot), gpu.state()?);
        notes
            .slot
            .take()
            .into_iter()
            .for_each(|slot| state.ledger.add_recorded(self.capture, slot));
        state.graphs.add_to_own(self.capture, &accesses);
        drop(state);
        gpu.declare(self.hidden, &accesses, places, work);
        (work.enqueue)(self.hidden, places)
    }
}
