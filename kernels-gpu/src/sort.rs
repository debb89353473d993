//! One pass of a stable radix sort, which orders the positions of an index by their entries.
//!
//! `sort_count` counts each tile's digits. An exclusive scan of the counts then gives every digit of
//! every tile its first place, and `sort_place` puts the positions there. A block takes one tile,
//! and has a thread for each digit.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::block::{BlockRadixRank, BlockScan};
use cumat_device::intrinsics::{block_idx_x, grid_dim_x, load, store, sync_threads, thread_idx_x};
use cumat_device::shared::{SharedLayout, SharedSlice};
use cumat_device::{Params, kernels};

use crate::index::Index;

/// Bits that one pass sorts by.
pub const DIGIT_BITS: u32 = 8;
/// Values of a digit, and threads in a block.
pub const DIGITS: u32 = 1 << DIGIT_BITS;
/// Positions in a tile.
pub const SORT_TILE: u32 = DIGITS * THREAD_KEYS as u32;
/// Shared memory for a block of `sort_count`.
pub const COUNT_SHARED_BYTES: u32 = {
    let mut layout = SharedLayout::new();
    Rank::new(&mut layout);
    layout.bytes()
};
/// Shared memory for a block of `sort_place`.
pub const PLACE_SHARED_BYTES: u32 = PlaceShared::new().bytes;

/// Keys that a thread takes.
const THREAD_KEYS: usize = 16;

type Rank = BlockRadixRank<DIGIT_BITS, THREAD_KEYS>;

struct PlaceShared {
    rank: Rank,
    scan: BlockScan<u32>,
    /// For each digit, how far its keys move from the sorted tile to the whole.
    moves: SharedSlice<u32>,
    /// The sorted tile, as keys with their positions.
    pairs: SharedSlice<[u32; 2]>,
    bytes: u32,
}

impl PlaceShared {
    #[inline(always)]
    const fn new() -> Self {
        let mut layout = SharedLayout::new();
        Self {
            rank: Rank::new(&mut layout),
            scan: BlockScan::new(&mut layout),
            moves: layout.slice(DIGITS),
            pairs: layout.slice(SORT_TILE),
            bytes: layout.bytes(),
        }
    }
}

/// The entries of an index, in the order of some list of positions.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Keys {
    /// The entries. Those out of range count as the limit itself.
    pub entries: Index,
    /// The list, or the identity if the entries are in its order already.
    pub order: Index,
}

impl Keys {
    /// The keys at these places in the list, which exist.
    #[inline(always)]
    pub(crate) unsafe fn at<const N: usize>(&self, places: [u64; N]) -> [u64; N] {
        // SAFETY: the places exist, and the order holds only positions of entries.
        let entries = unsafe { self.entries.lookup(self.order.lookup(places)) };
        entries.map(|entry| entry.min(self.entries.limit))
    }
}

/// Parameters of both sort kernels.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SortParams {
    /// The positions, as the pass before left them.
    pub order: Index,
    /// Their keys.
    pub keys: Keys,
    /// Receives the positions, as `u32`s.
    pub sorted: u64,
    /// Receives their keys as `u32`s, or is zero if those do not fit.
    pub sorted_keys: u64,
    /// A `u32` for each tile, for each digit.
    pub counts: u64,
    /// How many positions there are.
    pub len: u32,
    /// The lowest bit of the digit.
    pub shift: u32,
}

kernels! { SortParams, registers = 128:
    sort_count = count,
    sort_place = place,
}

impl SortParams {
    #[inline(always)]
    fn tile_len(&self) -> u32 {
        (self.len - block_idx_x() * SORT_TILE).min(SORT_TILE)
    }

    /// This thread's count in global memory.
    #[inline(always)]
    fn count(&self) -> u64 {
        self.counts + 4 * u64::from(thread_idx_x() * grid_dim_x() + block_idx_x())
    }

    /// Where in the list this thread's keys are, clamped to its end.
    #[inline(always)]
    fn places(&self) -> [u64; THREAD_KEYS] {
        from_fn(|i| (block_idx_x() * SORT_TILE + Rank::position(i).min(self.tile_len() - 1)).into())
    }

    /// The digit of a key that [`SortParams::count_digits`] returned.
    #[inline(always)]
    fn digit(&self, key: u32) -> u32 {
        (if self.sorted_keys == 0 { key } else { key >> self.shift }) % DIGITS
    }

    /// Counts the tile's digits. Returns this thread's keys (from the digit up, if they do not fit),
    /// and their ranks in the warp. The whole block must make this call.
    #[inline(always)]
    unsafe fn count_digits(&self, rank: Rank) -> ([u32; THREAD_KEYS], [u32; THREAD_KEYS]) {
        // SAFETY: the places are clamped to the list, and all threads have the same tile.
        unsafe {
            let dropped = if self.sorted_keys == 0 { self.shift } else { 0 };
            let keys = self.keys.at(self.places()).map(|key| (key >> dropped) as u32);
            (keys, rank.count(|i| self.digit(keys[i]), self.tile_len()))
        }
    }
}

#[inline(always)]
unsafe fn count(p: Params<SortParams>) {
    let rank = Rank::new(&mut SharedLayout::new());
    // SAFETY: every thread makes both calls, and has a count of its own.
    unsafe {
        p.count_digits(rank);
        store(p.count(), rank.digit_count());
    }
}

#[inline(always)]
unsafe fn place(p: Params<SortParams>) {
    let PlaceShared { rank, scan, moves, pairs, .. } = PlaceShared::new();
    // SAFETY: the scanned counts give each position a place of its own, in the tile and in the
    // whole. Every thread reaches the barriers, which separate each slice's writes from its reads.
    unsafe {
        let (first, positions) = (load::<u32>(p.count()), p.order.lookup(p.places()));
        let (keys, ranks) = p.count_digits(rank);
        moves.store(thread_idx_x(), first.wrapping_sub(rank.scan_counts(scan)));
        sync_threads();

        // Sorting the tile here first lets neighbouring threads write neighbouring places.
        for i in 0..THREAD_KEYS {
            if Rank::position(i) < p.tile_len() {
                let in_tile = rank.rank(p.digit(keys[i]), ranks[i]);
                pairs.store(in_tile, [keys[i], positions[i] as u32]);
            }
        }
        sync_threads();
        for i in 0..THREAD_KEYS as u32 {
            let in_tile = i * DIGITS + thread_idx_x();
            if in_tile < p.tile_len() {
                let [key, position] = pairs.load(in_tile);
                let place = in_tile.wrapping_add(moves.load(p.digit(key)));
                store(p.sorted + 4 * u64::from(place), position);
                if p.sorted_keys != 0 {
                    store(p.sorted_keys + 4 * u64::from(place), key);
                }
            }
        }
    }
}
