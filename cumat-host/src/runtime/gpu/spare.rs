//! Small allocations that have been dropped, kept for their stream's next of the same size.
//!
//! The driver's allocation and free take half as long as a launch, and three times as long when eight
//! threads compete. A spare keeps its record of uses, so its next owner follows them as any call would.

use super::{Allocation, State, StreamId};

/// Enough for the temporaries of one step, and quick to search.
const MOST_PER_STREAM: usize = 16;

#[derive(Default)]
pub(super) struct Spares {
    /// For each stream, the oldest first.
    lists: Vec<Vec<Allocation>>,
    bytes: usize,
}

impl State {
    /// Keeps an allocation that has no owner, if all spares then fit in `budget`. Returns what the
    /// caller must free instead: this one, an older one of the stream's, or nothing.
    pub(super) fn keep_spare(
        &mut self,
        stream: StreamId,
        allocation: Allocation,
        budget: usize,
    ) -> Option<Allocation> {
        let Spares { lists, bytes } = &mut self.spares;
        // No stream takes more than a quarter.
        if allocation.bytes > budget / (4 * MOST_PER_STREAM) || *bytes + allocation.bytes > budget {
            return Some(allocation);
        }
        lists.resize_with(self.streams as usize, Vec::new);
        let list = &mut lists[stream.index()];
        let oldest = (list.len() == MOST_PER_STREAM).then(|| list.remove(0));
        list.push(allocation);
        *bytes += allocation.bytes;
        self.held.device_bytes -= allocation.bytes;
        oldest.map(|oldest| self.revive(oldest))
    }

    pub(super) fn take_spare(&mut self, stream: StreamId, bytes: usize) -> Option<Allocation> {
        let list = self.spares.lists.get_mut(stream.index())?;
        let spare = list.remove(list.iter().rposition(|spare| spare.bytes == bytes)?);
        Some(self.revive(spare))
    }

    pub(super) fn take_spares(&mut self, stream: StreamId) -> Vec<Allocation> {
        let list = self.spares.lists.get_mut(stream.index()).map(std::mem::take);
        list.into_iter().flatten().map(|spare| self.revive(spare)).collect()
    }

    /// Counts a spare as held again.
    fn revive(&mut self, spare: Allocation) -> Allocation {
        self.spares.bytes -= spare.bytes;
        self.held.device_bytes += spare.bytes;
        spare
    }
}
