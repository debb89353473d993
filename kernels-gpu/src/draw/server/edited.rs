//! A task's logits as its request has edited them: the stored ones, under a mask and patches.

use cumat_device::algorithm::Global;
use cumat_device::raw::intrinsics::{opaque, thread_idx_x};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};

use super::patches::{GroupPatches, Record};
use super::{Mask, Requests, Task};
use crate::draw::GROUP;
use crate::draw::load::Logit;
use crate::draw::row::{Cost, Logits, Row, Stored, Wanted, visit_places};

#[derive(Clone, Copy)]
pub(super) struct Edited<T> {
    pub stored: Stored<T>,
    mask: Mask,
    patches: Record,
}

impl<T: Logit> Row<Edited<T>> {
    /// The row of a task of these requests, if it has one.
    #[inline(always)]
    pub(super) unsafe fn edited(requests: &Requests, task: Task) -> Option<Self> {
        let Requests { batch, patches, .. } = requests;
        // SAFETY: the caller vouches for the task.
        let (address, mask) = unsafe { requests.source::<Global>(task) }?;
        let stored = Stored::new(address, batch.cols);
        Some(Self::new(
            batch,
            task.number,
            Edited { stored, mask, patches: patches.of(task.number) },
        ))
    }
}

/// Each method takes one of the row's groups, once an earlier launch has written the patches.
impl<T: Logit> Edited<T> {
    /// A bit for each logit that the mask keeps, and the patches, which are all among those.
    #[inline(always)]
    unsafe fn edits(&self, group: u32) -> (u32, GroupPatches) {
        // SAFETY: the caller vouches for the group.
        unsafe { (self.mask.kept::<Global>(group), self.patches.group(group)) }
    }

    /// Visits the logits at `places` that are `wanted`. The places are kept, and skip no patch before their last.
    #[inline(always)]
    unsafe fn visit(
        &self,
        (group, mut patches): (u32, GroupPatches),
        places: u32,
        wanted: impl Fn(f32) -> bool,
        visit: impl FnMut(u32, f32),
    ) {
        visit_places(
            places,
            // SAFETY: stored logits are clamped to the row, and the patches are applied in order.
            #[inline(always)]
            |place| unsafe {
                let stored = self.stored.logit(group * GROUP as u32 + place);
                self.patches.apply(&mut patches, place, stored)
            },
            wanted,
            visit,
        );
    }

    /// The logits of a group, with negative infinity for those that are patched.
    #[inline(always)]
    pub unsafe fn unpatched(&self, group: u32) -> [f32; GROUP] {
        // SAFETY: the caller vouches for the group.
        let ((kept, patches), logits) = unsafe { (self.edits(group), self.stored.group(group)) };
        masked(logits, kept & !patches.places())
    }

    /// Calls `visit` with the place and the value of each of those that are.
    #[inline(always)]
    pub unsafe fn visit_patched(&self, group: u32, visit: impl FnMut(u32, f32)) {
        // SAFETY: the caller vouches for the group.
        unsafe {
            let patches = self.patches.group(group);
            self.visit((group, patches), patches.places(), |_| true, visit);
        }
    }

    /// How many logits of a group are at least `least`, which is finite. It reads few of them singly.
    #[inline(always)]
    pub unsafe fn count_from(&self, group: u32, least: f32) -> u32 {
        // SAFETY: the caller vouches for the group.
        unsafe {
            let ((kept, patches), wanted) = (self.edits(group), |logit| logit >= least);
            let Wanted { known, unknown } = self.stored.wanted_places(group, &wanted);
            let mut count = (known & kept & !patches.places()).count_ones();
            self.visit((group, patches), unknown & kept | patches.places(), wanted, |_, _| {
                count += 1
            });
            count
        }
    }
}

impl<T: Logit> Logits for Edited<T> {
    const SPARE_BITS: u32 = 0;

    #[inline(always)]
    unsafe fn logit(&self, position: u32) -> f32 {
        let (group, own) = (position / GROUP as u32, 1 << (position % GROUP as u32));
        // SAFETY: callers ask only for positions in the row's groups.
        unsafe {
            let ((kept, patches), mut last) = (self.edits(group), f32::NEG_INFINITY);
            let earlier =
                if patches.places() & own != 0 { patches.places() & (own - 1) } else { 0 };
            self.visit((group, patches), earlier | kept & own, |_| true, |_, logit| last = logit);
            last
        }
    }

    #[inline(always)]
    unsafe fn visit_group(
        &self,
        group: u32,
        _: Cost,
        wanted: impl Fn(f32) -> bool,
        visit: impl FnMut(u32, f32),
    ) {
        // SAFETY: the caller vouches for the group.
        unsafe {
            let (kept, patches) = self.edits(group);
            let stored = self.stored.wanted_places(group, &wanted).possible();
            self.visit((group, patches), stored & kept | patches.places(), wanted, visit);
        }
    }
}

/// The same logits, for a block whose threads visit one group again and again. Each thread keeps the patched logits of
/// its latest group, since to decode those takes long if they are many.
#[derive(Clone, Copy)]
pub(super) struct Remembered<T> {
    edited: Edited<T>,
    /// For each thread, a word for each place, and one for the number of the group.
    words: SharedSlice<u32>,
}

/// Room for a block of this many threads to remember in. Only a task with patches needs it.
#[inline(always)]
pub(super) const fn remembered_words(layout: &mut SharedLayout, threads: u32) -> SharedSlice<u32> {
    layout.slice(threads * PITCH)
}

const PITCH: u32 = GROUP as u32 + 1;

impl<T: Logit> Remembered<T> {
    /// The words are [`remembered_words`], and the block uses them for nothing else.
    #[inline(always)]
    pub unsafe fn new(edited: Edited<T>, words: SharedSlice<u32>) -> Self {
        let this = Self { edited, words };
        if edited.patches.exists() {
            // SAFETY: the word is this thread's.
            unsafe { this.own().store(GROUP as u32, u32::MAX) };
        }
        this
    }

    #[inline(always)]
    fn own(&self) -> SharedSlice<u32> {
        // Otherwise their address is held in a register throughout.
        self.words.skip(opaque(thread_idx_x()) * PITCH)
    }
}

impl<T: Logit> Logits for Remembered<T> {
    const SPARE_BITS: u32 = Edited::<T>::SPARE_BITS;

    #[inline(always)]
    unsafe fn logit(&self, position: u32) -> f32 {
        // SAFETY: the caller vouches for the position.
        unsafe { self.edited.logit(position) }
    }

    #[inline(always)]
    unsafe fn visit_group(
        &self,
        group: u32,
        _: Cost,
        wanted: impl Fn(f32) -> bool,
        visit: impl FnMut(u32, f32),
    ) {
        // SAFETY: the caller vouches for the group. The words are this thread's, and hold each patch of the group
        // that they name.
        unsafe {
            let (edited, (kept, patches)) = (&self.edited, self.edited.edits(group));
            let stored = edited.stored.wanted_places(group, &wanted).possible();
            let (own, patched) = (self.own(), patches.places());
            if patched != 0 && own.load(GROUP as u32) != group {
                own.store(GROUP as u32, group);
                let keep = |place, logit: f32| own.store(place, logit.to_bits());
                edited.visit((group, patches), patched, |_| true, keep);
            }
            let logit_at = |place: u32| match patched >> place & 1 {
                0 => edited.stored.logit(group * GROUP as u32 + place),
                _ => f32::from_bits(own.load(place)),
            };
            visit_places(stored & kept | patched, logit_at, wanted, visit);
        }
    }
}

/// The logits, with negative infinity wherever `kept` lacks a bit.
#[inline(always)]
pub(super) fn masked(mut logits: [f32; GROUP], kept: u32) -> [f32; GROUP] {
    if kept != u32::MAX {
        for i in 0..GROUP {
            logits[i] = if kept >> i & 1 != 0 { logits[i] } else { f32::NEG_INFINITY };
        }
    }
    logits
}
