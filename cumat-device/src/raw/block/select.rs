//! The least `k` of a list of any length, which is read a few times and never stored.
//!
//! The `k`th [entry](super::entry) lies in a *window*. Each round collects the entries up to the window's
//! end, and is the last if they fit. Otherwise a histogram narrows the window to one of its bins. The
//! bins cover only the ordinals that occur, so close or equal ones take no more rounds than others.

use bytemuck::Zeroable;

use super::entry::{Ordinal, for_each_batch};
use super::{BlockHistogram, BlockReduce, pick_bin, sort_distinct};
use crate::raw::intrinsics::{block_dim_x, opaque, sync_threads, thread_idx_x};
use crate::raw::shared::{SharedLayout, SharedSlice};

/// A thread clears and sums its bins with one access.
const THREAD_BINS: u32 = 4;

/// What a selection has found: the least `len` items, in no order.
#[derive(Clone, Copy)]
pub struct Selected<O> {
    /// From `k` up to the capacity.
    pub len: u32,
    /// None of their ordinals is greater.
    pub bound: O,
}

/// The entries from `first` to `last`, which `ahead` others precede.
#[derive(Clone, Copy)]
struct OrdinalRange<E> {
    first: E,
    last: E,
    ahead: u32,
}

/// Shared memory for a selection. A block barrier must separate two uses of it.
#[derive(Clone, Copy)]
pub struct BlockSelect<O: Ordinal> {
    entries: SharedSlice<O::Entry>,
    capacity: u32,
    collected: SharedSlice<u32>,
    bins: BlockHistogram,
    /// The bin of the `k`th entry, and the entries ahead of that bin.
    crossing: SharedSlice<[u32; 2]>,
    counts: BlockReduce<u32>,
    extremes: [BlockReduce<O>; 2],
    first_index: BlockReduce<u32>,
}

impl<O: Ordinal> BlockSelect<O> {
    /// Room for `capacity` items, for a block of `threads`, which is a power of two. Room beyond `k`
    /// saves rounds.
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout, threads: u32, capacity: u32) -> Self {
        Self {
            extremes: [BlockReduce::new(layout), BlockReduce::new(layout)],
            first_index: BlockReduce::new(layout),
            counts: BlockReduce::new(layout),
            crossing: layout.slice(1),
            collected: layout.slice(1),
            bins: BlockHistogram::new(layout, threads * THREAD_BINS, 1),
            entries: layout.slice(capacity),
            capacity,
        }
    }

    /// Finds the least `k` items of a list, and perhaps the next few. It ends with a block barrier.
    ///
    /// `item` takes an index under `len`, and gives an ordinal and whether that item counts. A thread
    /// asks for `BATCH` at a time, so it should load without a branch. Ordinals above `bound` are
    /// ignored, and a tight one makes a single pass enough.
    ///
    /// # Safety
    /// The whole block must make this call with the same arguments, and `item` must always give the
    /// same answers. `k` is from 1 to the capacity, at least that many items count and are within the
    /// bound, and `len` is at most 2^31.
    #[inline(always)]
    pub unsafe fn select<const BATCH: usize>(
        self,
        k: u32,
        len: u32,
        bound: O,
        item: impl Fn(u32) -> (O, bool) + Copy,
    ) -> Selected<O> {
        let mut window =
            OrdinalRange { first: O::Entry::zeroed(), last: bound.entry(len - 1), ahead: 0 };
        // SAFETY: every branch turns on values that all threads share, and barriers separate the steps
        // that write each slice from those that read it.
        unsafe {
            loop {
                self.bins.vectors_from(0).store(thread_idx_x(), [0; 4]);
                if thread_idx_x() == 0 {
                    self.collected.store(0, 0);
                }
                sync_threads();
                let (least, most) = self.collect::<BATCH>(window, k > 1, len, item);
                sync_threads();
                let collected = self.collected.load(0);
                if (k..=self.capacity).contains(&collected) {
                    return Selected { len: collected, bound: O::split(window.last).0 };
                }
                let first = self.extremes[0].min(O::split(least).0);
                if k == 1 {
                    return self.keep_only(first, least);
                }
                let last = !self.extremes[1].min(!most);
                window.first = window.first.max(first.entry(0));
                window.last = window.last.min(last.entry(len - 1));
                window = self.narrow::<BATCH>(window, k, len, item);
            }
        }
    }

    /// Puts what was selected in order. It ends with a block barrier.
    ///
    /// # Safety
    /// The whole block must make this call, straight after [`BlockSelect::select`].
    #[inline(always)]
    pub unsafe fn sort(self, selected: Selected<O>) {
        // SAFETY: a selection ends with a barrier, and leaves this many distinct entries.
        unsafe { sort_distinct(self.entries, selected.len) }
    }

    /// The ordinal and the index of a selected item.
    ///
    /// # Safety
    /// `number` must be under the last selection's `len`.
    #[inline(always)]
    pub unsafe fn get(self, number: u32) -> (O, u32) {
        // SAFETY: the entry was written before the barrier that ended the selection or its sort.
        O::split(unsafe { self.entries.load(number) })
    }

    /// Appends the entries up to the window's end while there is room. Returns the least entry and the
    /// greatest ordinal that this thread has met within the window.
    #[inline(always)]
    unsafe fn collect<const BATCH: usize>(
        self,
        window: OrdinalRange<O::Entry>,
        mut has_room: bool,
        len: u32,
        item: impl Fn(u32) -> (O, bool),
    ) -> (O::Entry, O) {
        let (mut least, mut most) = (O::MAX.entry(u32::MAX), O::MIN);
        for_each_batch::<O, BATCH>(
            window.last,
            len,
            item,
            #[inline(always)]
            |entries, mut wanted| {
                for i in 0..BATCH {
                    if (wanted >> i & 1 != 0) & (entries[i] >= window.first) {
                        (least, most) = (least.min(entries[i]), most.max(O::split(entries[i]).0));
                    }
                }
                // A thread gives up at its first failure, so few ever queue for the counter.
                if has_room & (wanted != 0) {
                    // SAFETY: the counter was cleared before a barrier.
                    let mut slot = unsafe { self.collected.atomic_add(0, wanted.count_ones()) };
                    has_room = slot + wanted.count_ones() <= self.capacity;
                    wanted = if has_room { wanted } else { 0 };
                    for i in 0..BATCH {
                        if wanted >> i & 1 != 0 {
                            // SAFETY: the slot is under the capacity, and was given out once.
                            unsafe { self.entries.store(slot, entries[i]) };
                            slot += 1;
                        }
                    }
                }
            },
        );
        (least, most)
    }

    /// Selects the least of the threads' `own` entries, whose ordinal is `first`.
    #[inline(always)]
    unsafe fn keep_only(self, first: O, own: O::Entry) -> Selected<O> {
        let (ordinal, index) = O::split(own);
        // SAFETY: all threads are here, and one writes the entry before the barrier.
        unsafe {
            let index = self.first_index.min(if ordinal == first { index } else { !0 });
            if thread_idx_x() == 0 {
                self.entries.store(0, first.entry(index));
            }
            sync_threads();
        }
        Selected { len: 1, bound: first }
    }

    /// Cuts the window into bins, and returns the one that has the `k`th entry.
    #[inline(always)]
    unsafe fn narrow<const BATCH: usize>(
        self,
        OrdinalRange { first, last, ahead }: OrdinalRange<O::Entry>,
        k: u32,
        len: u32,
        item: impl Fn(u32) -> (O, bool),
    ) -> OrdinalRange<O::Entry> {
        let bin_bits = (block_dim_x() * THREAD_BINS).trailing_zeros();
        let shift = O::bit_len(last - first).saturating_sub(bin_bits);
        // SAFETY: the bins were cleared before a barrier, and the shift keeps the window within them.
        // One bin has the `k`th entry, so one thread writes the crossing.
        let [bin, ahead] = unsafe {
            for_each_batch::<O, BATCH>(
                last,
                len,
                item,
                #[inline(always)]
                |entries, wanted| {
                    for i in 0..BATCH {
                        if (wanted >> i & 1 != 0) & (entries[i] >= first) {
                            let bin = O::split((entries[i] - first) >> shift).1;
                            self.bins.counters(0).atomic_add(bin, 1);
                        }
                    }
                },
            );
            sync_threads();
            // Otherwise the numbers of its bins are held in registers through every round.
            let thread = opaque(thread_idx_x());
            let counts = self.bins.vectors_from(0).load(thread);
            let ahead = ahead + self.counts.sum_before(counts.iter().sum());
            pick_bin(ahead, counts, k, |i, ahead| {
                self.crossing.store(0, [thread * THREAD_BINS + i, ahead])
            });
            sync_threads();
            self.crossing.load(0)
        };
        let (first, one) = (first + (O::Entry::from(bin) << shift), O::Entry::from(1));
        OrdinalRange { first, last: first + (last - first).min((one << shift) - one), ahead }
    }
}
