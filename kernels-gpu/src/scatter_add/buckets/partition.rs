//! Orders each tile of a list by bucket, and decides from a sample which buckets to split.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::block::{BlockHistogram, BlockReduce};
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{
    block_dim_x, block_idx_x, load, opaque, store, sync_threads, thread_idx_x,
};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{self, lane_id};

use super::{Partitioned, Split};
use crate::check::Checks;
use crate::duplicates::{TileKeys, hash};
use crate::element::kernels;
use crate::index::Index;
use crate::lines::Lines;
use crate::{VECTOR_BYTES, Vector};

/// Entries that a thread takes.
pub const ENTRIES_PER_THREAD: usize = 16;

/// Adjacent keys that are sampled together. They share a sector, and it is the sectors that take the time.
pub const SAMPLE_RUN: u32 = 4;

/// Parameters of the kernel. The first block takes the sample, and each other a tile. Their size is a power of two.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PartitionParams {
    /// The destination row at each position. There are under 2^31 rows.
    pub keys: Index,
    /// The source, if its items are listed too.
    pub src: Lines,
    /// The size of those: 2, 4 or 8. Otherwise zero.
    pub item_bytes: u64,
    /// Receives the result.
    pub list: Partitioned,
    /// The rows in a bucket.
    pub bucket_rows: Divisor,
    /// How many keys there are.
    pub len: u32,
    /// How many of them are sampled: at most a tile's.
    pub samples: u32,
    /// Each [`SAMPLE_RUN`] of those is taken from a stretch of this many.
    pub sample_stride: u32,
    /// A bucket has a part for each time that it has this many samples.
    pub part_samples: u32,
    /// Lists that are checked first.
    pub checks: Checks,
}

/// A block's shared memory.
pub struct PartitionShared {
    /// For each bucket, and then for the keys out of range: a count, and later a start.
    counts: BlockHistogram,
    items: SharedSlice<Vector>,
    entries: SharedSlice<Vector>,
    sums: BlockReduce<u32>,
    /// The size of it all.
    pub bytes: u32,
}

impl PartitionShared {
    /// For a tile whose entries bring items of this size.
    #[inline(always)]
    pub const fn new(buckets: u32, tile_len: u32, item_bytes: u32) -> Self {
        let mut layout = SharedLayout::new();
        Self {
            counts: BlockHistogram::new(&mut layout, buckets + 1, 1),
            items: layout.slice(tile_len / VECTOR_BYTES as u32 * item_bytes),
            entries: layout.slice(tile_len / VECTOR_BYTES as u32 * 4),
            sums: BlockReduce::new(&mut layout),
            bytes: layout.bytes(),
        }
    }
}

kernels! { PartitionParams, registers = 64:
    bucket_partition = partition,
}

#[inline(always)]
unsafe fn partition(p: Params<PartitionParams>) {
    const N: usize = ENTRIES_PER_THREAD;
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    let (list, item_bytes) = (&p.list, p.item_bytes as u32);
    let shared = PartitionShared::new(list.buckets, list.tile_len, item_bytes);
    let (counts, is_sample) = (shared.counts.counters(0), block_idx_x() == 0);
    let tile = if is_sample { list.tiles } else { block_idx_x() - 1 };
    let first = tile * list.tile_len;
    let len = if is_sample { p.samples } else { (p.len - first).min(list.tile_len) };
    // SAFETY: the launch contract. Positions are clamped to the list, and buckets to the counters. Barriers separate
    // clearing those, counting, summing and reading them. Each entry gets a place of its own in the tile.
    unsafe {
        let own = TileKeys::own_lines::<N>();
        let positions = match is_sample {
            true => own.map(|number| p.sampled_position(number.min(len - 1))),
            false => own.map(|number| first + number),
        };
        let keys = p.keys.entries(0, p.len, positions).map(|key| key.min(p.keys.limit) as u32);
        shared.counts.clear();
        sync_threads();
        let (mut entries, mut places, own) = ([0; N], [0; N], own_numbers());
        for i in 0..N {
            let (bucket, row) = p.bucket_rows.div_rem_u32(keys[i]);
            let is_wanted = (own[i] < len) & (keys[i] < p.keys.limit as u32);
            let bucket = if is_wanted { bucket } else { list.buckets };
            // Otherwise the compiler keeps the halves in separate registers.
            entries[i] = opaque(row << 16 | own[i]);
            places[i] = opaque(bucket << 16 | count(counts, bucket));
        }
        sync_threads();
        p.sum_counts(&shared, is_sample);
        for_own(list.buckets + 1, |it| store(list.start_at(tile, it), counts.load(it) as u16));
        if is_sample {
            return;
        }
        for i in 0..N {
            places[i] = counts.load(places[i] >> 16) + (places[i] & 0xffff);
            shared.entries.cast().store(places[i], entries[i]);
        }
        let src = p.src.skip(first.into(), 0);
        match item_bytes {
            0 => {}
            2 => place_items::<u16>(src, len, shared.items.cast(), places),
            4 => place_items::<u32>(src, len, shared.items.cast(), places),
            _ => place_items::<u64>(src, len, shared.items.cast(), places),
        }
        sync_threads();
        let write = |from: SharedSlice<Vector>, to: u64, bytes: u32| {
            let to = to + u64::from(first) * u64::from(bytes);
            for_own((len * bytes).div_ceil(VECTOR_BYTES as u32), |vector| {
                store(to + u64::from(vector) * VECTOR_BYTES, from.load(vector));
            });
        };
        write(shared.entries, list.entries, 4);
        write(shared.items, list.items, item_bytes);
    }
}

/// Moves this thread's items of a tile of `len` to their places.
#[inline(always)]
unsafe fn place_items<W: Pod>(
    src: Lines,
    len: u32,
    items: SharedSlice<W>,
    places: [u32; ENTRIES_PER_THREAD],
) {
    // SAFETY: rows are clamped to the tile, and the caller vouches for the places.
    unsafe {
        let loaded = own_numbers().map(|number| load(src.at_place((number.min(len - 1), 0))));
        for i in 0..ENTRIES_PER_THREAD {
            items.store(places[i], loaded[i]);
        }
    }
}

/// The places in the tile of this thread's entries. They are found again at each use, to save registers.
#[inline(always)]
fn own_numbers() -> [u32; ENTRIES_PER_THREAD] {
    let thread = opaque(thread_idx_x());
    from_fn(|i| thread + i as u32 * block_dim_x())
}

#[inline(always)]
fn for_own(len: u32, visit: impl Fn(u32)) {
    let mut number = thread_idx_x();
    while number < len {
        visit(number);
        number = opaque(number + block_dim_x());
    }
}

/// Counts each lane's entry, and returns how many its bucket had before. Updates of one counter take turns, so the
/// first lane counts for all that share its bucket.
#[inline(always)]
unsafe fn count(counts: SharedSlice<u32>, bucket: u32) -> u32 {
    // SAFETY: the whole warp is here, and the caller vouches for the counters.
    unsafe {
        let is_peer = bucket == warp::shuffle(bucket, 0);
        let (peers, mut before) = (warp::ballot(is_peer), 0);
        if !is_peer | (lane_id() == 0) {
            before = counts.atomic_add(bucket, if is_peer { peers.count_ones() } else { 1 });
        }
        let before_peers = warp::shuffle(before, 0);
        if is_peer { before_peers + warp::rank(peers) } else { before }
    }
}

impl PartitionParams {
    /// Anywhere in its stretch, so that no period of the keys can mislead the sample.
    #[inline(always)]
    fn sampled_position(&self, number: u32) -> u32 {
        let (run, starts) = (number / SAMPLE_RUN, self.sample_stride / SAMPLE_RUN);
        let start = (u64::from(hash(run.into())) * u64::from(starts)) >> 32;
        run * self.sample_stride + start as u32 * SAMPLE_RUN + number % SAMPLE_RUN
    }

    /// Replaces each count by the sum of those before. A sample's counts first become numbers of parts, which are
    /// listed. It ends with a barrier.
    #[inline(always)]
    unsafe fn sum_counts(&self, shared: &PartitionShared, is_sample: bool) {
        /// Split buckets are counted above the parts, in the same sum.
        const SPLIT: u32 = 1 << 16;
        let (list, counts) = (&self.list, shared.counts.counters(0));
        let share = list.buckets / block_dim_x() + 1;
        let (first, mut sum) = (thread_idx_x() * share, 0);
        let end = (first + share).min(list.buckets + 1);
        // SAFETY: the whole block is here, and each thread has counters of its own. The samples make at most the most
        // parts, each of which one thread lists.
        unsafe {
            let mut bucket = first;
            while bucket < end {
                let mut count = if bucket < list.buckets { counts.load(bucket) } else { 0 };
                if is_sample {
                    let is_split = count >= 2 * self.part_samples;
                    count = if is_split { SPLIT + count / self.part_samples.max(1) } else { 0 };
                }
                counts.store(bucket, count);
                (sum, bucket) = (sum + count, opaque(bucket + 1));
            }
            let (mut before, all) = shared.sums.sums(sum);
            bucket = first;
            while bucket < end {
                let count = counts.load(bucket);
                counts.store(bucket, before);
                if count >= SPLIT {
                    let split = Split { bucket, first_part: before as u16, parts: count as u16 };
                    list.set_split(list.most_parts + before / SPLIT, split);
                    let mut part = before % SPLIT;
                    while part < (before + count) % SPLIT {
                        list.set_split(part, split);
                        part = opaque(part + 1);
                    }
                }
                (before, bucket) = (before + count, opaque(bucket + 1));
            }
            if is_sample {
                for_own(2 * list.most_parts, |number| {
                    let unused_parts = all % SPLIT..list.most_parts;
                    if unused_parts.contains(&number) | (number >= list.most_parts + all / SPLIT) {
                        list.set_split(number, Split::zeroed());
                    }
                    if number < list.most_parts {
                        store(list.summed + 4 * u64::from(number), 0u32);
                    }
                });
            }
            sync_threads();
        }
    }
}
