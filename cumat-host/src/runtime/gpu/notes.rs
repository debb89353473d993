//! The mapped host memory in which kernels note bad input.
//!
//! Each call that has rules gets a *slot*, with a note for each. The host reads it with no copy, once the
//! call is done, and gives it to another.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use cumat_kernels::check::Note;

use super::Allocation;
use crate::base::{Finding, HostMemory, Rule, pointer};
use crate::runtime::steps::MAX_RULES;

type Words = [[AtomicU64; Note::WORDS]; MAX_RULES];

pub(super) const SLOT_BYTES: u64 = size_of::<Words>() as u64;

/// More than one busy stream holds, so that a loop on it needs no second page.
pub(super) const PAGE_SLOTS: usize = 2048;

#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    number: u32,
    /// Where the device finds its notes.
    pub address: u64,
}

/// The call that a slot was last given to.
type Owner = (&'static str, [Option<Rule>; MAX_RULES]);

#[derive(Default)]
pub(super) struct Slots {
    pages: Vec<(Allocation, HostMemory)>,
    /// For each slot that has been used.
    owners: Vec<Owner>,
    /// Those of them that are unused again, and all zeros.
    free: Vec<u32>,
}

impl Slots {
    /// The page is zeros, and has room for [`PAGE_SLOTS`].
    pub fn add_page(&mut self, page: (Allocation, HostMemory)) {
        self.pages.push(page);
        let slots = self.pages.len() * PAGE_SLOTS;
        self.owners.reserve_exact(slots - self.owners.len());
        self.free.reserve_exact(slots - self.free.len());
    }

    /// Gives up all pages, unless a slot is in use.
    pub fn take_idle_pages(&mut self) -> Vec<(Allocation, HostMemory)> {
        if self.free.len() < self.owners.len() {
            return Vec::new();
        }
        (self.owners, self.free) = Default::default();
        std::mem::take(&mut self.pages)
    }

    pub fn take(&mut self, owner: Owner) -> Option<Slot> {
        let number = self.free.pop().map_or(self.owners.len(), |number| number as usize);
        let page = self.pages.get(number / PAGE_SLOTS)?.0;
        match self.owners.get_mut(number) {
            Some(previous) => *previous = owner,
            None => self.owners.push(owner),
        }
        let address = page.address + (number % PAGE_SLOTS) as u64 * SLOT_BYTES;
        Some(Slot { number: number as u32, address })
    }

    /// Its notes have been [read](Slots::read) since any kernel wrote them, and none will.
    pub fn give_back(&mut self, slot: Slot) {
        self.free.push(slot.number);
    }

    /// The first rule that has been broken, if any. It clears all of the slot's notes.
    pub fn read(&self, slot: Slot) -> Option<Finding> {
        let number = slot.number as usize;
        let (page, (operation, rules)) = (&self.pages[number / PAGE_SLOTS].1, &self.owners[number]);
        // SAFETY: the page is live and aligned, has this slot, and is only accessed atomically.
        let notes = unsafe { &*pointer::<Words>(page.address()).add(number % PAGE_SLOTS) };
        let mut first = None;
        for (&rule, note) in rules.iter().flatten().zip(notes) {
            if note.iter().any(|word| word.load(Relaxed) != 0) {
                first.get_or_insert(Finding {
                    rule,
                    place: decode(note),
                    operation: Some(operation),
                });
                note.iter().for_each(|word| word.store(0, Relaxed));
            }
        }
        first
    }
}

/// A graph's note can be read while a later replay writes it, which takes microseconds.
fn decode(note: &[AtomicU64; Note::WORDS]) -> Option<(u64, u64)> {
    const PATIENCE: Duration = Duration::from_micros(200);
    let start = Instant::now();
    loop {
        let place = Note::decode(note.each_ref().map(|word| word.load(Relaxed)));
        if place.is_some() || start.elapsed() > PATIENCE {
            return place;
        }
    }
}

impl Drop for Slots {
    /// Pages that are still here may be written by a graph, or by a device that has failed.
    fn drop(&mut self) {
        std::mem::forget(std::mem::take(&mut self.pages));
    }
}

/// The notes of a graph of cumat's own, which all its replays write.
#[derive(Default)]
pub(super) struct SharedNotes {
    pub slots: Vec<Slot>,
    /// The number of its ticket.
    pub last_replay: u64,
    /// What was found last, and the last replay that had been queued by then. Any up to that one may have written it.
    latest: Option<(Finding, u64)>,
}

impl SharedNotes {
    /// The first broken rule of a replay that is done, or of another that cannot be told from it.
    pub fn read(&mut self, slots: &Slots, replay: u64) -> Option<Finding> {
        if let Some(finding) =
            self.slots.iter().map(|&slot| slots.read(slot)).fold(None, Option::or)
        {
            self.latest = Some((finding, self.last_replay));
        }
        self.latest.as_ref().filter(|(_, last)| replay <= *last).map(|(finding, _)| finding.clone())
    }
}
