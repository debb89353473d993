//! The progress of one stream.
//!
//! Operations on a stream get consecutive *tickets*, and each records one event from a fixed ring.
//! A use of memory is then just a ticket: noting one takes no allocation and no reference count.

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

pub(super) struct Timeline {
    pub raw: RawStream,
    pub urgent: bool,
    /// The last ticket whose event was recorded.
    pub issued: u64,
    /// The last ticket that the host has seen done.
    pub done: u64,
    /// For each stream, the last ticket that this one has been made to wait for.
    awaited: Vec<u64>,
    /// The address and size of memory that only this stream's kernels use.
    pub scratch: Option<(u64, u64)>,
    /// Its place among the adoptions, if it is kept for other libraries' streams.
    pub adoption: Option<usize>,
    /// Whether `raw` has changed, and has yet to wait for the tickets that were issued before.
    has_moved: bool,
    events: Vec<RawEvent>,
}

impl Timeline {
    pub fn new(raw: RawStream, urgent: bool, events: Vec<RawEvent>) -> Self {
        let (awaited, scratch, adoption) = (Vec::new(), None, None);
        Self {
            raw,
            urgent,
            issued: 0,
            done: 0,
            awaited,
            scratch,
            adoption,
            has_moved: false,
            events,
        }
    }

    pub fn scratch_bytes(&self) -> u64 {
        self.scratch.map_or(0, |(_, bytes)| bytes)
    }

    pub fn awaited(&mut self, stream: usize) -> &mut u64 {
        if self.awaited.len() <= stream {
            self.awaited.resize(stream + 1, 0);
        }
        &mut self.awaited[stream]
    }

    /// Continues on another stream. It is not touched until there is work for it.
    pub fn move_to(&mut self, raw: RawStream) {
        (self.raw, self.has_moved) = (raw, true);
    }

    /// Precedes each operation, and keeps tickets finishing in order after a move.
    pub fn catch_up(&mut self, driver: &dyn Driver) -> Result<(), Fault> {
        if self.has_moved && self.issued > self.done {
            driver.wait(self.raw, self.event(self.issued))?;
        }
        self.has_moved = false;
        Ok(())
    }

    /// Whether a ticket is known to be done. A failure is left for the next wait to report.
    pub fn poll(&mut self, driver: &dyn Driver, number: u64) -> bool {
        if (self.done + 1..=self.issued).contains(&number)
            && driver.is_done(self.event(number)) == Ok(true)
        {
            self.done = number;
        }
        number <= self.done
    }

    /// Ends the operation whose ticket is `issued + 1`.
    pub fn issue(&mut self, driver: &dyn Driver) -> Result<(), Fault> {
        driver.record(self.events[(self.issued + 1) as usize % EVENTS], self.raw)?;
        self.issued += 1;
        Ok(())
    }

    /// An event that is done only once this ticket is. That stays true when the ring reuses it.
    pub fn event(&self, number: u64) -> RawEvent {
        let oldest = (self.issued + 1).saturating_sub(EVENTS as u64);
        self.events[number.max(oldest) as usize % EVENTS]
    }
}
