//! A hash table in shared memory, from the keys of a tile's lines to the last line that has each.

use cumat_device::raw::intrinsics::{block_dim_x, opaque, sync_threads, thread_idx_x};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};

use super::hash;
use crate::Vector;
use crate::index::Index;

/// The table. It probes linearly.
#[derive(Clone, Copy)]
pub struct TileKeys {
    /// One more than a line, or zero if the slot is free.
    slots: SharedSlice<u32>,
    slots_log2: u32,
    keys: SharedSlice<u64>,
}

impl TileKeys {
    /// Room for `lines`, in at least four slots and more slots than lines.
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout, lines: u32, slots_log2: u32) -> Self {
        let slots = layout.slice::<Vector>(1 << (slots_log2 - 2)).cast();
        Self { slots, slots_log2, keys: layout.slice(lines) }
    }

    /// Enters the `lines` entries of `index` from `first`, but for those out of range. It ends with a
    /// block barrier.
    ///
    /// # Safety
    /// The whole block must make this call, once. The entries must exist, and be at most `N` for each
    /// thread.
    #[inline(always)]
    pub(crate) unsafe fn fill<const N: usize>(self, index: &Index, first: u64, lines: u32) {
        // SAFETY: the caller vouches for the entries.
        unsafe {
            self.fill_with(index.entries(first, lines, Self::own_lines::<N>()), lines, index.limit)
        }
    }

    /// Like [`TileKeys::fill`], with the keys of [this thread's lines](TileKeys::own_lines). It can be called
    /// again after a barrier.
    #[inline(always)]
    pub(crate) unsafe fn fill_with<const N: usize>(self, keys: [u64; N], lines: u32, limit: u64) {
        let own = Self::own_lines::<N>();
        // SAFETY: each thread writes vectors and keys of its own, and after the barrier only atomic
        // updates touch the slots.
        unsafe {
            self.clear();
            self.list(keys, lines);
            for i in 0..N {
                if (own[i] < lines) & (keys[i] < limit) {
                    self.insert(keys[i], own[i]);
                }
            }
            sync_threads();
        }
    }

    #[inline(always)]
    unsafe fn clear(self) {
        let mut vector = thread_idx_x();
        while vector < 1 << (self.slots_log2 - 2) {
            // SAFETY: the vector exists, and is this thread's own.
            unsafe { self.slots.cast::<Vector>().store(vector, [0; 4]) };
            vector += block_dim_x();
        }
    }

    /// How many slots there are.
    #[inline(always)]
    pub(crate) fn slots(self) -> u32 {
        1 << self.slots_log2
    }

    /// Sets bit `i` if a later line has the key of this thread's `i`th. Each key is a slot, so none is hashed. Any
    /// that is past the slots is ignored.
    ///
    /// # Safety
    /// The whole block must make this call, after a barrier that follows any earlier use.
    #[inline(always)]
    pub(crate) unsafe fn superseded<const N: usize>(self, keys: [u32; N]) -> u32 {
        let (line, mut bits) = (|i: usize| opaque(thread_idx_x()) + i as u32 * block_dim_x(), 0);
        // SAFETY: keys are checked, and barriers separate clearing the slots, raising them and reading them.
        unsafe {
            self.clear();
            sync_threads();
            for i in 0..N {
                if keys[i] < self.slots() {
                    self.slots.atomic_max(keys[i], line(i));
                }
            }
            sync_threads();
            for i in 0..N {
                bits |=
                    u32::from(keys[i] < self.slots() && self.slots.load(keys[i]) != line(i)) << i;
            }
        }
        bits
    }

    /// Notes the keys of this thread's lines for [`TileKeys::key`], without entering them. It ends with a block barrier.
    ///
    /// # Safety
    /// The whole block must make this call, after a barrier that follows any earlier use.
    #[inline(always)]
    pub(crate) unsafe fn list<const N: usize>(self, keys: [u64; N], lines: u32) {
        let own = Self::own_lines::<N>();
        // SAFETY: each thread writes keys of its own.
        unsafe {
            for i in 0..N {
                if own[i] < lines {
                    self.keys.store(own[i], keys[i]);
                }
            }
            sync_threads();
        }
    }

    /// The lines that this thread enters. They may lie outside the tile.
    #[inline(always)]
    pub(crate) fn own_lines<const N: usize>() -> [u32; N] {
        core::array::from_fn(|i| thread_idx_x() + i as u32 * block_dim_x())
    }

    #[inline(always)]
    fn home(self, key: u64) -> u32 {
        hash(key) >> (u32::BITS - self.slots_log2)
    }

    #[inline(always)]
    fn next(self, slot: u32) -> u32 {
        (slot + 1) & ((1 << self.slots_log2) - 1)
    }

    #[inline(always)]
    unsafe fn insert(self, key: u64, line: u32) {
        let mut slot = self.home(key);
        // SAFETY: a taken slot names a line, and only ever gets lines with the same key.
        unsafe {
            loop {
                match self.slots.atomic_cas(slot, 0, line + 1) {
                    0 => return,
                    taken if self.key(taken - 1) == key => {
                        self.slots.atomic_max(slot, line + 1);
                        return;
                    }
                    _ => slot = self.next(slot),
                }
            }
        }
    }

    /// # Safety
    /// The line must be one of those given to [`TileKeys::fill`].
    #[inline(always)]
    pub(crate) unsafe fn key(self, line: u32) -> u64 {
        // SAFETY: the line's key was written before a barrier.
        unsafe { self.keys.load(line) }
    }

    /// The last line that has this key, if it is in range.
    ///
    /// # Safety
    /// It must follow [`TileKeys::fill`].
    #[inline(always)]
    pub(crate) unsafe fn last_line(self, key: u64) -> Option<u32> {
        let mut slot = self.home(key);
        // SAFETY: the slots no longer change, and one is free, which ends the search.
        unsafe {
            loop {
                let line = self.slots.load(slot).checked_sub(1)?;
                if self.key(line) == key {
                    return Some(line);
                }
                slot = self.next(slot);
            }
        }
    }

    /// False for most keys that no line has. It takes one load and no branch.
    ///
    /// # Safety
    /// It must follow [`TileKeys::fill`].
    #[inline(always)]
    pub(crate) unsafe fn may_have(self, key: u64) -> bool {
        // SAFETY: the slots no longer change.
        unsafe { self.slots.load(self.home(key)) != 0 }
    }
}
