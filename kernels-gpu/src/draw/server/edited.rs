//! A task's logits as its request has edited them: the stored ones, under a mask and patches.

use cumat_device::algorithm::Global;
use cumat_device::raw::intrinsics::load;

use super::{Mask, Requests, Task};
use crate::draw::GROUP;
use crate::draw::load::Logit;
use crate::draw::row::{Logits, Row, Stored, visit_places};

#[derive(Clone, Copy)]
pub(super) struct Edited<T> {
    pub stored: Stored<T>,
    pub mask: Mask,
    /// The task's part of [`Patches::index`](super::Patches::index), or zero.
    pub index: u64,
    pub patches: u64,
}

/// The edits of one group.
#[derive(Clone, Copy)]
struct GroupEdits {
    kept: u32,
    /// These are all kept.
    patched: u32,
    first_patch: u32,
}

impl<T: Logit> Row<Edited<T>> {
    /// The row of a task of these requests, if it has one.
    #[inline(always)]
    pub(super) unsafe fn edited(requests: &Requests, task: Task) -> Option<Self> {
        let Requests { batch, patches, .. } = requests;
        // SAFETY: the caller vouches for the task.
        let (address, mask) = unsafe { requests.source::<Global>(task) }?;
        let (index, patches) = patches.of(task.number, batch.groups);
        let index = if requests.patches.index == 0 { 0 } else { index };
        let logits = Edited { stored: Stored::new(address, batch.cols), mask, index, patches };
        Some(Self::new(batch, task.number, logits))
    }
}

/// Each method takes one of the row's groups, once an earlier launch has written the patches.
impl<T: Logit> Edited<T> {
    #[inline(always)]
    unsafe fn edits(&self, group: u32) -> GroupEdits {
        // SAFETY: the index has an entry for each group.
        unsafe {
            let entry: u64 =
                if self.index == 0 { 0 } else { load(self.index + 8 * u64::from(group)) };
            let kept = self.mask.kept::<Global>(group);
            GroupEdits { kept, patched: entry as u32, first_patch: (entry >> 32) as u32 }
        }
    }

    /// The patch at a place that has one.
    #[inline(always)]
    unsafe fn patch(&self, edits: GroupEdits, place: u32) -> f32 {
        let number = edits.first_patch + (edits.patched & !(u32::MAX << place)).count_ones();
        // SAFETY: the group has a patch for each bit.
        unsafe { load(self.patches + 4 * u64::from(number)) }
    }

    /// The logit at a place, if that is kept.
    #[inline(always)]
    unsafe fn kept_logit(&self, group: u32, edits: GroupEdits, place: u32) -> f32 {
        // SAFETY: stored logits are clamped to the row.
        unsafe {
            match edits.patched >> place & 1 {
                0 => self.stored.logit(group * GROUP as u32 + place),
                _ => self.patch(edits, place),
            }
        }
    }

    #[inline(always)]
    pub unsafe fn group(&self, group: u32) -> [f32; GROUP] {
        // SAFETY: the caller vouches for the group.
        unsafe {
            let (edits, mut logits) = (self.edits(group), self.stored.group(group));
            if edits.patched != 0 {
                for i in 0..GROUP {
                    if edits.patched >> i & 1 != 0 {
                        logits[i] = self.patch(edits, i as u32);
                    }
                }
            }
            masked(logits, edits.kept)
        }
    }

    /// How many logits of a group are at least `least`, which is finite. It reads few of them singly.
    #[inline(always)]
    pub unsafe fn count_from(&self, group: u32, least: f32) -> u32 {
        // SAFETY: the caller vouches for the group.
        unsafe {
            let (edits, wanted) = (self.edits(group), |logit| logit >= least);
            let (known, unknown) = match self.stored.wanted_places(group, &wanted) {
                Some(places) => (places & edits.kept & !edits.patched, edits.patched),
                None => (0, edits.kept),
            };
            let mut count = known.count_ones();
            visit_places(
                unknown,
                |it| self.kept_logit(group, edits, it),
                wanted,
                |_, _| count += 1,
            );
            count
        }
    }
}

impl<T: Logit> Logits for Edited<T> {
    const SPARE_BITS: u32 = 0;
    const ARE_SPARSE: bool = true;

    #[inline(always)]
    unsafe fn logit(&self, position: u32) -> f32 {
        let (group, place) = (position / GROUP as u32, position % GROUP as u32);
        // SAFETY: callers ask only for positions in the row's groups.
        unsafe {
            let edits = self.edits(group);
            let logit = self.kept_logit(group, edits, place);
            if edits.kept >> place & 1 != 0 { logit } else { f32::NEG_INFINITY }
        }
    }

    #[inline(always)]
    unsafe fn visit_group(
        &self,
        group: u32,
        wanted: impl Fn(f32) -> bool,
        visit: impl FnMut(u32, f32),
    ) {
        // SAFETY: the caller vouches for the group.
        unsafe {
            let edits = self.edits(group);
            let stored = self.stored.wanted_places(group, &wanted).unwrap_or(u32::MAX);
            let places = stored & edits.kept | edits.patched;
            visit_places(places, |place| self.kept_logit(group, edits, place), wanted, visit);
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
