//! The emulator's queues. Work runs only when the host waits for it or for something that waits for
//! it, so a missing wait between streams gives a wrong result every time.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::Instant;

use cumat_kernels::Entry;

use super::Counts;
use super::graph::Recording;
use super::memory::{Memory, Rights};
use super::scheduler::Scheduler;
use crate::base::{Fault, pointer};
use crate::driver::{LaunchShape, RawEvent, RawGraph, RawStream};

/// A stream this far behind runs its oldest work, as a GPU's full queue blocks the host.
const MAX_QUEUED: usize = 4096;

/// Everything in one emulated GPU.
pub(super) struct State {
    /// By their handles. The first few stand for the default streams.
    pub streams: Vec<Stream>,
    per_thread_streams: HashMap<ThreadId, usize>,
    pub events: Vec<Event>,
    pub recordings: Vec<Recording>,
    pub graphs: BTreeMap<RawGraph, Arc<Recording>>,
    pub counts: Counts,
    pub memory: Memory,
    pub scheduler: Scheduler,
    /// As on a GPU, a fault makes every later call fail.
    pub fault: Option<Fault>,
}

#[derive(Default)]
pub(super) struct Stream {
    queued: VecDeque<Command>,
    finished: usize,
    /// What the call that is queuing its steps has declared.
    pub rights: Arc<Rights>,
}

/// A stream, and a number of its commands.
#[derive(Clone, Copy, Default)]
pub(super) struct Point {
    pub stream: usize,
    pub commands: usize,
}

#[derive(Default)]
pub(super) struct Event {
    pub point: Point,
    /// The capture that it was last recorded in. The point then counts captured commands.
    pub capture: Option<u64>,
    /// When it was reached, if it is timed.
    pub time: Option<Instant>,
}

#[derive(Clone)]
pub(super) enum Command {
    Wait(Point),
    Stamp(RawEvent),
    Map {
        address: u64,
        bytes: usize,
    },
    Free(u64),
    Work(Work, Arc<Rights>),
    /// Keeps a graph alive until its replay has got here.
    Release(#[expect(dead_code, reason = "it is only dropped")] Arc<Recording>),
}

#[derive(Clone)]
pub(super) enum Work {
    Copy { src: u64, dst: u64, bytes: u64, is_from_peer: bool },
    Launch { entry: Entry, grid: LaunchShape, params: Vec<u64> },
}

impl State {
    pub fn new(seed: u64) -> Self {
        Self {
            streams: (0..=RawStream::PER_THREAD.0).map(|_| Stream::default()).collect(),
            per_thread_streams: HashMap::new(),
            events: Vec::new(),
            recordings: Vec::new(),
            graphs: BTreeMap::new(),
            counts: Counts::default(),
            memory: Memory::default(),
            scheduler: Scheduler::new(seed),
            fault: None,
        }
    }

    pub fn add_stream(&mut self) -> usize {
        self.streams.push(Stream::default());
        self.streams.len() - 1
    }

    /// The stream that a handle means on this thread.
    pub fn resolve(&mut self, handle: RawStream) -> usize {
        if handle != RawStream::PER_THREAD {
            return if handle.is_legacy_default() { 0 } else { handle.0 };
        }
        let thread = thread::current().id();
        let stream = self.per_thread_streams.get(&thread).copied();
        let stream = stream.unwrap_or_else(|| self.add_stream());
        *self.per_thread_streams.entry(thread).or_insert(stream)
    }

    /// The point after all that is now on `stream`.
    pub fn end(&self, stream: usize) -> Point {
        let Stream { queued, finished, .. } = &self.streams[stream];
        Point { stream, commands: finished + queued.len() }
    }

    pub fn push(&mut self, stream: usize, command: Command) -> Result<(), Fault> {
        if let Some(recording) = self.recording(stream) {
            return recording.push(stream, command);
        }
        self.streams[stream].queued.push_back(command);
        if self.streams[stream].queued.len() > MAX_QUEUED { self.step(stream) } else { Ok(()) }
    }

    pub fn has_reached(&self, point: Point) -> bool {
        self.streams[point.stream].finished >= point.commands
    }

    pub fn reach(&mut self, point: Point) -> Result<(), Fault> {
        while !self.has_reached(point) {
            self.step(point.stream)?;
        }
        Ok(())
    }

    /// Runs a stream's oldest command.
    pub fn step(&mut self, stream: usize) -> Result<(), Fault> {
        let command =
            self.streams[stream].queued.pop_front().expect("a point is within its stream");
        if let Command::Wait(point) = command {
            self.reach(point)?;
        }
        // Stays set if a kernel panics.
        self.fault = Some(Fault::Device("an emulated kernel has panicked".into()));
        self.fault = self.run(command).err().map(Fault::Device);
        self.streams[stream].finished += 1;
        self.fault.clone().map_or(Ok(()), Err)
    }

    fn run(&mut self, command: Command) -> Result<(), String> {
        match command {
            Command::Wait(_) | Command::Release(_) => {}
            Command::Stamp(event) => self.events[event.0].time = Some(Instant::now()),
            Command::Map { address, bytes } => self.memory.map(address, bytes),
            Command::Free(address) => self.memory.unmap(address)?,
            Command::Work(work, rights) => {
                self.memory.grant(rights);
                self.run_work(work)?;
            }
        }
        Ok(())
    }

    fn run_work(&mut self, work: Work) -> Result<(), String> {
        match work {
            Work::Copy { src, dst, bytes, is_from_peer } => {
                let src =
                    if is_from_peer { pointer(src) } else { self.memory.readable(src, bytes)? };
                // SAFETY: both ranges are live, a peer's until it has waited for this copy, and the
                // runtime keeps the host off them.
                unsafe { self.memory.writable(dst, bytes)?.copy_from(src, bytes as usize) };
            }
            Work::Launch { entry, grid, params } => {
                self.scheduler.run(&self.memory, entry, grid, params)?;
            }
        }
        Ok(())
    }
}
