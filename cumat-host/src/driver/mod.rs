//! The little that cumat needs from a GPU driver, and the two that provide it: CUDA and the emulator.

mod card;
pub(crate) mod cuda;
#[cfg(feature = "emulator")]
pub(crate) mod emulator;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub(crate) use card::Card;
use cumat_kernels::{Entry, Module};

use crate::base::Fault;

/// A stream of one driver. Unless it was adopted, it lives as long as the driver does.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RawStream(pub usize);

impl RawStream {
    /// `CU_STREAM_PER_THREAD`, which is another stream on each thread.
    pub const PER_THREAD: Self = Self(2);

    /// Whether it is null or `CU_STREAM_LEGACY`.
    pub fn is_legacy_default(self) -> bool {
        self.0 <= 1
    }
}

/// An event of one driver. It lives as long as the driver does.
#[repr(transparent)]
#[derive(Clone, Copy, Debug)]
pub(crate) struct RawEvent(pub usize);

/// An executable graph of one driver. It lives until it is destroyed.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RawGraph(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EventKind {
    /// The cheapest to record. A thread that waits for it spins.
    Plain,
    Timed,
    /// A thread that waits for it sleeps.
    Sleeping,
}

/// The size of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LaunchShape {
    pub blocks: u64,
    pub threads: u32,
    pub shared_bytes: u32,
}

/// A user's kernel that a driver has loaded. It lives as long as the driver does.
#[derive(Clone, Copy)]
pub(crate) struct UserKernel {
    pub code: UserCode,
    /// The most threads, and the most dynamic shared memory, that a block of it may have.
    pub max_threads: u32,
    pub max_shared_bytes: u32,
}

#[derive(Clone, Copy)]
pub(crate) enum UserCode {
    /// A `CUfunction`.
    Cuda(usize),
    #[cfg(feature = "emulator")]
    Emulated(Entry),
}

/// A launch of a [`UserKernel`], within its limits.
pub(crate) struct UserLaunch<'a> {
    pub code: UserCode,
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub shared_bytes: u32,
    /// The arguments, each in whole words, and the word at which each starts.
    pub words: &'a [u64],
    pub starts: &'a [usize],
}

/// One command on a stream.
#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    /// Runs a kernel that has been loaded, with `params` as its parameter struct.
    Launch {
        #[cfg_attr(not(feature = "emulator"), allow(dead_code))]
        entry: Entry,
        module: Module,
        grid: LaunchShape,
        params: &'a [u8],
    },
    LaunchUser(&'a UserLaunch<'a>),
    /// Runs the steps of a graph, which no other thread is queuing.
    Replay(RawGraph),
    Copy {
        src: u64,
        dst: u64,
        bytes: u64,
    },
    /// A copy whose source is on another GPU with the same kind of driver.
    CopyFromPeer {
        src: u64,
        dst: u64,
        bytes: u64,
    },
    /// Copies `bytes` from each of `src` to the same entry of `dst`, in any order.
    CopyBatch {
        src: &'a [u64],
        dst: &'a [u64],
        bytes: u64,
    },
}

/// Bytes that a call has declared, and whether it may write them.
pub(crate) type Declared = (Range<u64>, bool);

/// Whether a stream runs its work, or records it into a CUDA graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Capture {
    None,
    /// No other capture in the process has this number.
    Recording(u64),
    /// The stream takes no work: its capture has failed, or it is the legacy default stream, and
    /// work on it would ruin the capture of another.
    Blocked,
}

/// Streams, events, memory and launches, with CUDA's meanings and no ordering of its own.
///
/// For the `unsafe` methods, all memory that they name must be live and free of races when their
/// stream reaches them. Methods that say so *may wait* for all work on the GPU, other libraries'
/// included, so the caller must hold no lock that other threads need.
pub(crate) trait Driver: Interop + Send + Sync {
    /// An `urgent` stream's blocks start before those that other streams have waiting. May wait.
    fn create_stream(&self, urgent: bool) -> Result<RawStream, Fault>;
    fn create_event(&self, kind: EventKind) -> Result<RawEvent, Fault>;

    /// Makes `event` stand for the work now on `stream`. Earlier waits keep its earlier meaning.
    fn record(&self, event: RawEvent, stream: RawStream) -> Result<(), Fault>;
    /// Holds later work on `stream` back until `event` is done.
    fn wait(&self, stream: RawStream, event: RawEvent) -> Result<(), Fault>;
    /// Blocks the calling thread until `event` is done.
    fn synchronize(&self, event: RawEvent) -> Result<(), Fault>;
    fn is_done(&self, event: RawEvent) -> Result<bool, Fault>;
    /// The time between two timed events that are done.
    fn elapsed(&self, start: RawEvent, end: RawEvent) -> Result<Duration, Fault>;

    /// Memory that is live once `stream` gets here.
    fn allocate(&self, stream: RawStream, bytes: usize) -> Result<u64, Fault>;
    unsafe fn free(&self, stream: RawStream, address: u64, bytes: usize) -> Result<(), Fault>;
    /// Gives freed memory back to the system.
    fn trim(&self) -> Result<(), Fault>;

    /// Maps host memory, which must stay live until it is unlocked. Returns its device address.
    unsafe fn lock_pages(&self, host_address: u64, bytes: usize) -> Result<u64, Fault>;
    /// Unmaps host memory that no queued work uses. May wait.
    unsafe fn unlock_pages(&self, host_address: u64) -> Result<(), Fault>;

    /// Gets a kernel ready for blocks of `threads`. May wait, but only the first time.
    fn load(&self, module: Module, threads: u32) -> Result<(), Fault>;
    /// Gets the entry point `name` of a user's PTX ready. `entry` is the same kernel as compiled for the
    /// host, if it is written in Rust. May wait.
    fn load_user(&self, name: &str, ptx: &str, entry: Option<Entry>) -> Result<UserKernel, Fault>;
    /// Whether `stream` takes a [`Step::CopyBatch`].
    fn has_batched_copies(&self, stream: RawStream) -> bool;
    /// Names all that the next steps on `stream` may touch. It is called only if the card checks accesses.
    fn declare(&self, _stream: RawStream, _ranges: Vec<Declared>) {}
    /// For a launch, the kernel's launch contract must hold too.
    unsafe fn enqueue(&self, stream: RawStream, step: Step) -> Result<(), Fault>;

    /// Has `stream` record its steps instead of running them. That restricts no other stream or thread.
    fn begin_capture(&self, stream: RawStream) -> Result<(), Fault>;
    /// The stream runs its steps again, even if this fails.
    fn end_capture(&self, stream: RawStream) -> Result<RawGraph, Fault>;
    /// No step names the graph after this. Its queued replays still run.
    unsafe fn destroy_graph(&self, graph: RawGraph);

    /// What it has been asked to do so far, if it counts that.
    #[cfg(feature = "emulator")]
    fn counts(&self) -> Option<emulator::Counts> {
        None
    }
}

/// Where a byte is that kernels can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Device,
    /// In page-locked memory, where the host finds it at this address.
    Host(u64),
}

/// What a [`Driver`] needs to share its GPU with other libraries, and to work with other GPUs.
pub(crate) trait Interop {
    /// The GPU's number in CUDA, unless it is emulated.
    fn ordinal(&self) -> Option<i32>;
    /// Calls `body` once, with the GPU current on this thread, or else fails.
    fn with_context(&self, body: &mut dyn FnMut()) -> Result<(), Fault>;
    /// Checks that the driver can queue work on a live stream, or says why not.
    unsafe fn check_stream(&self, stream: RawStream) -> Result<(), String>;
    /// Where the byte at `address` is, if kernels on a live `stream` can reach it.
    fn locate(&self, address: u64, stream: RawStream) -> Result<Option<Place>, Fault>;

    fn capture(&self, stream: RawStream) -> Result<Capture, Fault>;
    /// A flag that is set once the graph that `stream` is recording is gone: it and all its copies
    /// have been destroyed, and their launches have finished.
    fn watch_graph(&self, stream: RawStream) -> Result<Arc<AtomicBool>, Fault>;

    /// Like [`Driver::wait`], for an event of another driver of the same kind.
    fn wait_for_peer(
        &self,
        stream: RawStream,
        peer: &dyn Driver,
        event: RawEvent,
    ) -> Result<(), Fault>;
    /// Maps host memory that another driver of the same kind has locked, and keeps locked until it
    /// is unmapped. Returns its device address.
    unsafe fn map_peer_pages(&self, host_address: u64, bytes: usize) -> Result<u64, Fault>;
    /// Ends such a mapping, which no queued work uses.
    unsafe fn unmap_peer_pages(&self, host_address: u64) -> Result<(), Fault>;
}
