//! What may still be happening to the bytes of one allocation.

use std::ops::Range;

use super::Ticket;

/// The fewest new uses between two clean-ups. With more left over, as many pass before the next, so
/// that the cost of a use does not grow with their number.
const TIDY_PERIOD: usize = 16;

/// A clean-up keeps this many reads of each stream apart, and as many writes. Merging the older ones
/// can add waits, but never loses one.
const KEPT_PER_STREAM: usize = 8;

/// With more uses than this left after merging, a clean-up asks the driver which are done.
const POLL_FROM: usize = 32;

/// A use replaces its like among this many before it, so that threads which take turns to read one
/// table leave a use each.
const RECENT: usize = 32;

/// A read or a write of a range of addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Use {
    pub bytes: Range<u64>,
    pub write: bool,
    pub ticket: Ticket,
}

impl Use {
    /// Whether one use could stand for both, with the later ticket.
    #[inline]
    fn is_like(&self, other: &Self) -> bool {
        self.write == other.write && self.ticket.stream == other.ticket.stream
    }

    fn widen(&mut self, bytes: &Range<u64>) {
        self.bytes = self.bytes.start.min(bytes.start)..self.bytes.end.max(bytes.end);
    }
}

/// The latest use is kept apart, so that repeating those of many parts touches little memory.
pub(crate) struct Uses {
    latest: Option<Use>,
    earlier: Box<Earlier>,
}

struct Earlier {
    /// Reads, and then writes, so that a table with many readers costs the next one nothing. Those of
    /// one stream are oldest first.
    lists: [Vec<Use>; 2],
    until_tidy: usize,
}

impl Uses {
    pub fn new() -> Self {
        // With this much room, a loop on one or two streams never allocates.
        let lists = [(); 2].map(|()| Vec::with_capacity(TIDY_PERIOD + 2 * KEPT_PER_STREAM + 1));
        Self { latest: None, earlier: Box::new(Earlier { lists, until_tidy: TIDY_PERIOD }) }
    }

    pub fn clear(&mut self) {
        (self.latest, self.earlier.until_tidy) = (None, TIDY_PERIOD);
        self.earlier.lists.iter_mut().for_each(Vec::clear);
    }

    /// How many are kept besides the latest.
    pub fn len(&self) -> usize {
        self.earlier.lists.iter().map(Vec::len).sum()
    }

    pub fn latest(&self) -> Option<Ticket> {
        self.latest.as_ref().map(|latest| latest.ticket)
    }

    /// Notes a use if it repeats the latest one, which leaves it nothing new to wait for.
    #[inline]
    pub fn try_repeat(&mut self, new: &Use) -> bool {
        let latest = self.latest.as_mut().filter(|it| it.is_like(new) && it.bytes == new.bytes);
        latest.map(|latest| latest.ticket = new.ticket).is_some()
    }

    /// If a write `is_in_doubt`, makes reads of all of them. The next owner's first write still follows
    /// those, but takes nothing from them.
    pub fn disown(&mut self, is_in_doubt: impl Fn(Ticket) -> bool) {
        let [reads, writes] = &mut self.earlier.lists;
        if self.latest.iter().chain(&*writes).any(|it| it.write && is_in_doubt(it.ticket)) {
            reads.append(writes);
            reads.sort_unstable_by_key(|it| it.ticket);
            self.latest.iter_mut().chain(reads).for_each(|it| it.write = false);
        }
    }

    /// What a new read or write of `bytes` must wait for.
    pub fn conflicts(&self, bytes: &Range<u64>, write: bool) -> impl Iterator<Item = Ticket> {
        let conflicts = move |old: &&Use| {
            (old.write || write) && old.bytes.start < bytes.end && bytes.start < old.bytes.end
        };
        let earlier =
            self.earlier.lists[usize::from(!write)..].iter().flat_map(|it| it.iter().rev());
        self.latest.iter().chain(earlier).filter(conflicts).map(|old| old.ticket)
    }

    /// Notes a use that has been ordered after its conflicts. `is_done` tells which tickets can be
    /// forgotten, and its flag says whether that is worth a call to the driver.
    pub fn add(&mut self, new: Use, is_done: impl FnMut(Ticket, bool) -> bool) {
        // Whoever would have waited for one of these will wait for the new use, which follows it.
        let is_covered = |old: &Use| {
            let is_within = new.bytes.start <= old.bytes.start && old.bytes.end <= new.bytes.end;
            is_within && (new.write || new.is_like(old))
        };
        if new.write {
            self.earlier.lists.iter_mut().for_each(|uses| uses.retain(|old| !is_covered(old)));
        }
        if let Some(old) = self.latest.replace(new.clone()).filter(|old| !is_covered(old)) {
            let uses = &mut self.earlier.lists[usize::from(old.write)];
            match uses.last_mut() {
                // Many parts of one operation.
                Some(last) if last.ticket == old.ticket => last.widen(&old.bytes),
                _ => {
                    let is_same = |it: &Use| it.is_like(&old) && it.bytes == old.bytes;
                    if let Some(back) = uses.iter().rev().take(RECENT).position(is_same) {
                        uses.remove(uses.len() - 1 - back);
                    }
                    uses.push(old);
                }
            }
        }
        self.earlier.until_tidy -= 1;
        if self.earlier.until_tidy == 0 {
            self.tidy(is_done);
        }
    }

    /// Never merges into the latest use: it has not waited for the bytes that it would gain.
    fn tidy(&mut self, mut is_done: impl FnMut(Ticket, bool) -> bool) {
        for uses in &mut self.earlier.lists {
            uses.sort_unstable_by_key(|it| it.ticket);
            for of_stream in uses.chunk_by_mut(|a, b| a.ticket.stream == b.ticket.stream) {
                let merged = of_stream.len().saturating_sub(KEPT_PER_STREAM);
                let (older, kept) = of_stream.split_at_mut(merged);
                older.iter_mut().for_each(|old| kept[0].widen(&std::mem::take(&mut old.bytes)));
            }
            uses.retain(|it| !it.bytes.is_empty());
            let polls = uses.len() > POLL_FROM;
            uses.retain(|it| !is_done(it.ticket, polls));
        }
        self.earlier.until_tidy = self.len().max(TIDY_PERIOD);
    }
}
