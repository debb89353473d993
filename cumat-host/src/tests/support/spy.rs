//! A driver that fails a chosen call, passes the others on, and knows what was launched and is still allocated.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Barrier, Mutex, MutexGuard};
use std::time::Duration;

use cumat_kernels::{Entry, Module};

use super::Target;
use crate::base::{Fault, lock};
use crate::driver::{
    Capture, Card, Declared, Driver, EventKind, Interop, Place, RawEvent, RawGraph, RawStream,
    Step, UserKernel, cuda,
};
use crate::{Device, Emulation};

/// A method of [`Driver`], or a kind of [`Step`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Call {
    CreateStream,
    CreateEvent,
    Record,
    Wait,
    Synchronize,
    IsDone,
    Elapsed,
    Allocate,
    Free,
    Trim,
    LockPages,
    UnlockPages,
    Load,
    Copy,
    CopyBatch,
    Launch,
    BeginCapture,
    EndCapture,
}

/// Which calls fail after the first that does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    None,
    /// Those to the same method, as when memory has run out.
    SameCall,
    /// All, as when the context has died.
    Everything,
}

/// The failure of one method's call with this number, from 0.
#[derive(Clone, Copy, Debug)]
pub struct Failure {
    pub call: Call,
    pub number: usize,
    pub spread: Spread,
    /// Whether it is for lack of memory.
    pub is_shortage: bool,
}

/// Clones are one driver, which serves one device after another: a new one would compile every
/// kernel again.
#[derive(Clone)]
pub struct Spy {
    pub card: Card,
    inner: Arc<dyn Driver>,
    books: Arc<Mutex<Books>>,
}

#[derive(Default)]
pub struct Books {
    failure: Option<Failure>,
    pub has_failed: bool,
    /// Since [`Spy::arm`].
    pub calls: BTreeMap<Call, usize>,
    /// The next launch waits here twice: to say that it has begun, and to go on.
    pub gate: Option<Arc<Barrier>>,
    loaded: BTreeSet<String>,
    pub launched: BTreeSet<&'static str>,
    /// The size of each allocation.
    pub allocated: BTreeMap<u64, usize>,
    pub locked: BTreeSet<u64>,
    streams: Handles<RawStream>,
    /// By kind.
    events: [Handles<RawEvent>; 3],
}

/// All that have been created, of which the present device has the first `taken`.
struct Handles<T> {
    all: Vec<T>,
    taken: usize,
}

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Self { all: Vec::new(), taken: 0 }
    }
}

impl<T: Copy> Handles<T> {
    fn take(&mut self, create: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        if self.taken == self.all.len() {
            self.all.push(create()?);
        }
        self.taken += 1;
        Ok(self.all[self.taken - 1])
    }
}

impl Books {
    /// The streams and events that the present device has been given.
    pub fn handles(&self) -> usize {
        self.streams.taken + self.events.iter().map(|events| events.taken).sum::<usize>()
    }
}

impl Spy {
    pub fn emulated(emulation: Emulation) -> Self {
        let (emulator, card) = emulation.connect();
        Self { inner: Arc::new(emulator), card, books: Arc::default() }
    }

    pub fn cuda() -> Self {
        let (driver, properties) = cuda::connect(0).unwrap();
        Self { inner: Arc::new(driver), card: properties.card, books: Arc::default() }
    }

    pub fn open(&self) -> Result<Target, Fault> {
        Device::on_driver("spied on".into(), Arc::new(self.clone()), self.card).map(Target::new)
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        lock(&self.books)
    }

    /// Starts to count calls, towards `failure` if there is one.
    pub fn arm(&self, failure: Option<Failure>) {
        let mut books = self.books();
        (books.failure, books.has_failed, books.calls) = (failure, false, BTreeMap::new());
    }

    /// Takes back all that a device had. It must have been dropped.
    pub fn reset(&self) -> Result<(), Fault> {
        self.arm(None);
        let (books, inner) = (&mut *self.books(), &self.inner);
        let (streams, event) = (&books.streams.all, books.events[0].all[0]);
        let finish = |&stream| inner.record(event, stream).and_then(|()| inner.synchronize(event));
        streams.iter().try_for_each(finish)?;
        // SAFETY: the device is gone and its work is done. It has leaked these, so they are live.
        unsafe {
            std::mem::take(&mut books.locked)
                .into_iter()
                .try_for_each(|it| inner.unlock_pages(it))?;
            let mut allocated = std::mem::take(&mut books.allocated).into_iter();
            allocated.try_for_each(|(address, bytes)| inner.free(streams[0], address, bytes))?;
        }
        finish(&streams[0])?;
        books.loaded.clear();
        books.streams.taken = 0;
        books.events.iter_mut().for_each(|events| events.taken = 0);
        Ok(())
    }

    fn count(&self, call: Call) -> Result<(), Fault> {
        let books = &mut *self.books();
        let made = books.calls.entry(call).or_default();
        let number = std::mem::replace(made, *made + 1);
        let Some(failure) = books.failure else { return Ok(()) };
        let fails = match failure.spread {
            _ if !books.has_failed => (call, number) == (failure.call, failure.number),
            Spread::None => false,
            Spread::SameCall => call == failure.call,
            Spread::Everything => true,
        };
        books.has_failed |= fails;
        match (fails, failure.is_shortage) {
            (false, _) => Ok(()),
            (true, true) => Err(Fault::OutOfMemory { bytes: 1, memory: "memory" }),
            (true, false) => Err(Fault::Device(format!("{call:?} was made to fail"))),
        }
    }
}

/// Implements methods that only count the call and pass it on.
macro_rules! forward {
    ($($call:ident: fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {$(
        fn $name(&self, $($argument: $type),*) -> Result<$result, Fault> {
            self.count(Call::$call)?;
            self.inner.$name($($argument),*)
        }
    )+};
}

/// These queue nothing and hold nothing, so they pass straight on.
impl Interop for Spy {
    fn ordinal(&self) -> Option<i32> {
        self.inner.ordinal()
    }

    fn with_context(&self, body: &mut dyn FnMut()) -> Result<(), Fault> {
        self.inner.with_context(body)
    }

    unsafe fn check_stream(&self, stream: RawStream) -> Result<(), String> {
        // SAFETY: the trait's contract.
        unsafe { self.inner.check_stream(stream) }
    }

    fn locate(&self, address: u64, stream: RawStream) -> Result<Option<Place>, Fault> {
        self.inner.locate(address, stream)
    }

    fn capture(&self, stream: RawStream) -> Result<Capture, Fault> {
        self.inner.capture(stream)
    }

    fn watch_graph(&self, stream: RawStream) -> Result<Arc<AtomicBool>, Fault> {
        self.inner.watch_graph(stream)
    }

    fn wait_for_peer(
        &self,
        on: RawStream,
        peer: &dyn Driver,
        event: RawEvent,
    ) -> Result<(), Fault> {
        self.inner.wait_for_peer(on, peer, event)
    }

    unsafe fn map_peer_pages(&self, host_address: u64, bytes: usize) -> Result<u64, Fault> {
        // SAFETY: the trait's contract.
        unsafe { self.inner.map_peer_pages(host_address, bytes) }
    }

    unsafe fn unmap_peer_pages(&self, host_address: u64) -> Result<(), Fault> {
        // SAFETY: the trait's contract.
        unsafe { self.inner.unmap_peer_pages(host_address) }
    }
}

impl Driver for Spy {
    forward! {
        Record: fn record(event: RawEvent, stream: RawStream) -> ();
        Wait: fn wait(stream: RawStream, event: RawEvent) -> ();
        Synchronize: fn synchronize(event: RawEvent) -> ();
        IsDone: fn is_done(event: RawEvent) -> bool;
        Elapsed: fn elapsed(start: RawEvent, end: RawEvent) -> Duration;
        BeginCapture: fn begin_capture(stream: RawStream) -> ();
    }

    fn end_capture(&self, stream: RawStream) -> Result<RawGraph, Fault> {
        let graph = self.inner.end_capture(stream)?;
        // SAFETY: nothing else has the graph.
        self.count(Call::EndCapture)
            .inspect_err(|_| unsafe { self.destroy_graph(graph) })
            .map(|()| graph)
    }

    unsafe fn destroy_graph(&self, graph: RawGraph) {
        // SAFETY: the trait's contract.
        unsafe { self.inner.destroy_graph(graph) }
    }

    /// Only the first of a kernel can fail.
    fn load(&self, module: Module, threads: u32) -> Result<(), Fault> {
        if !self.books().loaded.contains(module.name) {
            self.count(Call::Load)?;
            self.books().loaded.insert(module.name.into());
        }
        self.inner.load(module, threads)
    }

    fn load_user(&self, name: &str, ptx: &str, entry: Option<Entry>) -> Result<UserKernel, Fault> {
        self.count(Call::Load)?;
        self.inner.load_user(name, ptx, entry)
    }

    fn has_batched_copies(&self, stream: RawStream) -> bool {
        self.inner.has_batched_copies(stream)
    }

    fn declare(&self, stream: RawStream, ranges: Vec<Declared>) {
        self.inner.declare(stream, ranges);
    }

    unsafe fn enqueue(&self, stream: RawStream, step: Step) -> Result<(), Fault> {
        self.count(match step {
            Step::Copy { .. } | Step::CopyFromPeer { .. } => Call::Copy,
            Step::CopyBatch { .. } => Call::CopyBatch,
            Step::LaunchUser(_) | Step::Replay(_) => Call::Launch,
            Step::Launch { entry, module, .. } => {
                // The emulator would run a kernel whose PTX a GPU could not find.
                assert!(
                    module.embedded.is_some() || module.of_function.is_some(),
                    "no PTX for {}; run `cargo xtask ptx`",
                    entry.name
                );
                assert_eq!(module.name, entry.name);
                self.books().launched.insert(entry.name);
                let gate = self.books().gate.take();
                if let Some(gate) = gate {
                    gate.wait();
                    gate.wait();
                }
                Call::Launch
            }
        })?;
        // SAFETY: the step, whose memory is live and ordered, is passed on unchanged.
        unsafe { self.inner.enqueue(stream, step) }
    }

    fn create_stream(&self, urgent: bool) -> Result<RawStream, Fault> {
        self.count(Call::CreateStream)?;
        self.books().streams.take(|| self.inner.create_stream(urgent))
    }

    fn create_event(&self, kind: EventKind) -> Result<RawEvent, Fault> {
        self.count(Call::CreateEvent)?;
        self.books().events[kind as usize].take(|| self.inner.create_event(kind))
    }

    fn allocate(&self, stream: RawStream, bytes: usize) -> Result<u64, Fault> {
        self.count(Call::Allocate)?;
        let address = self.inner.allocate(stream, bytes)?;
        assert!(self.books().allocated.insert(address, bytes).is_none());
        Ok(address)
    }

    unsafe fn free(&self, stream: RawStream, address: u64, bytes: usize) -> Result<(), Fault> {
        self.count(Call::Free)?;
        assert_eq!(self.books().allocated.remove(&address), Some(bytes), "a wrong free");
        // SAFETY: the inner driver allocated it, and its uses are ordered before this.
        unsafe { self.inner.free(stream, address, bytes) }
    }

    /// It is not passed on: mapping the pool again would take most of a sweep's time.
    fn trim(&self) -> Result<(), Fault> {
        self.count(Call::Trim)
    }

    unsafe fn lock_pages(&self, host_address: u64, bytes: usize) -> Result<u64, Fault> {
        self.count(Call::LockPages)?;
        assert!(self.books().locked.insert(host_address), "memory was freed while it was locked");
        // SAFETY: the memory stays live until it is unlocked.
        unsafe { self.inner.lock_pages(host_address, bytes) }
    }

    unsafe fn unlock_pages(&self, host_address: u64) -> Result<(), Fault> {
        self.count(Call::UnlockPages)?;
        assert!(self.books().locked.remove(&host_address), "memory was unlocked twice");
        // SAFETY: the inner driver locked it, and no queued work uses it.
        unsafe { self.inner.unlock_pages(host_address) }
    }
}
