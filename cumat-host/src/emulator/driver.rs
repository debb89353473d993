//! [`Driver`] on the emulator. Work runs only when the host waits for it or for something that
//! waits for it, so a missing wait between streams gives a wrong result every time.

mod interop;

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use cumat_kernels::Entry;

use super::memory::{CAPACITY, Memory};
use super::scheduler::Scheduler;
use crate::error::Fault;
use crate::gpu::{Driver, Grid, RawEvent, RawStream};
use crate::lock;

/// A stream this far behind runs its oldest work, as a GPU's full queue blocks the host.
const MAX_QUEUED: usize = 4096;

pub(crate) struct Emulator(Mutex<State>);

struct State {
    streams: Vec<Stream>,
    events: Vec<Event>,
    memory: Memory,
    scheduler: Scheduler,
    /// As on a GPU, a fault makes every later call fail.
    fault: Option<Fault>,
}

#[derive(Default)]
struct Stream {
    queued: VecDeque<Command>,
    finished: usize,
}

/// A stream, and a number of its commands.
#[derive(Clone, Copy, Default)]
struct Point {
    stream: usize,
    commands: usize,
}

#[derive(Default)]
struct Event {
    point: Point,
    /// When it was reached, if it is timed.
    time: Option<Instant>,
}

enum Command {
    Wait(Point),
    Stamp(RawEvent),
    Map { address: u64, bytes: usize },
    Free(u64),
    Copy { src: u64, dst: u64, bytes: u64 },
    Zero { dst: u64, bytes: u64 },
    Launch { entry: Entry, grid: Grid, params: Vec<u64> },
}

impl Emulator {
    pub fn new(seed: u64) -> Self {
        Self(Mutex::new(State {
            streams: Vec::new(),
            events: Vec::new(),
            memory: Memory::default(),
            scheduler: Scheduler::new(seed),
            fault: None,
        }))
    }

    fn state(&self) -> Result<MutexGuard<'_, State>, Fault> {
        let state = lock(&self.0);
        state.fault.clone().map_or(Ok(state), Err)
    }
}

impl State {
    fn push(&mut self, RawStream(stream): RawStream, command: Command) -> Result<(), Fault> {
        self.streams[stream].queued.push_back(command);
        if self.streams[stream].queued.len() > MAX_QUEUED { self.step(stream) } else { Ok(()) }
    }

    fn has_reached(&self, point: Point) -> bool {
        self.streams[point.stream].finished >= point.commands
    }

    fn reach(&mut self, point: Point) -> Result<(), Fault> {
        while !self.has_reached(point) {
            self.step(point.stream)?;
        }
        Ok(())
    }

    /// Runs a stream's oldest command.
    fn step(&mut self, stream: usize) -> Result<(), Fault> {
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
            Command::Wait(_) => {}
            Command::Stamp(event) => self.events[event.0].time = Some(Instant::now()),
            Command::Map { address, bytes } => self.memory.map(address, bytes),
            Command::Free(address) => self.memory.unmap(address)?,
            Command::Copy { src, dst, bytes } => {
                let (src, dst) =
                    (self.memory.checked(src, bytes)?, self.memory.checked(dst, bytes)?);
                // SAFETY: both ranges are live, and the GPU layer keeps the host off them.
                unsafe { dst.copy_from(src, bytes as usize) };
            }
            Command::Zero { dst, bytes } => {
                // SAFETY: the range is live, and the GPU layer keeps the host off it.
                unsafe { self.memory.checked(dst, bytes)?.write_bytes(0, bytes as usize) };
            }
            Command::Launch { entry, grid, params } => {
                self.scheduler.run(&self.memory, entry, grid, params)?;
            }
        }
        Ok(())
    }
}

impl Driver for Emulator {
    fn memory_bytes(&self) -> usize {
        CAPACITY
    }

    fn create_stream(&self, _: bool) -> Result<RawStream, Fault> {
        let streams = &mut self.state()?.streams;
        streams.push(Stream::default());
        Ok(RawStream(streams.len() - 1))
    }

    fn create_event(&self, timed: bool) -> Result<RawEvent, Fault> {
        let events = &mut self.state()?.events;
        events.push(Event { time: timed.then(Instant::now), ..Event::default() });
        Ok(RawEvent(events.len() - 1))
    }

    fn record(&self, event: RawEvent, stream: RawStream) -> Result<(), Fault> {
        let mut state = self.state()?;
        if state.events[event.0].time.is_some() {
            state.push(stream, Command::Stamp(event))?;
        }
        let Stream { queued, finished } = &state.streams[stream.0];
        state.events[event.0].point = Point { stream: stream.0, commands: finished + queued.len() };
        Ok(())
    }

    fn wait(&self, stream: RawStream, event: RawEvent) -> Result<(), Fault> {
        let mut state = self.state()?;
        let point = state.events[event.0].point;
        state.push(stream, Command::Wait(point))
    }

    fn synchronize(&self, event: RawEvent) -> Result<(), Fault> {
        let mut state = self.state()?;
        let point = state.events[event.0].point;
        state.reach(point)
    }

    /// Each poll runs one command, so that a loop of them ends.
    fn is_done(&self, event: RawEvent) -> Result<bool, Fault> {
        let mut state = self.state()?;
        let point = state.events[event.0].point;
        if state.has_reached(point) { Ok(true) } else { state.step(point.stream).map(|()| false) }
    }

    fn elapsed(&self, start: RawEvent, end: RawEvent) -> Result<Duration, Fault> {
        let events = &self.state()?.events;
        let times = events[start.0].time.zip(events[end.0].time);
        times.map(|(start, end)| end - start).ok_or(Fault::Device("an event is not timed".into()))
    }

    fn allocate(&self, stream: RawStream, bytes: usize) -> Result<u64, Fault> {
        let mut state = self.state()?;
        let address = state.memory.reserve(bytes)?;
        state.push(stream, Command::Map { address, bytes })?;
        Ok(address)
    }

    unsafe fn free(&self, stream: RawStream, address: u64) -> Result<(), Fault> {
        self.state()?.push(stream, Command::Free(address))
    }

    fn trim(&self) -> Result<(), Fault> {
        self.state().map(drop)
    }

    unsafe fn lock_pages(&self, host_address: u64, bytes: usize) -> Result<u64, Fault> {
        self.state()?.memory.map(host_address, bytes);
        Ok(host_address)
    }

    unsafe fn unlock_pages(&self, host_address: u64) -> Result<(), Fault> {
        self.state()?.memory.unmap(host_address).map_err(Fault::Device)
    }

    unsafe fn copy(&self, stream: RawStream, src: u64, dst: u64, bytes: u64) -> Result<(), Fault> {
        self.state()?.push(stream, Command::Copy { src, dst, bytes })
    }

    fn has_batched_copies(&self) -> bool {
        true
    }

    /// Backwards, so that a batch which relies on its order gives a wrong result.
    unsafe fn copy_batch(
        &self,
        stream: RawStream,
        src: &[u64],
        dst: &[u64],
        bytes: u64,
    ) -> Result<(), Fault> {
        let mut state = self.state()?;
        let mut copies = src.iter().zip(dst).map(|(&src, &dst)| Command::Copy { src, dst, bytes });
        copies.try_rfold((), |(), copy| state.push(stream, copy))
    }

    unsafe fn zero(&self, stream: RawStream, dst: u64, bytes: u64) -> Result<(), Fault> {
        self.state()?.push(stream, Command::Zero { dst, bytes })
    }

    unsafe fn launch(
        &self,
        stream: RawStream,
        entry: Entry,
        grid: Grid,
        params: &[u8],
    ) -> Result<(), Fault> {
        let params = params.chunks(8).map(bytemuck::pod_read_unaligned).collect();
        let mut state = self.state()?;
        state.scheduler.reserve(grid.threads)?;
        state.push(stream, Command::Launch { entry, grid, params })
    }
}
