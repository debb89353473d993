//! [`Driver`] on the emulator.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use cumat_kernels::{Entry, MAX_THREADS, Module};

use super::Counts;
use super::memory::Rights;
use super::streams::{Command, Event, State, Work};
use crate::base::{Fault, lock};
use crate::driver::{
    Card, Declared, Driver, EventKind, LaunchShape, RawEvent, RawGraph, RawStream, Step, UserCode,
    UserKernel,
};

pub(crate) struct Emulator(pub(super) Mutex<State>);

impl Emulator {
    pub(super) fn new(seed: u64) -> Self {
        Self(Mutex::new(State::new(seed)))
    }

    pub(super) fn state(&self) -> Result<MutexGuard<'_, State>, Fault> {
        let state = lock(&self.0);
        state.fault.clone().map_or(Ok(state), Err)
    }

    /// The state, and the stream that `handle` means.
    pub(super) fn on(&self, handle: RawStream) -> Result<(MutexGuard<'_, State>, usize), Fault> {
        let mut state = self.state()?;
        let stream = state.resolve(handle);
        Ok((state, stream))
    }
}

impl Driver for Emulator {
    fn create_stream(&self, _: bool) -> Result<RawStream, Fault> {
        Ok(RawStream(self.state()?.add_stream()))
    }

    fn create_event(&self, kind: EventKind) -> Result<RawEvent, Fault> {
        let events = &mut self.state()?.events;
        events.push(Event {
            time: (kind == EventKind::Timed).then(Instant::now),
            ..Event::default()
        });
        Ok(RawEvent(events.len() - 1))
    }

    fn record(&self, event: RawEvent, stream: RawStream) -> Result<(), Fault> {
        let (mut state, stream) = self.on(stream)?;
        if state.events[event.0].time.is_some() {
            state.push(stream, Command::Stamp(event))?;
        }
        let (point, capture) = match state.recording(stream) {
            Some(recording) => (recording.end(stream), Some(recording.number)),
            None => (state.end(stream), None),
        };
        let event = &mut state.events[event.0];
        (event.point, event.capture) = (point, capture);
        Ok(())
    }

    fn wait(&self, stream: RawStream, event: RawEvent) -> Result<(), Fault> {
        let (mut state, stream) = self.on(stream)?;
        state.wait(stream, event)
    }

    fn synchronize(&self, event: RawEvent) -> Result<(), Fault> {
        let mut state = self.state()?;
        let point = state.point_for_host(event)?;
        state.counts.waits += 1;
        state.reach(point)
    }

    /// Each poll runs one command, so that a loop of them ends.
    fn is_done(&self, event: RawEvent) -> Result<bool, Fault> {
        let mut state = self.state()?;
        let point = state.point_for_host(event)?;
        if state.has_reached(point) { Ok(true) } else { state.step(point.stream).map(|()| false) }
    }

    fn elapsed(&self, start: RawEvent, end: RawEvent) -> Result<Duration, Fault> {
        let events = &self.state()?.events;
        let times = events[start.0].time.zip(events[end.0].time);
        times.map(|(start, end)| end - start).ok_or(Fault::Device("an event is not timed".into()))
    }

    fn allocate(&self, stream: RawStream, bytes: usize) -> Result<u64, Fault> {
        let (mut state, stream) = self.on(stream)?;
        let address = state.memory.reserve(bytes)?;
        state.counts.allocations += 1;
        state.push(stream, Command::Map { address, bytes })?;
        Ok(address)
    }

    unsafe fn free(&self, stream: RawStream, address: u64, _: usize) -> Result<(), Fault> {
        let (mut state, stream) = self.on(stream)?;
        state.push(stream, Command::Free(address))
    }

    fn trim(&self) -> Result<(), Fault> {
        self.state().map(drop)
    }

    unsafe fn lock_pages(&self, host_address: u64, bytes: usize) -> Result<u64, Fault> {
        let mut state = self.state()?;
        state.memory.map(host_address, bytes);
        state.counts.allocations += 1;
        Ok(host_address)
    }

    unsafe fn unlock_pages(&self, host_address: u64) -> Result<(), Fault> {
        self.state()?.memory.unmap(host_address).map_err(Fault::Device)
    }

    /// The kernels are compiled in, but their threads need stacks.
    fn load(&self, _: Module, threads: u32) -> Result<(), Fault> {
        self.state()?.scheduler.reserve(threads)
    }

    fn load_user(&self, name: &str, _: &str, entry: Option<Entry>) -> Result<UserKernel, Fault> {
        let entry = entry.ok_or_else(|| {
            Fault::InvalidPtx(format!(
                "the emulator runs Rust, and `{name}` is only PTX; use a GPU, or `Function::load`"
            ))
        })?;
        self.state()?.scheduler.reserve(MAX_THREADS)?;
        let max_shared_bytes = Card::H100.shared_bytes_per_block;
        Ok(UserKernel {
            code: UserCode::Emulated(entry),
            max_threads: MAX_THREADS,
            max_shared_bytes,
        })
    }

    fn has_batched_copies(&self, stream: RawStream) -> bool {
        !stream.is_legacy_default()
    }

    fn declare(&self, stream: RawStream, ranges: Vec<Declared>) {
        if let Ok((mut state, stream)) = self.on(stream) {
            state.streams[stream].rights = Arc::new(Rights::new(ranges));
        }
    }

    unsafe fn enqueue(&self, handle: RawStream, step: Step) -> Result<(), Fault> {
        let (mut state, stream) = self.on(handle)?;
        match step {
            Step::Launch { .. } | Step::LaunchUser(_) | Step::Replay(_) => {
                state.counts.launches += 1
            }
            _ => state.counts.copies += 1,
        }
        let rights = state.streams[stream].rights.clone();
        let mut push = |work| state.push(stream, Command::Work(work, rights.clone()));
        let copy = |src, dst, bytes, is_from_peer| Work::Copy { src, dst, bytes, is_from_peer };
        match step {
            Step::Launch { entry, grid, params, .. } => {
                let params = params.chunks(8).map(bytemuck::pod_read_unaligned).collect();
                push(Work::Launch { entry, grid, params })
            }
            Step::LaunchUser(launch) => {
                let UserCode::Emulated(entry) = launch.code else {
                    unreachable!("it was loaded here")
                };
                let (blocks, threads) = (launch.blocks[0].into(), launch.threads[0]);
                let grid = LaunchShape { blocks, threads, shared_bytes: launch.shared_bytes };
                push(Work::Launch { entry, grid, params: launch.words.to_vec() })
            }
            Step::Replay(graph) => state.replay(graph, stream),
            Step::Copy { src, dst, bytes } => push(copy(src, dst, bytes, false)),
            Step::CopyFromPeer { src, dst, bytes } => push(copy(src, dst, bytes, true)),
            Step::CopyBatch { .. } if !self.has_batched_copies(handle) => {
                Err(Fault::Device("the legacy default stream takes no batch of copies".into()))
            }
            // Backwards, so that a batch which relies on its order gives a wrong result.
            Step::CopyBatch { src, dst, bytes } => src
                .iter()
                .zip(dst)
                .rev()
                .try_for_each(|(&src, &dst)| push(copy(src, dst, bytes, false))),
        }
    }

    fn begin_capture(&self, stream: RawStream) -> Result<(), Fault> {
        self.on(stream).map(|(mut state, stream)| state.begin_capture(stream))
    }

    fn end_capture(&self, stream: RawStream) -> Result<RawGraph, Fault> {
        self.on(stream).and_then(|(mut state, stream)| state.end_capture(stream))
    }

    unsafe fn destroy_graph(&self, graph: RawGraph) {
        lock(&self.0).graphs.remove(&graph);
    }

    fn counts(&self) -> Option<Counts> {
        Some(lock(&self.0).counts)
    }
}
