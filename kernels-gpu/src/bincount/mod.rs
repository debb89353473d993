//! Adds the number of keys of each value to its bin. A key out of range is in no bin.
//!
//! Atomic additions to one address in global memory take turns, so all kernels add up in shared
//! memory first. Slots are keys, of `W` bytes.
//!
//! | Kernel | Shared memory has | A block takes |
//! |---|---|---|
//! | `bincount_few_W` | a counter for each bin of a window | many tiles, of under 2^32 keys in all |
//! | `bincount_many_W` | a hash table of a tile's keys | one tile. Its threads are a power of two |
//! | Those of [`partition`] | a tile that is sorted by window, and then a window's counters | one tile, and then parts of many |
//!
//! A *window* is a range of the bins. Neighbouring blocks of `bincount_few` take the same tiles for different windows,
//! so that all but one of them find the keys in the L2 cache.

pub mod partition;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::block::BlockHistogram;
use cumat_device::raw::intrinsics::{
    atomic_add, atomic_add_u64, block_dim_x, block_idx_x, grid_dim_x, load, opaque, sync_threads,
    thread_idx_x,
};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};

use crate::Vector;
use crate::check::Screen;
use crate::duplicates::hash;
use crate::element::kernel_tables;
use crate::key::Bits;
use crate::lines::Lines;
use crate::tiling::Tiling;

/// Keys that a thread loads at once.
pub const KEYS_PER_THREAD: usize = 8;

/// Stands for a key that is out of range, and marks a free entry of the hash table.
const NO_BIN: u32 = u32::MAX;

/// Parameters of every bincount kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct BincountParams {
    /// The keys, read as unsigned.
    pub keys: Lines,
    /// Their lines and items.
    pub tiling: Tiling,
    /// How many tiles that makes.
    pub tiles: u64,
    /// One line of counts in device memory.
    pub counts: Lines,
    /// Keys from here up are out of range. Each below it has a count.
    pub bins: u32,
    /// Bytes in a count: 4 or 8.
    pub width: u32,
    /// How many windows cover the bins. It divides the number of blocks of `bincount_few`.
    pub windows: u32,
    /// And the bins in each.
    pub window_bins: u32,
    /// What becomes of a key out of range.
    pub screen: Screen,
    /// What a line, and an item, add to the position that is reported.
    pub position_steps: [u64; 2],
}

kernel_tables! { BincountParams, W in [4 8]:
    bincount_few = count_few::<W>, registers = if size_of::<W>() == 8 { 40 } else { 32 };
    bincount_many = count_many::<W>, registers = 32;
}

/// Shared memory for a block of `bincount_few`.
pub const fn few_shared_bytes(window_bins: u32) -> u32 {
    let mut layout = SharedLayout::new();
    BlockHistogram::new(&mut layout, window_bins, 1);
    layout.bytes()
}

/// Shared memory for a block of `bincount_many`.
pub const fn many_shared_bytes(threads: u32) -> u32 {
    HashTable::new(threads).bytes
}

#[inline(always)]
unsafe fn count_few<W: Bits>(p: Params<BincountParams>) {
    let windows = p.windows.max(1);
    let first = block_idx_x() % windows * p.window_bins;
    let len = p.window_bins.min(p.bins - first);
    let histogram = BlockHistogram::new(&mut SharedLayout::new(), len, 1);
    // SAFETY: tile numbers and keys are checked, and barriers separate the atomic additions to the
    // counters from their stores and loads.
    unsafe {
        histogram.clear();
        sync_threads();
        let (mut tile, mut has_bad_key) = (u64::from(block_idx_x() / windows), false);
        while tile < p.tiles {
            let bins = load_bins::<W>(&p, tile, &mut has_bad_key);
            for i in 0..KEYS_PER_THREAD {
                let bin = bins[i].wrapping_sub(first);
                if bin < len {
                    // From sm_80 on, a warp adds all its ones to a counter in one step.
                    histogram.counters(0).atomic_add(bin, 1);
                }
            }
            tile += u64::from(grid_dim_x() / windows);
        }
        sync_threads();
        histogram.for_each_total(|bin, count| add_to_bin(&p, first + bin, count));
        if has_bad_key {
            let (block, blocks) = (opaque(block_idx_x()) / windows, grid_dim_x() / windows);
            screen_keys::<W>(&p, block.into(), blocks.into());
        }
    }
}

#[inline(always)]
unsafe fn count_many<W: Bits>(p: Params<BincountParams>) {
    let table = HashTable::new(block_dim_x());
    // SAFETY: there are as many tiles as blocks, keys are checked, and barriers separate the table's
    // clearing, its insertions and its reads.
    unsafe {
        let mut has_bad_key = false;
        let bins = load_bins::<W>(&p, block_idx_x().into(), &mut has_bad_key);
        // Or the keys would stay in registers until it is used.
        let has_bad_key = opaque(has_bad_key.into()) != 0;
        table.clear();
        sync_threads();
        let mut claimed = [None; KEYS_PER_THREAD];
        for i in 0..KEYS_PER_THREAD {
            if bins[i] != NO_BIN {
                claimed[i] = table.insert(bins[i]);
            }
        }
        sync_threads();
        for i in 0..KEYS_PER_THREAD {
            if let Some(entry) = claimed[i] {
                add_to_bin(&p, bins[i], 1 + table.repeats.load(entry));
            }
        }
        if has_bad_key {
            screen_keys::<W>(&p, opaque(block_idx_x()).into(), p.tiles);
        }
    }
}

/// The distinct bins of a tile. It is at most half full. A [`TileKeys`](crate::duplicates::TileKeys), whose slots
/// only point to keys, makes the kernel take a fifth longer.
struct HashTable {
    bins: SharedSlice<u32>,
    /// For each entry, the keys that found their bin there already.
    repeats: SharedSlice<u32>,
    /// A power of two.
    len: u32,
    bytes: u32,
}

impl HashTable {
    const ENTRIES_PER_THREAD: u32 = 2 * KEYS_PER_THREAD as u32;

    #[inline(always)]
    const fn new(threads: u32) -> Self {
        let (mut layout, len) = (SharedLayout::new(), threads * Self::ENTRIES_PER_THREAD);
        Self { bins: layout.slice(len), repeats: layout.slice(len), len, bytes: layout.bytes() }
    }

    /// Clears this thread's share.
    #[inline(always)]
    unsafe fn clear(&self) {
        for i in 0..Self::ENTRIES_PER_THREAD / 4 {
            let vector = thread_idx_x() + i * block_dim_x();
            // SAFETY: both slices are whole, aligned vectors, and this one is the thread's own.
            unsafe {
                self.bins.cast::<Vector>().store(vector, [NO_BIN; 4]);
                self.repeats.cast::<Vector>().store(vector, [0; 4]);
            }
        }
    }

    /// Counts a key. The first of each bin gets the entry that it has claimed.
    #[inline(always)]
    unsafe fn insert(&self, bin: u32) -> Option<u32> {
        let hash = hash(bin.into());
        // An odd step visits every entry, so a free one is found.
        let (mut entry, step) = (hash >> 16, hash | 1);
        loop {
            entry = entry.wrapping_add(step) & (self.len - 1);
            // SAFETY: the entry exists, and the whole block only updates the table atomically now.
            unsafe {
                let holder = self.bins.atomic_cas(entry, NO_BIN, bin);
                if holder == NO_BIN {
                    return Some(entry);
                } else if holder == bin {
                    self.repeats.atomic_add(entry, 1);
                    return None;
                }
            }
        }
    }
}

/// The bins of this thread's keys in a tile that exists. It also tells of any that is neither in range nor -1.
#[inline(always)]
unsafe fn load_bins<W: Bits>(
    p: &BincountParams,
    tile: u64,
    has_bad_key: &mut bool,
) -> [u32; KEYS_PER_THREAD] {
    let tile = p.tiling.tile(tile);
    let lines = p.keys.within(&tile);
    let mut keys = [W::truncate(u64::MAX); KEYS_PER_THREAD];
    if tile.slots == block_dim_x() * KEYS_PER_THREAD as u32 {
        // A whole tile in one line needs no division and no check.
        let mut address = lines.at(0, opaque(thread_idx_x()).into());
        for i in 0..KEYS_PER_THREAD {
            // SAFETY: the tile has this many keys for each thread.
            keys[i] = unsafe { load(address) };
            address += u64::from(block_dim_x()) * lines.item_stride;
        }
    } else {
        for i in 0..KEYS_PER_THREAD {
            let place = p.tiling.opaque_place(i);
            if tile.contains(place) {
                // SAFETY: the key is in the tile.
                keys[i] = unsafe { load(lines.at_place(place)) };
            }
        }
    }
    let is_bad = |key: W| (key.into() >= p.bins.into()) & (key != W::truncate(u64::MAX));
    *has_bad_key |= keys.iter().fold(false, |any, &key| any | is_bad(key));
    keys.map(|key| if key.into() < p.bins.into() { key.word_from(0) } else { NO_BIN })
}

/// Looks again at this thread's keys in tiles `step` apart. Doing so apart from the counting takes
/// no registers from that.
#[inline(always)]
unsafe fn screen_keys<W: Bits>(p: &BincountParams, mut number: u64, step: u64) {
    let mut i = 0;
    while (number < p.tiles) & p.screen.note.is_wanted() {
        let (tile, place) = (p.tiling.tile(number), p.tiling.opaque_place(i as usize));
        if tile.contains(place) {
            // SAFETY: the key is in the tile.
            unsafe {
                let key = load::<W>(p.keys.within(&tile).at_place(place)).into();
                if key >= p.bins.into() {
                    p.screen.reject(tile.position(place, p.position_steps), key);
                }
            }
        }
        i = opaque(i + 1) % KEYS_PER_THREAD as u32;
        number += if i == 0 { step } else { 0 };
    }
}

#[inline(always)]
unsafe fn add_to_bin(p: &BincountParams, bin: u32, amount: u32) {
    let count = p.counts.at(0, bin.into());
    // SAFETY: the bin is in range, and its count is only accessed atomically.
    unsafe {
        match p.width {
            4 => _ = atomic_add(count, amount),
            _ => atomic_add_u64(count, amount.into()),
        }
    }
}
