//! Ordering with streams and memory that belong to another library.
//!
//! An adopted stream stands in for the stream of a timeline while it has handles. The timeline then
//! returns to its own stream, which is where later frees and clean-up go.

use std::thread::{self, ThreadId};

use super::{Allocation, Gpu, State, StreamId, thread_end};
use crate::base::{Fault, lock};
use crate::driver::{Capture, Driver, RawStream};

const OTHER_THREAD: &str = "the stream is another thread's default stream; move the matrix to a \
    stream of this thread with `set_stream` or `on`";
const CAPTURE_BLOCKED: &str = "the stream's capture has failed, or it is the legacy default stream \
    and a blocking stream is being captured; end the capture first";
pub(super) const NOT_CAPTURABLE: &str = "its stream is being captured into a graph, which cannot \
    allocate or exchange data with the host; use an `_into` or in-place form with `Indices` or \
    `Lenient`, or make this call before the capture";

/// Another library's stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Foreign {
    pub raw: RawStream,
    /// Whose it is, if it is a per-thread default stream.
    thread: Option<ThreadId>,
}

impl Foreign {
    /// What `raw` means on this thread.
    fn here(raw: RawStream) -> Self {
        Self { raw, thread: (raw == RawStream::PER_THREAD).then(|| thread::current().id()) }
    }

    fn is_here(self) -> bool {
        self.thread.is_none() || self == Self::here(self.raw) && !thread_end::has_come()
    }
}

/// A timeline that is kept for foreign streams.
pub(super) struct Adoption {
    id: StreamId,
    own: RawStream,
    /// The stream that it runs on while there are handles, and ran on last when there are none.
    foreign: Foreign,
    handles: usize,
}

impl Gpu {
    pub fn raw_stream(&self, stream: StreamId) -> RawStream {
        lock(&self.state).timeline(stream).raw
    }

    /// # Safety
    /// The driver has checked `raw`, which stays live until the result is closed.
    pub unsafe fn adopt_stream(&self, raw: RawStream) -> Result<StreamId, Fault> {
        let (foreign, mut new) = (Foreign::here(raw), None);
        loop {
            let mut state = self.state()?;
            if let Some(timeline) = new.take() {
                let id = state.add_timeline(timeline);
                state.timeline(id).adoption = Some(state.adoptions.len());
                let own = state.timeline(id).raw;
                state.adoptions.push(Adoption { id, own, foreign: Foreign::here(own), handles: 0 });
            }
            if let Some(position) = state.find_adoption(&*self.driver, foreign) {
                let Adoption { id, handles, .. } = state.adoptions[position];
                if handles == 0 {
                    state.timeline(id).move_to(raw);
                }
                state.adoptions[position].foreign = foreign;
                state.adoptions[position].handles += 1;
                return Ok(id);
            }
            drop(state);
            new = Some(self.new_timeline(false)?);
        }
    }

    /// Counts one handle fewer, if the stream is an adopted one. Returns whether it is.
    pub(super) fn release_adopted(&self, state: &mut State, stream: StreamId) -> bool {
        let Some(position) = state.timeline(stream).adoption else { return false };
        if let Adoption { handles: 1, own, .. } = state.adoptions[position] {
            // This is the last chance to learn that a capture on it has ended.
            let _ = self.close_ended_captures(state);
            state.timeline(stream).move_to(own);
        }
        state.adoptions[position].handles -= 1;
        true
    }

    /// Fails unless work that this thread puts on `stream` will run.
    pub fn check_running(&self, stream: StreamId) -> Result<(), Fault> {
        self.state()?.check_running(&*self.driver, stream)
    }

    /// Tracks foreign memory. Every use of it will follow the work now on `owner`.
    pub fn borrow(&self, owner: StreamId, address: u64, bytes: usize) -> Result<Allocation, Fault> {
        let allocation = self.state()?.track(address, bytes);
        let marked = self.mark(owner, Some(allocation.exclusive()));
        marked.inspect_err(|_| self.forget(allocation)).map(|()| allocation)
    }

    /// Ends a [`Gpu::borrow`]. Later work on `owner` follows every use, and so does the host if
    /// it `blocks`.
    pub fn give_back(
        &self,
        owner: StreamId,
        allocation: Allocation,
        blocks: bool,
    ) -> Result<(), Fault> {
        let all = allocation.exclusive();
        let waited = if blocks { self.wait_for_queued(&all) } else { Ok(()) };
        // If the owner's stream cannot be made to wait, the host must.
        let ordered = self.mark(owner, Some(all)).or_else(|_| self.synchronize());
        self.forget(allocation);
        waited.and(ordered)
    }

    fn forget(&self, foreign: Allocation) {
        let mut state = lock(&self.state);
        state.graphs.forget(foreign);
        state.untrack(foreign);
    }
}

impl State {
    /// The foreign stream that a timeline is on, if any.
    pub(super) fn foreign(&self, stream: StreamId) -> Option<Foreign> {
        let adoption = &self.adoptions[self.timelines[stream.index()].adoption?];
        (adoption.handles > 0).then_some(adoption.foreign)
    }

    /// Whether this thread may ask the driver about a foreign stream.
    pub(super) fn can_query(&self, foreign: Foreign) -> bool {
        foreign.is_here() && self.adoptions.iter().any(|it| it.foreign == foreign && it.handles > 0)
    }

    /// The number of the capture that `stream` is recording, if any. Fails if it takes no work.
    #[inline]
    pub(super) fn capture_on(
        &self,
        driver: &dyn Driver,
        stream: StreamId,
    ) -> Result<Option<u64>, Fault> {
        let Some(foreign) = self.foreign(stream) else { return Ok(None) };
        if !foreign.is_here() {
            return Err(Fault::InvalidStream(OTHER_THREAD));
        }
        match driver.capture(foreign.raw)? {
            Capture::None => Ok(None),
            Capture::Recording(number) => Ok(Some(number)),
            Capture::Blocked => Err(Fault::InvalidStream(CAPTURE_BLOCKED)),
        }
    }

    pub(super) fn check_running(&self, driver: &dyn Driver, stream: StreamId) -> Result<(), Fault> {
        self.capture_on(driver, stream)?
            .map_or(Ok(()), |_| Err(Fault::InvalidStream(NOT_CAPTURABLE)))
    }

    /// The place of the one for `foreign`, or else of one with no handles, and no work that would
    /// hold an unrelated stream back.
    fn find_adoption(&mut self, driver: &dyn Driver, foreign: Foreign) -> Option<usize> {
        let Self { adoptions, timelines, .. } = self;
        adoptions.iter().position(|it| it.foreign == foreign).or_else(|| {
            adoptions.iter().position(|adoption| {
                let timeline = &mut timelines[adoption.id.index()];
                adoption.handles == 0 && timeline.poll(driver, timeline.issued)
            })
        })
    }
}
