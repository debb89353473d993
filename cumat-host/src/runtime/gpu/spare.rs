//! Small allocations that have been dropped, kept for their stream's next of the same size.
//!
//! The driver's allocation and free take half as long as a launch, and three times as long when eight
//! threads compete. A spare keeps its record of uses, so its next owner follows them as any call would.
//! Each stream's spares have a lock of their own, under which no other is taken.

use std::sync::MutexGuard;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{Allocation, Gpu, StreamId};
use crate::base::lock;

/// Enough for the temporaries of one step, and quick to search.
const MOST_PER_STREAM: usize = 16;

/// The bytes of all streams' spares.
#[derive(Default)]
#[repr(align(128))] // so that changing it evicts nothing else from other threads' caches
pub(super) struct SpareBytes(AtomicUsize);

impl SpareBytes {
    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    fn add_within(&self, bytes: usize, budget: usize) -> bool {
        let add = |total: usize| Some(total + bytes).filter(|&total| total <= budget);
        self.0.fetch_update(Relaxed, Relaxed, add).is_ok()
    }

    fn subtract(&self, spare: &Allocation) {
        self.0.fetch_sub(spare.bytes, Relaxed);
    }
}

impl Gpu {
    /// Keeps an allocation that has no owner, if all spares then fit in the card's budget. Returns what
    /// the caller must free instead: this one, an older one of the stream's, or nothing.
    pub(super) fn keep_spare(&self, stream: StreamId, spare: Allocation) -> Option<Allocation> {
        let budget = self.card.spare_bytes;
        // No stream takes more than a quarter.
        let is_small = spare.bytes <= budget / (4 * MOST_PER_STREAM);
        if !(is_small && self.spare_bytes.add_within(spare.bytes, budget)) {
            return Some(spare);
        }
        let mut list = self.spares(stream);
        let oldest = (list.len() == MOST_PER_STREAM).then(|| list.remove(0));
        list.push(spare);
        oldest.inspect(|oldest| self.spare_bytes.subtract(oldest))
    }

    pub(super) fn take_spare(&self, stream: StreamId, bytes: usize) -> Option<Allocation> {
        let mut list = self.spares(stream);
        let position = list.iter().rposition(|spare| spare.bytes == bytes);
        position.map(|at| list.remove(at)).inspect(|spare| self.spare_bytes.subtract(spare))
    }

    pub(super) fn take_spares(&self, stream: StreamId) -> Vec<Allocation> {
        let list = std::mem::take(&mut *self.spares(stream));
        list.iter().for_each(|spare| self.spare_bytes.subtract(spare));
        list
    }

    fn spares(&self, stream: StreamId) -> MutexGuard<'_, Vec<Allocation>> {
        lock(&self.timelines.get(stream).spares)
    }
}
