//! A GPU on top of a [`Driver`]: it orders work across streams, so that results are as if every
//! operation ran at its call.
//!
//! Each stream has a lock of its own, its [turn](turn), under which work is given to the driver. The
//! device's lock covers only the records. Neither is held in a driver call that may wait for the GPU.

mod capture;
mod exports;
mod foreign;
mod late;
mod ledger;
mod memory;
mod notes;
mod order;
pub(crate) mod recorder;
mod replay;
mod spare;
mod staging;
mod thread_end;
mod timeline;
mod timer;
mod turn;
pub(crate) mod uses;
mod wait;
mod watcher;

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use cumat_kernels::{Entry, Module};
#[cfg(feature = "dlpack")]
pub(crate) use exports::Consumer;
pub(crate) use ledger::Source;
pub(crate) use memory::{Allocation, HostOwner};
pub(crate) use order::Work;
pub(crate) use replay::OwnGraph;
pub(crate) use staging::{Stage, staging_bytes};
pub(crate) use thread_end::drain_when_this_thread_ends;
pub(crate) use timeline::{StreamId, Ticket};
use timeline::{Timeline, Timelines};
use uses::Uses;
pub(crate) use watcher::Signal;

use super::MemoryUsage;
use crate::base::limits::MAX_STREAMS;
use crate::base::{Fault, lock, lock_briefly};
use crate::driver::{Card, Driver, EventKind, RawEvent, UserKernel};

pub(crate) struct Gpu {
    pub card: Card,
    state: Mutex<State>,
    timelines: Timelines,
    spare_bytes: spare::SpareBytes,
    returned_exports: exports::ReturnedExports,
    /// Set if work was queued but its event was not, after which nothing can be ordered.
    broken: OnceLock<Fault>,
    staging: staging::Pools,
    watchers: Mutex<watcher::Watchers>,
    /// By kind. Events are never destroyed.
    spare_events: Mutex<[Vec<RawEvent>; 3]>,
    pub driver: Arc<dyn Driver>,
}

/// Bytes that an operation reads or writes.
#[derive(Clone, Debug)]
pub(crate) struct Access {
    slot: usize,
    bytes: Range<u64>,
    write: bool,
    /// Whether the bytes are a matrix's, in host memory.
    pub is_on_host: bool,
}

#[derive(Default)]
#[repr(align(128))] // so that taking the lock evicts nothing that is read without it
struct State {
    /// How many timelines there are.
    streams: u32,
    /// Streams with no handle. Tickets may still name them, so they are reused, never destroyed.
    closed_streams: Vec<StreamId>,
    adoptions: Vec<foreign::Adoption>,
    /// By the slot of each allocation.
    uses: Vec<Uses>,
    free_slots: Vec<usize>,
    /// All allocations, the spare ones too.
    held: MemoryUsage,
    graphs: capture::Graphs,
    ledger: ledger::Ledger,
}

impl Gpu {
    pub fn new(driver: Arc<dyn Driver>, card: Card) -> Result<Self, Fault> {
        let gpu = Self {
            card,
            state: Mutex::default(),
            timelines: Timelines::default(),
            spare_bytes: spare::SpareBytes::default(),
            returned_exports: exports::ReturnedExports::default(),
            broken: OnceLock::new(),
            staging: staging::Pools::default(),
            watchers: Mutex::default(),
            spare_events: Mutex::default(),
            driver,
        };
        gpu.open_stream(false)?;
        Ok(gpu)
    }

    /// Fails if the device refuses all work.
    fn check(&self) -> Result<(), Fault> {
        self.broken.get().cloned().map_or(Ok(()), Err)
    }

    fn state(&self) -> Result<MutexGuard<'_, State>, Fault> {
        self.check().map(|()| lock_briefly(&self.state))
    }

    fn streams(&self) -> Result<impl Iterator<Item = StreamId>, Fault> {
        Ok((0..self.state()?.streams).map(StreamId))
    }

    /// Gets a kernel ready for blocks of `threads`.
    pub fn load(&self, module: Module, threads: u32) -> Result<(), Fault> {
        self.with_room_for(0, || self.driver.load(module, threads))
    }

    pub fn load_user(
        &self,
        name: &str,
        ptx: &str,
        entry: Option<Entry>,
    ) -> Result<UserKernel, Fault> {
        self.check()?;
        self.with_room_for(0, || self.driver.load_user(name, ptx, entry))
    }

    pub fn open_stream(&self, urgent: bool) -> Result<StreamId, Fault> {
        let mut new = None;
        loop {
            let mut state = self.state()?;
            let added = new.take().map(|timeline| self.add_timeline(&mut state, timeline));
            state.closed_streams.extend(added);
            let found = state.streams as usize - state.closed_streams.len() + 1;
            if found > MAX_STREAMS {
                return Err(Fault::TooMany { what: "open streams", limit: MAX_STREAMS, found });
            }
            let State { closed_streams, ledger, .. } = &mut *state;
            let is_alike = |&stream: &StreamId| {
                self.timelines.get(stream).urgent == urgent && self.is_clear(ledger, stream)
            };
            if let Some(closed) = closed_streams.iter().rposition(is_alike) {
                return Ok(closed_streams.remove(closed));
            }
            drop(state);
            new = Some(self.new_timeline(urgent)?);
        }
    }

    pub fn close_stream(&self, stream: StreamId) {
        match self.timelines.get(stream).adoption {
            Some(position) => self.release_adopted(stream, position),
            None => lock(&self.state).closed_streams.push(stream),
        }
    }

    fn add_timeline(&self, state: &mut State, timeline: Timeline) -> StreamId {
        let stream = StreamId(state.streams);
        self.timelines.add(stream, timeline);
        state.streams += 1;
        stream
    }

    fn new_timeline(&self, urgent: bool) -> Result<Timeline, Fault> {
        let events = self.take_events(EventKind::Plain, timeline::EVENTS)?;
        match self.with_room_for(0, || self.driver.create_stream(urgent)) {
            Ok(raw) => Ok(Timeline::new(raw, urgent, events)),
            Err(fault) => {
                self.return_events(EventKind::Plain, events);
                Err(fault)
            }
        }
    }

    fn take_events(&self, kind: EventKind, count: usize) -> Result<Vec<RawEvent>, Fault> {
        self.with_room_for(0, || {
            let spares = &mut lock(&self.spare_events)[kind as usize];
            while spares.len() < count {
                spares.push(self.driver.create_event(kind)?);
            }
            Ok(spares.split_off(spares.len() - count))
        })
    }

    fn return_events(&self, kind: EventKind, events: impl IntoIterator<Item = RawEvent>) {
        lock(&self.spare_events)[kind as usize].extend(events);
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // A failure here leaks, and there is nobody to tell.
        let _ = self.release_unused_memory();
        let graphs = std::mem::take(&mut lock(&self.state).graphs);
        if graphs.any_alive() {
            // They still need the kernels and the memory.
            std::mem::forget((graphs, self.driver.clone()));
        }
    }
}
