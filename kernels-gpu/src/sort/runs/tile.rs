//! A bucket sort of the runs that a block holds.
//!
//! 1. A run of `n` keys gets `n` *buckets*, which divide the range of the low bytes equally.
//! 2. The keys are counted and placed by bucket, in any order within one.
//! 3. Each key compares itself with the others of its bucket, which are seldom more than two.

use core::array::from_fn;
use core::hint::select_unpredictable;
use core::marker::PhantomData;

use bytemuck::Pod;
use cumat_device::raw::block::BlockReduce;
use cumat_device::raw::intrinsics::{
    block_dim_x, load, opaque, prefetch, store, sync_threads, thread_idx_x,
};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{any, ballot, lane_id, shuffle};
use cumat_device::{Vector, WARP};

use super::{RunSortParams, run_rounds};
use crate::key::Bits;

/// The keys of a bucket take time by the square of their number.
const MOST_IN_BUCKET: u32 = 256;

/// A key's *tag* and its *entry* each have an offset in these bits: four times an index, which spares a shift at each
/// use. A tag has the key's [share](share_of) above that of its run, and later of its bucket. An entry has the key's low
/// bytes at the top, above that of its place.
const OFFSET: u32 = 0xfffc;

/// It is set in the first entry of each bucket.
const FIRST: u32 = 1;

/// An entry compares itself with this many on each side without a branch. One bucket in 300 has more.
const NEAR: u32 = 3;

/// A block's shared memory.
#[derive(Clone, Copy)]
pub struct RunSortShared {
    /// For each bucket its count, and then its start. At the end, the place that each result comes from.
    buckets: SharedSlice<Vector>,
    /// The start of each run, then the entries, and at the end the keys or their positions.
    tile: SharedSlice<u64>,
    reduce: BlockReduce<u32>,
    /// The size of all of it.
    pub bytes: u32,
}

impl RunSortShared {
    /// For `threads` that take keys of `key_bytes`.
    #[inline(always)]
    pub const fn new(threads: u32, key_bytes: u32) -> Self {
        let (mut layout, len) =
            (SharedLayout::new(), threads * run_rounds(key_bytes as usize) as u32);
        Self {
            buckets: layout.slice(len / 4),
            tile: layout.slice(len / 8 * key_bytes + NEAR),
            reduce: BlockReduce::new(&mut layout),
            bytes: layout.bytes(),
        }
    }
}

/// Keys that a block holds, from the start of a run.
#[derive(Clone, Copy)]
pub(super) struct Tile<'a, K, const ROUNDS: usize> {
    p: &'a RunSortParams,
    shared: RunSortShared,
    low_bits: u32,
    start: u32,
    len: u32,
    key: PhantomData<K>,
}

impl<'a, K: Bits, const ROUNDS: usize> Tile<'a, K, ROUNDS> {
    /// The `len` keys from `start`, which are at least a warp's worth fewer than the block holds.
    #[inline(always)]
    pub fn new(
        p: &'a RunSortParams,
        shared: RunSortShared,
        low_bits: u32,
        start: u32,
        len: u32,
    ) -> Self {
        Self { p, shared, low_bits, start, len, key: PhantomData }
    }

    /// This thread's first place. That of round `i` is `step(i)` further on. Each loop hides it from the compiler
    /// anew, which would otherwise keep all that follows from it in registers.
    #[inline(always)]
    fn first(&self) -> u32 {
        let thread = opaque(thread_idx_x());
        thread / WARP * WARP * ROUNDS as u32 + thread % WARP
    }

    /// Sorts the runs that are known to end in the tile, as the last does if the tile `is_last`. It tells how many
    /// keys those have, and whether it could. The whole block must make this call.
    #[inline(always)]
    pub unsafe fn sort(mut self, is_last: bool) -> (u32, bool) {
        let RunSortParams { src, dst, position_width, .. } = *self.p;
        // SAFETY: all threads are here, and agree on each result. Prefetched places are in the line.
        unsafe {
            let (mut tags, starts) = self.number_runs(is_last);
            if any(self.len == 0) {
                return (0, false);
            }
            let ahead = u64::from(self.start + thread_idx_x() * ROUNDS as u32);
            if (position_width != 0) & (ahead < self.p.len.into()) {
                prefetch(src[1] + 4 * ahead);
            }
            if ahead + u64::from(self.len) < self.p.len.into() {
                prefetch(src[0] + size_of::<K>() as u64 * (ahead + u64::from(self.len)));
            }
            self.count(&mut tags, starts);
            if !self.scan() {
                return (self.len, false);
            }
            self.place(tags);
            self.rank();
            self.write(dst[0], self.permuted::<K>(src[0]));
            if position_width != 0 {
                let positions = self.permuted::<u32>(src[1]);
                match position_width {
                    4 => self.write(dst[1], positions),
                    _ => self.write(dst[1], positions.map(u64::from)),
                }
            }
            (self.len, true)
        }
    }

    /// This thread's items of a list with one for each key. Past the end of the tile, they are zeros.
    #[inline(always)]
    unsafe fn load<T: Pod>(&self, list: u64) -> [T; ROUNDS] {
        let (first, size, mut items) = (self.first(), size_of::<T>() as u64, [T::zeroed(); ROUNDS]);
        let (address, exist) =
            (list + u64::from(self.start + first) * size, self.len.saturating_sub(first));
        for i in 0..ROUNDS {
            if step(i) < exist {
                // SAFETY: the tile is in the line.
                items[i] = unsafe { load(address + u64::from(step(i)) * size) };
            }
        }
        items
    }

    /// Lists where the runs start, clears the buckets, and cuts the tile to whole runs. It gives each round's tag,
    /// and the starts that those refer to. It ends with a block barrier.
    #[inline(always)]
    unsafe fn number_runs(&mut self, is_last: bool) -> ([u32; ROUNDS], SharedSlice<u32>) {
        let (RunSortShared { buckets, tile, reduce, .. }, order) = (self.shared, self.p.order);
        let (starts, lane) = (tile.cast::<u32>(), opaque(lane_id()));
        // SAFETY: all threads are here. The barrier in the sums follows all uses of shared memory for the tile before.
        // There are fewer runs than places, and one thread has the first key of each.
        unsafe {
            let warp_start = self.first() - lane;
            let before = u64::from(self.start + warp_start.min(self.len).saturating_sub(1));
            let mut earlier =
                order.ordinal::<K>(load(self.p.src[0] + before * size_of::<K>() as u64));
            let (keys, mut tags) = (self.load::<K>(self.p.src[0]), [0; ROUNDS]);
            // Lane `i` keeps round `i`'s keys that start a run, apart from the tile's first.
            let (mut heads, mut counted, low) = (0, 0, ones(opaque(self.low_bits)));
            for i in 0..ROUNDS {
                let own = order.ordinal(keys[i]);
                // The last lane gives the first its key of the round before.
                let given = if lane == WARP - 1 { earlier } else { own };
                let lanes = ballot(shuffle(given, lane.wrapping_sub(1) % WARP) ^ own > low);
                let number = counted + (lanes << (WARP - 1 - lane)).count_ones();
                tags[i] = opaque(share_of(own, self.low_bits) + 4 * number);
                (earlier, counted) = (own, counted + lanes.count_ones());
                heads = if lane == i as u32 { lanes } else { heads };
            }
            let first = warp_start + WARP * lane;
            heads &= ones::<u32>(self.len.saturating_sub(first).min(WARP));

            let (before, last) = reduce.sums(heads.count_ones());
            let mut number = before;
            while heads != 0 {
                number += 1;
                starts.store(number, first + heads.trailing_zeros());
                heads &= heads - 1;
            }
            // The zeros past the end may seem to be one more run.
            if thread_idx_x() < 3 {
                let (number, start) =
                    if thread_idx_x() == 0 { (0, 0) } else { (last + thread_idx_x(), self.len) };
                starts.store(number, start);
            }
            for i in 0..ROUNDS as u32 / 4 {
                buckets.store(thread_idx_x() * (ROUNDS as u32 / 4) + i, [0; 4]);
            }
            let own_starts = starts.skip(shuffle(before, 0));
            sync_threads();
            self.len = starts.load(last + u32::from(is_last));
            (tags, own_starts)
        }
    }

    /// Puts each key's bucket in its tag in place of its run, and counts it. It ends with a block barrier.
    #[inline(always)]
    unsafe fn count(&self, tags: &mut [u32; ROUNDS], starts: SharedSlice<u32>) {
        let (counts, first) = (by_offset(self.shared.buckets.cast::<u32>()), self.first());
        let exist = opaque(self.len.saturating_sub(first));
        // SAFETY: each run has a start and an end, between which its buckets lie. Those are only updated atomically.
        unsafe {
            for i in 0..ROUNDS {
                let run = by_offset(starts).skip(tags[i] & OFFSET);
                let (start, end) = (run.load(0), run.load(4));
                let in_run = start + bucket_in_run(tags[i] & !OFFSET, end - start);
                // A place past the end has a bucket to itself, and so stays where it is.
                let bucket = select_unpredictable(step(i) < exist, in_run, first + step(i));
                tags[i] = opaque((tags[i] & !OFFSET) + 4 * bucket);
            }
            for i in 0..ROUNDS {
                counts.atomic_add(tags[i] & OFFSET, 1);
            }
            sync_threads();
        }
    }

    /// Turns the counts into the offsets of the starts, unless one is too large. It ends with a block barrier.
    #[inline(always)]
    unsafe fn scan(&self) -> bool {
        let own = self.shared.buckets.skip(opaque(thread_idx_x()) * (ROUNDS as u32 / 4));
        // SAFETY: all threads are here, and each has its vectors to itself. A barrier has followed the last sums.
        unsafe {
            let mut total = 0;
            for i in 0..ROUNDS as u32 / 4 {
                total += own.load(i).iter().sum::<u32>();
            }
            // No sum of counts reaches 2^16, so the threads with too many keys are counted above them.
            let (mut start, all) =
                self.shared.reduce.sums(total | u32::from(total > MOST_IN_BUCKET) << 16);
            for i in 0..ROUNDS as u32 / 4 {
                let starts = own.load(i).map(|count| {
                    start += count;
                    4 * (start - count)
                });
                own.store(i, starts);
            }
            sync_threads();
            !any(all >> 16 != 0)
        }
    }

    /// Writes the entries in the order of their buckets. It ends with a block barrier.
    #[inline(always)]
    unsafe fn place(&self, tags: [u32; ROUNDS]) {
        let (tile, starts) =
            (self.shared.tile.cast::<K>(), by_offset(self.shared.buckets.cast::<u32>()));
        let shift = 8 * size_of::<K>() as u32 - self.low_bits;
        // SAFETY: the counting has left a place for each entry, and the starts are only updated atomically.
        unsafe {
            // A narrow key's share is all of its low bits. Keeping a wide one would take too many registers.
            let lows = match size_of::<K>() {
                4 => tags.map(|tag| K::truncate((tag & !OFFSET).into())),
                _ => self
                    .load::<K>(self.p.src[0])
                    .map(|key| self.p.order.ordinal(key).shifted_up(shift)),
            };
            let first = self.first();
            for batch in 0..ROUNDS / 4 {
                // The high half counts the entries that the bucket has so far.
                let taken: [u32; 4] =
                    from_fn(|i| starts.atomic_add(tags[4 * batch + i] & OFFSET, 1 << 16 | 4));
                for in_batch in 0..4 {
                    let (i, taken) = (4 * batch + in_batch, taken[in_batch]);
                    let rest = 4 * (first + step(i)) + if taken <= OFFSET { FIRST } else { 0 };
                    by_offset(tile.skip(NEAR))
                        .store(taken & OFFSET, lows[i] | K::truncate(rest.into()));
                }
            }
            if thread_idx_x() < NEAR {
                tile.store(thread_idx_x(), K::zeroed());
            }
            sync_threads();
        }
    }

    /// Gives each result the low word of its entry, which tells where it comes from.
    #[inline(always)]
    unsafe fn rank(&self) {
        let (entries, origins) = (self.shared.tile.cast::<K>(), self.shared.buckets.cast::<u32>());
        let is_later = |entry: K| entry.word_from(0) & FIRST == 0;
        let mut place = thread_idx_x();
        // SAFETY: the first entry and the one after the last are each the first of a bucket, and there are more on both
        // sides. No two entries are equal, so the ranks are a permutation.
        unsafe {
            while place < self.len {
                let around = entries.skip(place);
                let near: [K; 2 * NEAR as usize + 2] = from_fn(|i| around.load(i as u32));
                let (own, mut rank) = (near[NEAR as usize], place);
                let (mut goes_back, mut goes_on) =
                    (is_later(own), is_later(near[NEAR as usize + 1]));
                for gap in 1..NEAR as usize + 1 {
                    let (before, after) = (near[NEAR as usize - gap], near[NEAR as usize + gap]);
                    rank = rank + u32::from(goes_on & (after < own))
                        - u32::from(goes_back & (before > own));
                    goes_back &= is_later(before);
                    goes_on &= is_later(near[NEAR as usize + gap + 1]);
                }
                if goes_back | goes_on {
                    let (mut back, mut on) = (opaque(place), place + 2 * NEAR + 1);
                    while goes_back {
                        back -= 1;
                        let before = entries.load(back);
                        (rank, goes_back) = (rank - u32::from(before > own), is_later(before));
                    }
                    while goes_on {
                        rank += u32::from(entries.load(on) < own);
                        on += 1;
                        goes_on = is_later(entries.load(on));
                    }
                }
                origins.store(rank, own.word_from(0));
                place = opaque(place + block_dim_x());
            }
        }
    }

    /// The place of this thread's first result, which may be below zero. Stores that share a sector are slow, so
    /// those of a warp start at a multiple of its size.
    #[inline(always)]
    fn first_result(&self) -> u32 {
        self.first().wrapping_sub(self.start % WARP)
    }

    /// This thread's results, from a list with an item for each key.
    #[inline(always)]
    unsafe fn permuted<T: Pod>(&self, list: u64) -> [T; ROUNDS] {
        let (tile, origins) = (self.shared.tile.cast::<T>(), self.shared.buckets.cast::<u32>());
        // SAFETY: all threads are here, and barriers separate the writes of their own places from all reads. Past
        // the end, an origin is still the end of a bucket, and so at most one past the places. The entries reach that far.
        unsafe {
            let (items, first) = (self.load::<T>(list), self.first());
            sync_threads();
            for i in 0..ROUNDS {
                tile.store(first + step(i), items[i]);
            }
            sync_threads();
            let first = self.first_result();
            let place = |i: usize| {
                if i == 0 { (first as i32).max(0) as u32 } else { first.wrapping_add(step(i)) }
            };
            from_fn(|i| by_offset(tile).load(origins.load(place(i)) & OFFSET))
        }
    }

    #[inline(always)]
    unsafe fn write<T: Pod>(&self, list: u64, results: [T; ROUNDS]) {
        let (first, size) = (self.first_result(), size_of::<T>() as u64);
        let address = list + u64::from(self.start.wrapping_add(first)) * size;
        let exist = opaque(self.len.wrapping_sub(first)) as i32;
        for i in 0..ROUNDS {
            if ((step(i) as i32) < exist) & (i > 0 || first as i32 >= 0) {
                // SAFETY: the place is in the tile, and no other thread has it.
                unsafe { store(address + u64::from(step(i)) * size, results[i]) }
            }
        }
    }
}

/// Where a key's low bits lie in their range, as a fraction of 2^32 with 16 significant bits.
#[inline(always)]
pub(crate) fn share_of<K: Bits>(ordinal: K, low_bits: u32) -> u32 {
    ordinal.word_from(if size_of::<K>() == 4 { 0 } else { low_bits - 16 }) << 16
}

#[inline(always)]
pub(crate) fn bucket_in_run(share: u32, run_len: u32) -> u32 {
    ((u64::from(share) * u64::from(run_len)) >> 32) as u32
}

/// The same items, by four times their indices.
#[inline(always)]
fn by_offset<T: Pod>(items: SharedSlice<T>) -> SharedSlice<T> {
    items.with_stride(size_of::<T>() as u32 / 4)
}

#[inline(always)]
pub(super) fn ones<K: Bits>(bits: u32) -> K {
    K::truncate(!(u64::MAX << bits))
}

#[inline(always)]
const fn step(round: usize) -> u32 {
    WARP * round as u32
}
