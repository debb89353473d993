//! Scatter-add of integers, by atomic additions.
//!
//! Those take turns at each address. So if a sample of a tile's keys has one twice, its block first sums
//! the lines that have one key, in shared memory.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::intrinsics::{
    atomic_add, atomic_add_u64, block_dim_x, block_idx_x, load, sync_threads,
};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{self, lane_id};

use crate::WARP;
use crate::check::Checks;
use crate::duplicates::{TileKeys, hash};
use crate::element::kernels;
use crate::index::Index;
use crate::lines::Lines;
use crate::tiling::{Tile, Tiling};

/// Items that a thread takes.
pub const ITEMS_PER_THREAD: usize = 8;

/// The most lines in a tile, for each thread.
pub const LINES_PER_THREAD: usize = 2;

/// Parameters of the kernels. Each block takes one tile.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct AtomicAddParams {
    /// The lines that are added.
    pub src: Lines,
    /// The lines that they are added to, in device memory.
    pub dst: Lines,
    /// A line for each position, and a slot for each item.
    pub tiling: Tiling,
    /// The destination line at each position.
    pub keys: Index,
    /// What each item is multiplied by.
    pub scale: u64,
    /// The base-2 logarithm of the slots in a block's [`TileKeys`].
    pub slots_log2: u64,
    /// Lists that are checked first.
    pub checks: Checks,
}

/// A block's shared memory.
pub struct AtomicAddShared {
    keys: TileKeys,
    /// For each item of the last line with a key, the sum of the earlier lines.
    sums: SharedSlice<u32>,
    /// The size of it all.
    pub bytes: u32,
}

impl AtomicAddParams {
    /// For a block of `threads`, and items of type `T`.
    #[inline(always)]
    pub fn shared<T: Pod>(&self, threads: u32) -> AtomicAddShared {
        let mut layout = SharedLayout::new();
        let keys = TileKeys::new(&mut layout, self.tiling.tile_lines(), self.slots_log2 as u32);
        let sums = layout.slice::<T>(threads * ITEMS_PER_THREAD as u32).cast();
        AtomicAddShared { keys, sums, bytes: layout.bytes() }
    }
}

kernels! { AtomicAddParams, registers = 64:
    scatter_add_atomic_4 = add::<u32>,
    scatter_add_atomic_8 = add::<u64>,
}

#[inline(always)]
unsafe fn add<T: Pod + Into<u64>>(p: Params<AtomicAddParams>) {
    const N: usize = ITEMS_PER_THREAD;
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    let AtomicAddShared { keys, sums, .. } = p.shared::<T>(block_dim_x());
    let tile = p.tiling.tile(block_idx_x().into());
    let (places, own) = (p.tiling.places::<N>(), TileKeys::own_lines::<N>());
    let (src, is_wide) = (p.src.within(&tile), size_of::<T>() == size_of::<u64>());
    // SAFETY: the launch contract. Places are checked against the tile, and the table holds only keys
    // in range. All threads take the same way. Barriers separate clearing the sums, adding to them and reading them.
    unsafe {
        let terms =
            places.map(|it| if tile.contains(it) { load(src.at_place(it)) } else { T::zeroed() });
        let add_to_dst = |key: u64, slot: u32, sum: u64| {
            let address = p.dst.at(key, tile.slot + u64::from(slot));
            match (is_wide, sum.wrapping_mul(p.scale)) {
                (true, amount) => atomic_add_u64(address, amount),
                (false, amount) => _ = atomic_add(address, amount as u32),
            }
        };
        if !has_popular_key(&p.keys, &tile) {
            let keys = p.keys.entries(tile.line, tile.lines, places.map(|(line, _)| line));
            for i in 0..N {
                if tile.contains(places[i]) & (keys[i] < p.keys.limit) {
                    add_to_dst(keys[i], places[i].1, terms[i].into());
                }
            }
            return;
        }
        for i in 0..N {
            sums.cast().store(own[i], T::zeroed());
        }
        keys.fill::<LINES_PER_THREAD>(&p.keys, tile.line, tile.lines);
        let is_last: [bool; N] = from_fn(|i| {
            let (line, slot) = places[i];
            let last = if tile.contains(places[i]) { keys.last_line(keys.key(line)) } else { None };
            if let Some(last) = last
                && last != line
            {
                let (item, term) = (last * p.tiling.tile_slots().get() + slot, terms[i].into());
                let low = sums.atomic_add(item << u32::from(is_wide), term as u32);
                if is_wide {
                    sums.atomic_add(2 * item + 1, (term.wrapping_add(low.into()) >> 32) as u32);
                }
            }
            last == Some(line)
        });
        sync_threads();
        for i in 0..N {
            if is_last[i] {
                let sum = terms[i].into().wrapping_add(sums.cast::<T>().load(own[i]).into());
                add_to_dst(keys.key(places[i].0), places[i].1, sum);
            }
        }
    }
}

/// Whether two of up to 32 evenly spaced keys of a tile seem equal. All warps get the same answer.
#[inline(always)]
unsafe fn has_popular_key(keys: &Index, tile: &Tile) -> bool {
    let line = lane_id() * (tile.lines / WARP).max(1);
    // SAFETY: lines are clamped to the tile, and the whole warp is here.
    unsafe {
        let [key] = keys.entries(tile.line, tile.lines, [line]);
        let [.., low, high] = hash(key).to_le_bytes().map(u32::from);
        let samples = warp::ballot((line < tile.lines) & (key < keys.limit));
        warp::any((samples & warp::match_byte(low) & warp::match_byte(high)).count_ones() > 1)
    }
}
