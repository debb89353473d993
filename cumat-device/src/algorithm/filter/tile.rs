//! One block's part of a filter.
//!
//! In each *round*, a thread turns `N` adjacent items into a word of bits. The block then looks back for the
//! number of bits that are set before its tile. Round by round, it lists its own in shared memory, so that
//! adjacent threads can write adjacent places.

use core::ops::Range;

use super::{Predicate, Schedule};
use crate::WARP;
use crate::algorithm::{Global, Load, Ptr, Run, Store};
use crate::operator::Add;
use crate::raw::block::{BlockReduce, BlockScan};
use crate::raw::intrinsics::{block_dim_x, check, opaque, sync_threads, thread_idx_x};
use crate::raw::look_back::{ByWarp, LookBack};
use crate::raw::shared::{SharedLayout, SharedSlice};
use crate::raw::warp::{lane_id, shuffle, warp_id};

pub(super) struct Shared {
    reduce: BlockReduce<u32>,
    scan: BlockScan<u32>,
    /// The tile's prefix at each level of the look-back.
    level_prefixes: SharedSlice<u64>,
    tile: SharedSlice<u32>,
    /// A bit for each item of the tile.
    words: SharedSlice<u32>,
    /// Offsets in a round, each at its rank [`with_gaps`].
    list: SharedSlice<u16>,
    list_len: SharedSlice<u32>,
    pub bytes: u32,
}

impl Shared {
    #[inline(always)]
    pub fn new(schedule: &Schedule, threads: u32, thread_items: u32) -> Self {
        let mut layout = SharedLayout::new();
        Self {
            reduce: BlockReduce::new(&mut layout),
            scan: BlockScan::new(&mut layout),
            tile: layout.slice(1),
            list_len: layout.slice(1),
            level_prefixes: layout.slice(schedule.look_back.levels()),
            words: layout.slice(threads * schedule.rounds),
            list: layout.slice(with_gaps(threads * thread_items)),
            bytes: layout.bytes(),
        }
    }

    /// Publishes how many items a tile has `found`, and waits for the number in all earlier tiles. The
    /// whole block must make this call.
    #[inline(always)]
    unsafe fn count_before(&self, look_back: &LookBack, tile: u64, found: u64) -> u64 {
        let (leaf, warps) = (look_back.leaf::<u64>(0, tile), block_dim_x() / WARP);
        // SAFETY: the tile exists. Whole warps poll, each level is one warp's, and the barrier separates
        // their writes from the reads.
        unsafe {
            if warp_id() == warps - 1 {
                leaf.publish(found, Add, ByWarp);
            }
            let mut level = warp_id();
            while level < look_back.levels() {
                let prefix = leaf.prefix(level, Add, ByWarp);
                if lane_id() == 0 {
                    self.level_prefixes.store(level, prefix);
                }
                level += warps;
            }
            sync_threads();
            self.level_prefixes.fold(look_back.levels(), Add)
        }
    }

    /// Calls `visit` with this thread's `word` of a round, and the number of bits that are set up to its end.
    /// Returns that number for the whole round, after a barrier. The whole block must make this call.
    #[inline(always)]
    unsafe fn rank(&self, word: u32, visit: impl FnOnce(u32, u32)) -> u32 {
        // SAFETY: the word is this thread's own. The scan's barrier follows what the last round has read, and
        // the one here precedes what this round reads.
        unsafe {
            let bits = self.words.load(word);
            let through = self.scan.inclusive(bits.count_ones(), Add);
            if thread_idx_x() == block_dim_x() - 1 {
                self.list_len.store(0, through);
            }
            visit(bits, through);
            sync_threads();
            self.list_len.load(0)
        }
    }
}

/// Skips a bank after each 32. If every item is kept, a warp's stores would otherwise meet in two.
#[inline(always)]
const fn with_gaps(rank: u32) -> u32 {
    rank + rank / 64 * 2
}

/// What a block knows once it has done its part of a [`filter`](super::filter).
#[derive(Clone, Copy, Debug)]
pub struct Kept<'a, const N: usize> {
    schedule: &'a Schedule,
    /// The position of the tile's first item.
    first: u64,
    /// How many are kept before the tile, and up to its end.
    before: u64,
    after: u64,
}

impl<'a, const N: usize> Kept<'a, N> {
    /// How many items of the line are kept, even beyond the capacity. Only one thread of the launch gets it.
    #[inline(always)]
    pub fn count(&self) -> Option<u64> {
        ((self.end() == self.whole()) & (thread_idx_x() == 0)).then_some(self.after)
    }

    /// Writes `value` to the places that the filter leaves unused, from the count up to the capacity.
    ///
    /// # Safety
    /// Every thread of the launch makes this call. `store` has the capacity, and nothing else uses those places.
    #[inline(always)]
    pub unsafe fn pad<T: Copy>(&self, value: T, store: impl Store<T>) {
        // No tile waits for the count. The line is taken to go on as far as the capacity with items that are
        // dropped, and the `n`th of all that are dropped pads the `n`th place from the end.
        let start = self.whole() - (self.end() - self.after);
        let (mut i, len) = self.own_places(start..self.whole() - (self.first - self.before));
        while i < len {
            // SAFETY: the place is within the capacity, and only this thread gets to it.
            unsafe { store.write::<Global, 1>(Run::single(0, start + u64::from(i)), [value]) };
            i += block_dim_x();
        }
    }

    /// Tells `store`, at each position of the line, how many items are kept up to and including it. A kept
    /// item went to the place that is one less.
    ///
    /// # Safety
    /// Every thread of the launch makes this call. `store` has the line's length, and nothing else uses it.
    #[inline(always)]
    pub unsafe fn write_running_counts(&self, store: impl Store<u64>) {
        let (shared, mut word, mut before) = (self.shared(), thread_idx_x(), self.before);
        while word < self.words() {
            let (first, len) = self.warp_items(word);
            // SAFETY: all threads take each round, and all lanes each shuffle. The position is in the line, and
            // only this thread gets to it.
            let found = unsafe {
                shared.rank(
                    word,
                    #[inline(always)]
                    |bits, through| {
                        for turn in 0..N as u32 {
                            let item = turn * WARP + lane_id();
                            let (owner, bit) = (item / N as u32, item % N as u32);
                            let later = (shuffle(bits, owner) >> bit >> 1).count_ones();
                            let count = before + u64::from(shuffle(through, owner) - later);
                            if item < len {
                                let run = Run::single(0, first + u64::from(item));
                                store.write::<Global, 1>(run, [count]);
                            }
                        }
                    },
                )
            };
            (word, before) = (opaque(word + block_dim_x()), before + u64::from(found));
        }
    }

    /// Takes a tile, tests its items and counts those before it, under the conditions of a filter.
    #[inline(always)]
    pub(super) unsafe fn find<const K: usize>(
        schedule: &'a Schedule,
        scratch: Ptr<u64>,
        predicate: impl Predicate,
    ) -> Self {
        let shares = [schedule.threads, schedule.thread_items].map(u32::from);
        check(
            shares == [block_dim_x(), N as u32],
            "a filter's threads or `N` are not its schedule's",
        );
        let (mut kept, mut look_back) =
            (Self { schedule, first: 0, before: 0, after: 0 }, schedule.look_back);
        look_back.scratch = scratch.address();
        let shared = kept.shared();
        // SAFETY: there are as many tiles as blocks. The whole block agrees on the loop's condition, and each
        // thread has words of its own.
        unsafe {
            let tile = u64::from(look_back.first_tile(shared.tile));
            kept.first = tile * kept.tile_len();
            let (mut word, mut found) = (thread_idx_x(), 0);
            while word < kept.words() {
                let (first, len) = kept.warp_items(word);
                let bits = predicate.test::<N, K>(first, len);
                shared.words.store(word, bits);
                (word, found) = (opaque(word + block_dim_x()), found + bits.count_ones());
            }
            let found = shared.reduce.reduce(found, Add).into();
            let before = shared.count_before(&look_back, tile, found);
            Self { before, after: before + found, ..kept }
        }
    }

    /// Stores the values of the tile's kept items, under the conditions of a filter.
    #[inline(always)]
    pub(super) unsafe fn write<const K: usize, L: Load>(
        &self,
        values: L,
        store: impl Store<L::Value>,
    ) {
        let (shared, threads) = (self.shared(), block_dim_x());
        let (mut word, mut start) = (0, self.before);
        // SAFETY: the whole block agrees on the outer loop's condition. Each bit has a rank of its own, and is
        // that of an item. The places are within the capacity, and each has one thread.
        unsafe {
            while start < self.after.min(self.schedule.capacity) {
                let found = shared.rank(
                    word + thread_idx_x(),
                    #[inline(always)]
                    |mut bits, mut rank| {
                        while bits != 0 {
                            let bit = bits.ilog2();
                            (bits, rank) = (bits ^ 1 << bit, rank - 1);
                            let offset = thread_idx_x() * N as u32 + bit;
                            shared.list.store(with_gaps(rank), offset as u16);
                        }
                    },
                );
                let origin = self.first + u64::from(word * N as u32);
                let (mut i, len) = self.own_places(start..start + u64::from(found));
                while i < len {
                    let (rank, mut runs) = (|k| i + k as u32 * threads, [Run::single(0, 0); K]);
                    for k in 0..K {
                        let listed = if k == 0 { i } else { rank(k).min(len - 1) };
                        runs[k].start.item =
                            origin + u64::from(shared.list.load(with_gaps(listed)));
                    }
                    let items = values.read::<Global, 1, K>(runs);
                    for k in 0..K {
                        if rank(k) < len {
                            let run = Run::single(0, start + u64::from(rank(k)));
                            store.write::<Global, 1>(
                                run,
                                [values.value(items[k][0], runs[k].start)],
                            );
                        }
                    }
                    i = rank(K);
                }
                (word, start) = (word + threads, start + u64::from(found));
            }
        }
    }

    /// This thread's first among some of the tile's `places`, counted from their start, and how many of them are
    /// within the capacity. Each warp starts at a multiple of 32 places, so that it writes whole cache lines.
    #[inline(always)]
    fn own_places(&self, places: Range<u64>) -> (u32, u32) {
        let len = places.end.min(self.schedule.capacity).saturating_sub(places.start) as u32;
        let lead = places.start as u32 % WARP;
        (thread_idx_x() + if thread_idx_x() < lead { block_dim_x() } else { 0 } - lead, len)
    }

    /// The first item of the warp in which this thread has `word`, and how many of its items exist.
    #[inline(always)]
    fn warp_items(&self, word: u32) -> (u64, u32) {
        let first = self.first + u64::from((word - lane_id()) * N as u32);
        (first, self.schedule.len.saturating_sub(first).min(u64::from(WARP) * N as u64) as u32)
    }

    #[inline(always)]
    fn shared(&self) -> Shared {
        Shared::new(self.schedule, block_dim_x(), N as u32)
    }

    #[inline(always)]
    fn words(&self) -> u32 {
        block_dim_x() * self.schedule.rounds
    }

    #[inline(always)]
    fn tile_len(&self) -> u64 {
        (self.words() * N as u32).into()
    }

    /// The positions that the tiles cover.
    #[inline(always)]
    fn whole(&self) -> u64 {
        self.schedule.len.max(self.schedule.capacity)
    }

    #[inline(always)]
    fn end(&self) -> u64 {
        self.whole().min(self.first + self.tile_len())
    }
}
