//! A driver that fails a chosen call, passes the others on, and knows what is still allocated.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use cumat_kernels::Entry;

use crate::error::Fault;
use crate::gpu::{Driver, Grid, Interop, RawEvent, RawStream};
use crate::lock;

/// A method of [`Driver`]. A kernel's first launch also loads its module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Call {
    IgnoreCaptures,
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
    Copy,
    CopyBatch,
    Zero,
    Launch,
}

/// Which calls fail after the first that does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Spread {
    None,
    /// Those to the same method, as when memory has run out.
    SameCall,
    /// All, as when the context has died.
    Everything,
}

/// The failure of one method's call with this number, from 0.
#[derive(Clone, Copy, Debug)]
pub(super) struct Failure {
    pub call: Call,
    pub number: usize,
    pub spread: Spread,
}

/// Clones are one driver, which serves one device after another: a new one would compile every
/// kernel again.
#[derive(Clone)]
pub(super) struct Failing {
    inner: Arc<dyn Driver>,
    books: Arc<Mutex<Books>>,
}

#[derive(Default)]
pub(super) struct Books {
    failure: Option<Failure>,
    pub has_failed: bool,
    /// Since [`Failing::arm`].
    pub calls: BTreeMap<Call, usize>,
    pub allocated: BTreeSet<u64>,
    pub locked: BTreeSet<u64>,
    streams: Handles<RawStream>,
    /// Plain ones, and timed ones.
    events: [Handles<RawEvent>; 2],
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
        self.streams.taken + self.events[0].taken + self.events[1].taken
    }
}

impl Failing {
    pub fn new(inner: impl Driver + 'static) -> Self {
        Self { inner: Arc::new(inner), books: Arc::default() }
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
            allocated.try_for_each(|address| inner.free(streams[0], address))?;
        }
        finish(&streams[0])?;
        (books.streams.taken, books.events[0].taken, books.events[1].taken) = (0, 0, 0);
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
        match call {
            _ if !fails => Ok(()),
            Call::Allocate | Call::LockPages if failure.spread != Spread::Everything => {
                Err(Fault::OutOfMemory { bytes: 1, memory: "memory" })
            }
            _ => Err(Fault::Device(format!("{call:?} was made to fail"))),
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
    ($($call:ident: unsafe fn $name:ident($($argument:ident: $type:ty),*);)+) => {$(
        unsafe fn $name(&self, $($argument: $type),*) -> Result<(), Fault> {
            self.count(Call::$call)?;
            // SAFETY: the caller's contract.
            unsafe { self.inner.$name($($argument),*) }
        }
    )+};
}

/// These queue nothing and hold nothing, so they pass straight on.
impl Interop for Failing {
    #[cfg(feature = "dlpack")]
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

    fn can_reach(&self, address: u64) -> Result<bool, Fault> {
        self.inner.can_reach(address)
    }
}

impl Driver for Failing {
    forward! {
        IgnoreCaptures: fn ignore_captures() -> ();
        Record: fn record(event: RawEvent, stream: RawStream) -> ();
        Wait: fn wait(stream: RawStream, event: RawEvent) -> ();
        Synchronize: fn synchronize(event: RawEvent) -> ();
        IsDone: fn is_done(event: RawEvent) -> bool;
        Elapsed: fn elapsed(start: RawEvent, end: RawEvent) -> Duration;
    }

    forward! {
        Copy: unsafe fn copy(stream: RawStream, src: u64, dst: u64, bytes: u64);
        CopyBatch: unsafe fn copy_batch(stream: RawStream, src: &[u64], dst: &[u64], bytes: u64);
        Zero: unsafe fn zero(stream: RawStream, dst: u64, bytes: u64);
        Launch: unsafe fn launch(stream: RawStream, entry: Entry, grid: Grid, params: &[u8]);
    }

    fn memory_bytes(&self) -> usize {
        self.inner.memory_bytes()
    }

    fn has_batched_copies(&self) -> bool {
        self.inner.has_batched_copies()
    }

    fn create_stream(&self, urgent: bool) -> Result<RawStream, Fault> {
        self.count(Call::CreateStream)?;
        self.books().streams.take(|| self.inner.create_stream(urgent))
    }

    fn create_event(&self, timed: bool) -> Result<RawEvent, Fault> {
        self.count(Call::CreateEvent)?;
        self.books().events[usize::from(timed)].take(|| self.inner.create_event(timed))
    }

    fn allocate(&self, stream: RawStream, bytes: usize) -> Result<u64, Fault> {
        self.count(Call::Allocate)?;
        let address = self.inner.allocate(stream, bytes)?;
        assert!(self.books().allocated.insert(address));
        Ok(address)
    }

    unsafe fn free(&self, stream: RawStream, address: u64) -> Result<(), Fault> {
        self.count(Call::Free)?;
        assert!(self.books().allocated.remove(&address), "memory was freed twice");
        // SAFETY: the caller's contract.
        unsafe { self.inner.free(stream, address) }
    }

    /// It is not passed on: mapping the pool again would take most of a sweep's time.
    fn trim(&self) -> Result<(), Fault> {
        self.count(Call::Trim)
    }

    unsafe fn lock_pages(&self, host_address: u64, bytes: usize) -> Result<u64, Fault> {
        self.count(Call::LockPages)?;
        assert!(self.books().locked.insert(host_address), "memory was freed while it was locked");
        // SAFETY: the caller's contract.
        unsafe { self.inner.lock_pages(host_address, bytes) }
    }

    unsafe fn unlock_pages(&self, host_address: u64) -> Result<(), Fault> {
        self.count(Call::UnlockPages)?;
        assert!(self.books().locked.remove(&host_address), "memory was unlocked twice");
        // SAFETY: the caller's contract.
        unsafe { self.inner.unlock_pages(host_address) }
    }
}
