//! The progress of each stream, which any thread may read without a lock.
//!
//! Operations on a stream get consecutive *tickets*, and each records one event from a fixed ring.
//! A use of memory is then just a ticket: noting one takes no allocation and no reference count.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, OnceLock};

use super::Allocation;
use super::turn::Queue;
use crate::base::Fault;
use crate::driver::{Driver, RawEvent, RawStream};

/// The ring's size. Waiting for an older ticket waits for the oldest one in the ring.
pub(super) const EVENTS: usize = 256;

/// A stream's number on its device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StreamId(pub u32);

impl StreamId {
    /// The device's own stream.
    pub const OWN: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One operation on one stream. Numbers start at 1, so 0 is always done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    pub stream: StreamId,
    pub number: u64,
}

#[repr(align(128))] // so that the threads of two streams share no cache line
pub(super) struct Timeline {
    /// The stream that cumat made for it.
    pub own: RawStream,
    pub urgent: bool,
    /// Its place among the adoptions, if it is kept for other libraries' streams.
    pub adoption: Option<usize>,
    pub queue: Mutex<Queue>,
    /// Dropped allocations that await reuse, the oldest first.
    pub spares: Mutex<Vec<Allocation>>,
    /// The last ticket whose event was recorded.
    issued: AtomicU64,
    /// The last ticket that the host has seen done.
    done: AtomicU64,
    events: Vec<RawEvent>,
}

impl Timeline {
    pub fn new(own: RawStream, urgent: bool, events: Vec<RawEvent>) -> Self {
        let (queue, issued, done) = (Mutex::new(Queue::new()), 0.into(), 0.into());
        Self { own, urgent, adoption: None, queue, spares: Mutex::default(), issued, done, events }
    }

    pub fn issued(&self) -> u64 {
        self.issued.load(Acquire)
    }

    pub fn done(&self) -> u64 {
        self.done.load(Acquire)
    }

    /// Whether the host has seen a ticket done.
    pub fn is_done(&self, number: u64) -> bool {
        number <= self.done()
    }

    pub fn note_done(&self, number: u64) {
        self.done.fetch_max(number, Release);
    }

    /// Whether a ticket is done. It asks the driver, if the ticket has an event yet.
    pub fn poll(&self, driver: &dyn Driver, number: u64) -> Result<bool, Fault> {
        if !self.is_done(number) && number <= self.issued() && driver.is_done(self.event(number))? {
            self.note_done(number);
        }
        Ok(self.is_done(number))
    }

    /// Ends the next ticket, whose steps are on `raw`. The caller has the stream's turn.
    pub fn issue(&self, driver: &dyn Driver, raw: RawStream) -> Result<(), Fault> {
        let number = self.issued() + 1;
        driver.record(self.events[number as usize % EVENTS], raw)?;
        self.issued.store(number, Release);
        Ok(())
    }

    /// For a ticket that has been issued, an event that is done only once the ticket is. That stays
    /// true when the ring reuses it.
    pub fn event(&self, number: u64) -> RawEvent {
        let oldest = (self.issued() + 1).saturating_sub(EVENTS as u64);
        self.events[number.max(oldest) as usize % EVENTS]
    }
}

/// A list that only grows, and whose entries never move. Each segment is twice the one before.
#[derive(Default)]
pub(super) struct Timelines([OnceLock<Box<[OnceLock<Timeline>]>>; u32::BITS as usize]);

impl Timelines {
    fn entry(&self, stream: StreamId) -> &OnceLock<Timeline> {
        let segment = (stream.0 + 1).ilog2() as usize;
        let entries =
            self.0[segment].get_or_init(|| (0..1 << segment).map(|_| OnceLock::new()).collect());
        &entries[stream.index() + 1 - entries.len()]
    }

    pub fn get(&self, stream: StreamId) -> &Timeline {
        self.entry(stream).get().expect("a stream gets its number when it is added")
    }

    pub fn add(&self, stream: StreamId, timeline: Timeline) {
        assert!(self.entry(stream).set(timeline).is_ok(), "each stream has a new number");
    }
}
