//! Ordering with streams and memory that belong to another library.
//!
//! An adopted stream stands in for the stream of a timeline while it has handles. The timeline then
//! returns to its own stream, which is where later frees and clean-up go.

use std::thread::{self, ThreadId};

use super::timeline::Timeline;
use super::{Allocation, Gpu, State, StreamId, Ticket, recorder, thread_end};
use crate::base::{Fault, lock, lock_briefly};
use crate::driver::{Capture, Driver, Place, RawStream};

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
    /// The stream that it runs on while there are handles, and ran on last when there are none.
    foreign: Foreign,
    handles: usize,
    /// How often it has gone to a foreign stream, or back.
    moves: u64,
}

/// The number of the capture that a timeline's foreign stream is recording, if there are both. Fails
/// if the stream takes no work.
#[inline]
pub(super) fn capture_on(
    driver: &dyn Driver,
    foreign: Option<Foreign>,
) -> Result<Option<u64>, Fault> {
    let Some(foreign) = foreign else { return Ok(None) };
    if !foreign.is_here() {
        return Err(Fault::InvalidStream(OTHER_THREAD));
    }
    match driver.capture(foreign.raw)? {
        Capture::None => Ok(None),
        Capture::Recording(number) => Ok(Some(number)),
        Capture::Blocked => Err(Fault::InvalidStream(CAPTURE_BLOCKED)),
    }
}

pub(super) fn check_running(driver: &dyn Driver, foreign: Option<Foreign>) -> Result<(), Fault> {
    capture_on(driver, foreign)?.map_or(Ok(()), |_| Err(Fault::InvalidStream(NOT_CAPTURABLE)))
}

impl Gpu {
    /// The foreign stream that a timeline is on, if any, and how often it has moved. That stream stays
    /// live while the caller has a handle or the turn.
    pub(super) fn whereabouts(&self, stream: StreamId) -> (Option<Foreign>, u64) {
        let Some(position) = self.timelines.get(stream).adoption else { return (None, 0) };
        let Adoption { foreign, handles, moves, .. } =
            lock_briefly(&self.state).adoptions[position];
        ((handles > 0).then_some(foreign), moves)
    }

    pub fn raw_stream(&self, stream: StreamId) -> RawStream {
        self.whereabouts(stream).0.map_or(self.timelines.get(stream).own, |foreign| foreign.raw)
    }

    /// # Safety
    /// The driver has checked `raw`, which stays live until the result is closed.
    pub unsafe fn adopt_stream(&self, raw: RawStream) -> Result<StreamId, Fault> {
        let (foreign, mut new) = (Foreign::here(raw), None::<Timeline>);
        loop {
            let mut state = self.state()?;
            if let Some(mut timeline) = new.take() {
                let (adoption, foreign) =
                    (Some(state.adoptions.len()), Foreign::here(timeline.own));
                timeline.adoption = adoption;
                let id = self.add_timeline(&mut state, timeline);
                state.adoptions.push(Adoption { id, foreign, handles: 0, moves: 0 });
            }
            if let Some(position) = self.find_adoption(&mut state, foreign) {
                let adoption = &mut state.adoptions[position];
                adoption.moves += u64::from(adoption.handles == 0);
                (adoption.foreign, adoption.handles) = (foreign, adoption.handles + 1);
                return Ok(adoption.id);
            }
            drop(state);
            new = Some(self.new_timeline(false)?);
        }
    }

    /// The place of the one for `foreign`, or else of one with no handles, and no work that would
    /// hold an unrelated stream back.
    fn find_adoption(&self, state: &mut State, foreign: Foreign) -> Option<usize> {
        let State { adoptions, ledger, .. } = state;
        let mut is_idle = |id| {
            self.last_ticket(id).and_then(|it| self.poll(it)) == Ok(true)
                && self.is_clear(ledger, id)
        };
        let same = adoptions.iter().position(|it| it.foreign == foreign);
        same.or_else(|| adoptions.iter().position(|it| it.handles == 0 && is_idle(it.id)))
    }

    /// Counts one handle fewer for the adoption at `position`.
    pub(super) fn release_adopted(&self, stream: StreamId, position: usize) {
        // Another thread may be queuing a free on the foreign stream.
        let _turn = self.turn(stream);
        let mut state = lock(&self.state);
        if state.adoptions[position].handles == 1 {
            // This is the last chance to learn that a capture on it has ended.
            let _ = self.close_ended_captures(&mut state);
            state.adoptions[position].moves += 1;
        }
        state.adoptions[position].handles -= 1;
    }

    /// Fails unless work that this thread puts on `stream` will run.
    pub fn check_running(&self, stream: StreamId) -> Result<(), Fault> {
        self.check().and_then(|()| recorder::check_closed())?;
        check_running(&*self.driver, self.whereabouts(stream).0)
    }

    /// Where a byte of foreign memory is, if work on `owner` can reach it.
    pub fn locate(&self, owner: StreamId, address: u64) -> Result<Option<Place>, Fault> {
        self.driver.locate(address, self.raw_stream(owner))
    }

    /// Issues a ticket that stands for all that is on `stream` by now, unless that is being captured.
    pub fn mark_if_running(&self, stream: StreamId) -> Result<Option<Ticket>, Fault> {
        self.check().and_then(|()| recorder::check_closed())?;
        let mut turn = self.turn(stream);
        if capture_on(&*self.driver, turn.foreign)?.is_some() {
            return Ok(None);
        }
        turn.submit(self.state()?, [], |_| Ok(()))?;
        Ok(Some(turn.last_ticket()))
    }

    /// Tracks foreign memory. Every use of it will follow the ticket at which it is `ready`, or else the work now on `owner`.
    pub fn borrow(
        &self,
        (owner, ready): (StreamId, Option<Ticket>),
        address: u64,
        bytes: usize,
    ) -> Result<Allocation, Fault> {
        recorder::check_closed()?;
        let mut state = self.state()?;
        let allocation = state.track(address, bytes);
        if let Some(ticket) = ready {
            state.note_arrival(allocation, ticket);
            return Ok(allocation);
        }
        drop(state);
        let marked = self.mark(owner, Some(allocation.exclusive()));
        marked.inspect_err(|_| lock(&self.state).forget(allocation)).map(|()| allocation)
    }

    /// Ends a [`Gpu::borrow`]. Later work on `owner` follows every use, and so does the host if
    /// it `blocks`.
    pub fn give_back(
        &self,
        owner: StreamId,
        allocation: Allocation,
        blocks: bool,
    ) -> Result<(), Fault> {
        if !blocks && lock(&self.state).untrack_if_only_on(owner, allocation) {
            return Ok(());
        }
        self.disable_graphs(allocation);
        let (all, _now) = (allocation.exclusive(), recorder::Switch::off());
        let waited = if blocks { self.wait_for_queued(&all) } else { Ok(()) };
        // If the owner's stream cannot be made to wait, the host must.
        let ordered = self.mark(owner, Some(all)).or_else(|_| self.drain());
        lock(&self.state).forget(allocation);
        waited.and(ordered)
    }
}

impl State {
    /// Forgets foreign memory if the order of `owner` alone puts its later work behind every use.
    fn untrack_if_only_on(&mut self, owner: StreamId, foreign: Allocation) -> bool {
        // A graph's uses are not all noted, and another thread may be about to launch one.
        let is_in_a_graph = self.graphs.any_open() || self.graphs.need(foreign);
        let all = foreign.exclusive().bytes;
        let is_ordered = self.uses[foreign.slot].conflicts(&all, true).all(|it| it.stream == owner);
        if is_in_a_graph || !is_ordered {
            return false;
        }
        self.forget(foreign);
        true
    }

    fn forget(&mut self, foreign: Allocation) {
        self.graphs.forget(foreign);
        self.untrack(foreign);
    }

    /// Whether this thread may ask the driver about a foreign stream.
    pub(super) fn can_query(&self, foreign: Foreign) -> bool {
        foreign.is_here() && self.adoptions.iter().any(|it| it.foreign == foreign && it.handles > 0)
    }
}
