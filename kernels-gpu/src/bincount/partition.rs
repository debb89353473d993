//! Counts many keys into many windows, with no atomic addition in global memory for each key.
//!
//! `bincount_partition_W` has a block for each tile. It sorts that by window, and writes each key's bin within its window as a `u16`. So a tile
//! becomes a *piece* for each window. A block of `bincount_pieces` counts some of one window's pieces in shared memory.
//! Windows get blocks in proportion to their keys.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::block::{BlockHistogram, BlockReduce};
use cumat_device::raw::intrinsics::{
    atomic_add, block_dim_x, block_idx_x, load, opaque, store, sync_threads, thread_idx_x,
};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::{Params, VECTOR_BYTES, Vector, WARP};

use super::{BincountParams, KEYS_PER_THREAD, NO_BIN, add_to_bin, load_bins, screen_keys};
use crate::element::{kernel_tables, kernels};
use crate::key::Bits;

/// The `u16`s in a vector. Each thread writes one vector of a tile.
const VECTOR_KEYS: u32 = KEYS_PER_THREAD as u32;

/// Vectors that a thread loads at once.
const BATCH: usize = 3;

/// Parameters of both kernels. A block's threads are a power of two, and at least as many as the windows.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PartitionParams {
    /// Its windows have a power of two of bins, up to 2^16. There are under 2^32 keys.
    pub count: BincountParams,
    /// A vector for each thread and tile.
    pub pieces: u64,
    /// For each tile and window, two `u16`s: where the piece starts in the tile, and where it ends.
    pub bounds: u64,
    /// For each window, a `u32` that starts as zero and receives the number of its keys.
    pub totals: u64,
    /// A window gets a block for every so many keys. The grid has that many blocks, whatever the keys are.
    pub block_keys: u64,
}

kernel_tables! { PartitionParams, W in [4 8]:
    bincount_partition = partition::<W>, registers = 40;
}

kernels! { PartitionParams, registers = 40:
    bincount_pieces = count_pieces,
}

/// Shared memory for a block of `bincount_partition`.
pub struct PartitionShared {
    /// A vector for each thread, and one more. Each window has an equal share of those counters, so that few lanes
    /// meet at one.
    counters: SharedSlice<Vector>,
    tile: SharedSlice<Vector>,
    reduce: BlockReduce<u32>,
    /// The size of it all.
    pub bytes: u32,
}

impl PartitionShared {
    /// For a block of `threads`.
    #[inline(always)]
    pub const fn new(threads: u32) -> Self {
        let mut layout = SharedLayout::new();
        Self {
            counters: layout.slice(threads + 1),
            tile: layout.slice(threads),
            reduce: BlockReduce::new(&mut layout),
            bytes: layout.bytes(),
        }
    }
}

#[inline(always)]
unsafe fn partition<W: Bits>(p: Params<PartitionParams>) {
    let PartitionShared { counters, tile, reduce, .. } = PartitionShared::new(block_dim_x());
    let (words, windows) = (counters.cast::<u32>(), p.count.windows);
    let (window_log2, copies) = (
        p.count.window_bins.trailing_zeros(),
        (4 * block_dim_x()) >> (u32::BITS - (windows - 1).leading_zeros()),
    );
    let counter =
        |bin: u32| (bin >> window_log2).min(windows - 1) * copies + (thread_idx_x() & (copies - 1));
    // SAFETY: there are as many tiles as blocks. The counting gives each key in range a place of its own in the tile.
    // Barriers separate each step from the next.
    unsafe {
        let (number, mut has_bad_key) = (block_idx_x(), false);
        let bins = load_bins::<W>(&p.count, number.into(), &mut has_bad_key);
        // Or the keys would stay in registers until it is used.
        let has_bad_key = opaque(has_bad_key.into()) != 0;
        tile.store(thread_idx_x(), [0; 4]);
        counters.store(thread_idx_x(), [0; 4]);
        sync_threads();
        // Each rank shares a register with its counter.
        let mut places = bins.map(counter);
        for i in 0..KEYS_PER_THREAD {
            places[i] =
                opaque(places[i] << 16 | words.atomic_add(places[i], (bins[i] != NO_BIN).into()));
        }
        sync_threads();
        let counts = counters.load(thread_idx_x());
        let (mut start, all) = reduce.sums(counts.iter().sum());
        let starts = counts.map(|count| {
            start += count;
            start - count
        });
        counters.store(thread_idx_x(), starts);
        if thread_idx_x() == 0 {
            counters.store(block_dim_x(), [all; 4]);
        }
        sync_threads();
        let places = places.map(|it| words.load(it >> 16) + (it & 0xffff));
        for i in 0..KEYS_PER_THREAD {
            if bins[i] != NO_BIN {
                tile.cast().store(places[i], (bins[i] & (p.count.window_bins - 1)) as u16);
            }
        }
        if thread_idx_x() < windows {
            let [start, end] = [0, 1].map(|next| words.load((thread_idx_x() + next) * copies));
            store(p.bounds + 4 * u64::from(number * windows + thread_idx_x()), end << 16 | start);
            atomic_add(p.totals + 4 * u64::from(thread_idx_x()), end - start);
        }
        sync_threads();
        let vector = u64::from(number * block_dim_x() + thread_idx_x());
        store(p.pieces + vector * VECTOR_BYTES, tile.load(thread_idx_x()));
        if has_bad_key {
            screen_keys::<W>(&p.count, opaque(block_idx_x()).into(), p.count.tiles);
        }
    }
}

/// Shared memory for a block of `bincount_pieces`.
pub struct PiecesShared {
    /// It has one more bin, for the keys of other pieces that a vector has.
    histogram: BlockHistogram,
    /// The block's window, its number among the window's blocks, how many those are, and the window's keys.
    task: SharedSlice<[u32; 4]>,
    reduce: BlockReduce<u32>,
    /// The size of it all.
    pub bytes: u32,
}

impl PiecesShared {
    /// For windows of this many bins.
    #[inline(always)]
    pub const fn new(window_bins: u32) -> Self {
        let mut layout = SharedLayout::new();
        Self {
            histogram: BlockHistogram::new(&mut layout, window_bins + 1, 1),
            task: layout.slice(1),
            reduce: BlockReduce::new(&mut layout),
            bytes: layout.bytes(),
        }
    }
}

#[inline(always)]
unsafe fn count_pieces(p: Params<PartitionParams>) {
    let (BincountParams { windows, window_bins, .. }, tiles) = (p.count, p.count.tiles as u32);
    let PiecesShared { histogram, task, reduce, .. } = PiecesShared::new(window_bins);
    // SAFETY: the first kernel has written each tile, with bins that are in their windows. One thread's window has
    // this block, unless all threads return. Barriers separate the counters' clearing, updates and reads.
    unsafe {
        let keys: u32 = if thread_idx_x() < windows {
            load(p.totals + 4 * u64::from(thread_idx_x()))
        } else {
            0
        };
        let blocks = keys.div_ceil((p.block_keys as u32).max(1));
        let (before, all) = reduce.sums(blocks);
        if block_idx_x() >= all {
            return;
        }
        if block_idx_x().wrapping_sub(before) < blocks {
            task.store(0, [thread_idx_x(), block_idx_x() - before, blocks, keys]);
        }
        histogram.clear();
        sync_threads();

        // A team of lanes takes a piece, and the mean one in about two batches.
        let [window, block, blocks, keys] = task.load(0);
        let lanes_log2 =
            ((keys / tiles.max(1) / (BATCH as u32 * VECTOR_KEYS)) | 1).ilog2().min(WARP.ilog2());
        let (member, step) =
            (thread_idx_x() & !(u32::MAX << lanes_log2), VECTOR_KEYS << lanes_log2);
        let mut tile = (thread_idx_x() >> lanes_log2) * blocks + block;
        while tile < tiles {
            let bounds: u32 = load(p.bounds + 4 * u64::from(tile * windows + window));
            let (start, end) = (bounds & 0xffff, bounds >> 16);
            let address = p.pieces + u64::from(tile * block_dim_x()) * VECTOR_BYTES;
            let mut first = (start / VECTOR_KEYS + member) * VECTOR_KEYS;
            while (first < end) & (start < end) {
                let place = |i: usize| first + i as u32 * step;
                let vectors: [[u16; KEYS_PER_THREAD]; BATCH] = from_fn(|i| {
                    load(address + 2 * u64::from(place(i).min(end - 1) & !(VECTOR_KEYS - 1)))
                });
                for i in 0..BATCH {
                    if place(i) >= end {
                        continue;
                    }
                    for j in 0..KEYS_PER_THREAD {
                        let is_own = (place(i) + j as u32).wrapping_sub(start) < end - start;
                        histogram
                            .counters(0)
                            .atomic_add(if is_own { vectors[i][j].into() } else { window_bins }, 1);
                    }
                }
                first = opaque(place(BATCH));
            }
            tile += (block_dim_x() >> lanes_log2) * blocks;
        }
        sync_threads();
        histogram.for_each_total(|bin, count| {
            if bin < window_bins {
                add_to_bin(&p.count, window * window_bins + bin, count);
            }
        });
    }
}
