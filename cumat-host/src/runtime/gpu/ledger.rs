//! Which calls may have met bad input, and which later work rests on them.
//!
//! Each stream lists, in the order of its tickets, the calls that have notes and those that read what such a
//! call on another stream may have written. Once the host has seen a ticket done, its entries are *settled*:
//! a note becomes a failure or nothing, and a read extends the reach of the failures behind it. A wait
//! returns the first failure that reaches what it has waited for.
//!
//! A stream with no such calls has no entries, and pays nothing. This makes no call to the driver.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::notes::{SharedNotes, Slot, Slots};
use super::{StreamId, Ticket};
use crate::base::Finding;
use crate::runtime::Context;

/// A stream with this many entries settles the older half. A GPU's queue holds fewer calls.
const MOST_ENTRIES: usize = 1024;

/// What a result can come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// A stream's work, up to this ticket.
    Calls(Ticket),
    /// The replays of the capture with this number.
    Replays(u64),
}

impl Source {
    pub fn ticket(&self) -> Option<Ticket> {
        match *self {
            Self::Calls(ticket) => Some(ticket),
            Self::Replays(_) => None,
        }
    }
}

pub(super) enum Entry {
    Notes(Slot),
    /// A replay of the capture with this number, which is cumat's own and has notes.
    Replay(u64),
    Reads(Source),
    /// Reads from another GPU, whose ledger has a lock of its own.
    ReadsPeer(Arc<Context>, Ticket),
}

pub(super) enum Cause {
    Found(Finding),
    /// Whatever reaches this ticket, if anything. Only that GPU can say.
    Peer(Arc<Context>, Ticket),
}

pub(super) struct Failure {
    pub cause: Cause,
    /// Where it began, and then the first ticket of each other stream that rests on it.
    reach: Vec<Source>,
}

impl Failure {
    fn reaches(&self, source: Source) -> bool {
        self.reach.iter().any(|&first| match (first, source) {
            (Source::Calls(a), Source::Calls(b)) => a.stream == b.stream && a.number <= b.number,
            _ => first == source,
        })
    }

    fn reaches_any(&self, sources: &[Source]) -> bool {
        sources.iter().any(|&source| self.reaches(source))
    }
}

/// One stream's part in a capture that has notes. Any replay may write them.
struct Lane {
    capture: u64,
    /// The first ticket of the stream that may follow a replay whose notes have not been read.
    since: Ticket,
    slots: Vec<Slot>,
}

#[derive(Default)]
pub(super) struct Ledger {
    pub slots: Slots,
    /// By stream, each with the number of its ticket.
    entries: Vec<VecDeque<(u64, Entry)>>,
    lanes: Vec<Lane>,
    /// By the number of the capture.
    own_graphs: BTreeMap<u64, SharedNotes>,
    /// Pairs of an allocation's slot, and a capture with notes that writes it.
    replayed: BTreeSet<(usize, u64)>,
    /// Those that no wait has returned, each after any that it rests on.
    failures: Vec<Failure>,
}

impl Ledger {
    pub fn add(&mut self, Ticket { stream, number }: Ticket, entry: Entry) {
        if self.entries.len() <= stream.index() {
            self.entries.resize_with(stream.index() + 1, VecDeque::new);
        }
        let entries = &mut self.entries[stream.index()];
        if entries.capacity() == 0 {
            // So that a repeated call never allocates.
            entries.reserve(MOST_ENTRIES + MOST_ENTRIES / 16);
        }
        match (&entry, entries.back()) {
            (Entry::Reads(new), Some((_, Entry::Reads(last)))) if new == last => {}
            // A call's own failure comes after those that it rests on.
            (_, Some(&(last, Entry::Notes(_) | Entry::Replay(_)))) if last == number => {
                entries.insert(entries.len() - 1, (number, entry));
            }
            _ => entries.push_back((number, entry)),
        }
    }

    /// Whether a failure may reach the ticket.
    #[inline]
    pub fn is_in_doubt(&self, ticket: Ticket) -> bool {
        let has_begun =
            |first: Ticket| first.stream == ticket.stream && first.number <= ticket.number;
        self.oldest(ticket.stream).is_some_and(has_begun)
            || self.lanes.iter().any(|lane| has_begun(lane.since))
            || self.failures.iter().any(|failure| failure.reaches(Source::Calls(ticket)))
    }

    /// Whether one may reach a stream's next user.
    pub fn has_doubts_on(&self, stream: StreamId) -> bool {
        self.is_in_doubt(Ticket { stream, number: u64::MAX })
    }

    /// The ticket of a stream's first entry.
    #[inline]
    pub fn oldest(&self, stream: StreamId) -> Option<Ticket> {
        let &(number, _) = self.entries.get(stream.index())?.front()?;
        Some(Ticket { stream, number })
    }

    /// The ticket up to which a stream should be settled, if it has too many entries.
    #[inline]
    pub fn overdue(&self, stream: StreamId) -> Option<Ticket> {
        let entries = self.entries.get(stream.index()).filter(|it| it.len() >= MOST_ENTRIES)?;
        Some(Ticket { stream, number: entries[entries.len() / 2].0 })
    }

    /// Reads the notes that `source` rests on. If it is a ticket, that is done.
    pub fn settle(&mut self, source: Source) {
        let Source::Calls(ticket @ Ticket { stream, .. }) = source else {
            return self.read_lanes(source);
        };
        let is_due = |&mut (number, _): &mut (u64, Entry)| number <= ticket.number;
        while let Some((number, entry)) =
            self.entries.get_mut(stream.index()).and_then(|it| it.pop_front_if(is_due))
        {
            self.settle_entry(Ticket { stream, number }, entry);
        }
        for lane in 0..self.lanes.len() {
            let Lane { capture, since, .. } = self.lanes[lane];
            if since.stream == stream && since.number <= ticket.number {
                self.read_lanes(Source::Replays(capture));
                self.lanes[lane].since.number = ticket.number + 1;
            }
        }
    }

    fn settle_entry(&mut self, ticket: Ticket, entry: Entry) {
        let reach = || vec![Source::Calls(ticket)];
        match entry {
            Entry::Notes(slot) => {
                let found = self.slots.read(slot).map(Cause::Found);
                self.failures.extend(found.map(|cause| Failure { cause, reach: reach() }));
                self.slots.give_back(slot);
            }
            Entry::Replay(capture) => {
                let notes = self.own_graphs.get_mut(&capture);
                let found =
                    notes.and_then(|it| it.read(&self.slots, ticket.number)).map(Cause::Found);
                self.failures.extend(found.map(|cause| Failure { cause, reach: reach() }));
            }
            // Whatever that source read from this stream has been settled, so the recursion ends.
            Entry::Reads(source) => {
                self.settle(source);
                for failure in self.failures.iter_mut().filter(|it| it.reaches(source)) {
                    if !failure.reaches(Source::Calls(ticket)) {
                        failure.reach.push(Source::Calls(ticket));
                    }
                }
            }
            Entry::ReadsPeer(peer, theirs) => {
                // A later ticket of one stream stands for the earlier, so that a loop of copies leaves one.
                for Failure { cause, reach } in &mut self.failures {
                    if let (Cause::Peer(context, earlier), Source::Calls(ours)) = (cause, reach[0])
                        && ours.stream == ticket.stream
                        && Arc::ptr_eq(context, &peer)
                        && earlier.stream == theirs.stream
                    {
                        return *earlier = theirs;
                    }
                }
                self.failures.push(Failure { cause: Cause::Peer(peer, theirs), reach: reach() });
            }
        }
    }

    /// Removes the first failure that reaches one of `sources`, whose tickets are done.
    pub fn take(&mut self, sources: &[Source]) -> Option<Failure> {
        sources.iter().for_each(|&source| self.settle(source));
        let position = self.failures.iter().position(|it| it.reaches_any(sources))?;
        Some(self.failures.remove(position))
    }

    /// A wait for `sources` returns the error of `first`, which stands for the failures that follow from it.
    pub fn close(&mut self, first: Failure, sources: &[Source]) {
        let is_peers = |it: &Failure| matches!(it.cause, Cause::Peer(..));
        let follows = |it: &Failure| it.reaches_any(sources) && first.reaches(it.reach[0]);
        self.failures.retain(|it| is_peers(it) || !follows(it));
        // The peer may have another error for the same work.
        if is_peers(&first) {
            self.failures.insert(0, first);
        }
    }
}

/// Graphs of cumat's own, whose replays have tickets.
impl Ledger {
    pub fn add_recorded(&mut self, capture: u64, slot: Slot) {
        self.own_graphs.entry(capture).or_default().slots.push(slot);
    }

    pub fn add_replay(&mut self, capture: u64, ticket: Ticket) {
        if let Some(notes) = self.own_graphs.get_mut(&capture) {
            notes.last_replay = ticket.number;
            self.add(ticket, Entry::Replay(capture));
        }
    }

    /// For a graph that is gone, and whose `last` replay is done.
    pub fn retire_own(&mut self, capture: u64, last: Ticket) {
        self.settle(Source::Calls(last));
        let slots = self.own_graphs.remove(&capture).into_iter().flat_map(|notes| notes.slots);
        slots.for_each(|slot| self.slots.give_back(slot));
    }
}

/// Other libraries' graphs.
impl Ledger {
    /// Notes a call that a capture has recorded before the ticket `next`, and the allocations that it writes.
    pub fn record(
        &mut self,
        capture: u64,
        next: Ticket,
        slot: Option<Slot>,
        written: impl Iterator<Item = usize>,
    ) {
        if slot.is_none() && self.lanes.iter().all(|lane| lane.capture != capture) {
            return;
        }
        self.replayed.extend(written.map(|allocation| (allocation, capture)));
        let is_ours =
            |lane: &&mut Lane| lane.capture == capture && lane.since.stream == next.stream;
        match self.lanes.iter_mut().find(is_ours) {
            Some(lane) => lane.slots.extend(slot),
            None => self.lanes.push(Lane { capture, since: next, slots: Vec::from_iter(slot) }),
        }
    }

    /// The graphs with notes that were captured on a stream, and those that are gone but have left it a failure.
    pub fn replays_on(&self, stream: StreamId) -> impl Iterator<Item = Source> {
        let lanes = self.lanes.iter().filter(move |lane| lane.since.stream == stream);
        let end = Source::Calls(Ticket { stream, number: u64::MAX });
        let failed = self.failures.iter().filter(move |it| it.reaches(end)).map(|it| it.reach[0]);
        lanes
            .map(|lane| Source::Replays(lane.capture))
            .chain(failed.filter(|it| it.ticket().is_none()))
    }

    /// Those that write an allocation.
    pub fn replays_into(&self, allocation: usize) -> impl Iterator<Item = Source> {
        let pairs = self.replayed.range((allocation, 0)..=(allocation, u64::MAX));
        pairs.map(|&(_, capture)| Source::Replays(capture))
    }

    /// Notes that a ticket uses an allocation, which a replay on any stream may have written.
    #[inline]
    pub fn add_use(&mut self, ticket: Ticket, allocation: usize) {
        let mut from = (allocation, 0);
        while let Some(&(_, capture)) = self.replayed.range(from..=(allocation, u64::MAX)).next() {
            self.add(ticket, Entry::Reads(Source::Replays(capture)));
            from.1 = capture + 1;
        }
    }

    #[inline]
    pub fn has_replays(&self) -> bool {
        !self.replayed.is_empty()
    }

    /// For an allocation whose contents no longer matter.
    pub fn forget_allocation(&mut self, allocation: usize) {
        while let Some(&pair) = self.replayed.range((allocation, 0)..=(allocation, u64::MAX)).next()
        {
            self.replayed.remove(&pair);
        }
    }

    /// For a graph that is gone. A failure of its last replays stays.
    pub fn retire(&mut self, capture: u64) {
        self.read_lanes(Source::Replays(capture));
        for lane in self.lanes.extract_if(.., |lane| lane.capture == capture) {
            lane.slots.into_iter().for_each(|slot| self.slots.give_back(slot));
        }
        if !self.failures.iter().any(|failure| failure.reaches(Source::Replays(capture))) {
            self.replayed.retain(|&(_, it)| it != capture);
        }
    }

    /// The first broken rule of a graph stands for all of them.
    fn read_lanes(&mut self, replays: Source) {
        let lanes = || self.lanes.iter().filter(|lane| Source::Replays(lane.capture) == replays);
        let found = lanes().flat_map(|lane| &lane.slots).map(|&slot| self.slots.read(slot));
        if let Some(finding) = found.fold(None, Option::or) {
            let reach = [replays].into_iter().chain(lanes().map(|it| Source::Calls(it.since)));
            self.failures.push(Failure { cause: Cause::Found(finding), reach: reach.collect() });
        }
    }
}
