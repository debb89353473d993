//! Scatter-add.
//!
//! Floats are summed in a fixed order. A block puts *entries* in shared memory, each a destination
//! line and a source line, so that those with one destination, a *group*, are adjacent. It then sums
//! a stretch of slots of each group, in equal [`runs`] whatever the groups' lengths.
//!
//! | List | A block's entries | A group that goes on in another block |
//! |---|---|---|
//! | short | one hash [`class`] of the keys, which it collects and sorts itself | There is none. |
//! | long | a tile of the sorted list | It leaves a *partial sum*. Those are a shorter sorted list, for the next launch. |
//!
//! Integers have the same sum in any order, so most lists of them are added [`atomic`]ally.
//!
//! A slot is 16 bytes of the destination's items: adjacent and aligned in `scatter_add_vectors_T`, and a
//! line's worth of slots apart in `scatter_add_items_T`. For lines shorter than that, it is one item in
//! `scatter_add_scalars_T`.

pub mod atomic;
mod class;
pub mod gradient;
mod runs;
mod slot;

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::block::BlockReduce;
use cumat_device::raw::intrinsics::{
    block_dim_x, block_idx_x, load, store, sync_threads, thread_idx_x,
};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};

pub use class::MOST_KEYS_PER_THREAD;

use crate::Vector;
use crate::check::Checks;
use crate::element::kernel_tables;
use crate::index::Index;
use crate::lines::Lines;
use crate::number::{Accumulator, Number};
use crate::tiling::{Tile, Tiling};

/// Parameters of the kernels that sum in a fixed order.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct AddParams {
    /// The lines that are summed.
    pub src: Lines,
    /// The lines that the sums are added to.
    pub dst: Lines,
    /// Items in a line.
    pub items: u64,
    /// A line for each position of a long list, or for each class of a short one, whose tiles have one
    /// line. A tile's slots are at most a warp.
    pub tiling: Tiling,
    /// The destination line at each position. In a long list, equal ones in range are adjacent.
    pub keys: Index,
    /// For a long list: the *member* at each position, which is its place before the sort.
    pub members: Index,
    /// For a long list: each member's source line, which is under 2^32.
    pub sources: Index,
    /// For a long list: a sum for each member, with no gaps, that multiplies its line. Or zero.
    pub weights: u64,
    /// For a long list of several tiles: receives two lines of sums for each, with room for whole slots.
    pub partials: Lines,
    /// Receives the key of each such line, as a `u64`. It is out of range if the line is unused.
    pub partial_keys: u64,
    /// The length of a short list, or zero.
    pub short_len: u32,
    /// Not zero if the source is partial sums.
    pub reads_partials: u16,
    /// Not zero if each sum replaces its line.
    pub overwrites: u16,
    /// The bits of the sum that each group's is multiplied by.
    pub scale: [u32; 2],
    /// Lists that are checked first.
    pub checks: Checks,
}

/// An entry is a key above this many bits, which in a short list are its position.
const POSITION_BITS: u32 = 16;

/// The key of an entry that is out of range. No memory has this many lines.
const NO_KEY: u64 = u64::MAX >> POSITION_BITS;

/// A block's shared memory.
#[derive(Clone, Copy)]
pub struct AddShared {
    /// A slot of sums for each thread.
    heads: SharedSlice<Vector>,
    /// The entry before the block's, its own, and the one after.
    entries: SharedSlice<u64>,
    /// For a long list: the source line of each of its own.
    sources: SharedSlice<u32>,
    /// Their weights, or else one for all.
    weights: SharedSlice<u64>,
    counts: BlockReduce<u32>,
    total: SharedSlice<u32>,
    /// The bytes of shared memory that these take together.
    pub bytes: u32,
}

impl AddShared {
    /// The key of the entry before number `end`. There is one before the first, and one after the last.
    #[inline(always)]
    unsafe fn key_before(&self, end: u32) -> u64 {
        // SAFETY: the caller has filled the entries, and passed a barrier.
        unsafe { self.entries.load(end) >> POSITION_BITS }
    }

    /// Whether the entries on both sides of this boundary are in one group.
    #[inline(always)]
    unsafe fn is_within_a_group(&self, boundary: u32) -> bool {
        // SAFETY: as above.
        let [before, after] = unsafe { [self.key_before(boundary), self.key_before(boundary + 1)] };
        (before == after) & (before != NO_KEY)
    }
}

impl AddParams {
    /// For a block of `threads`, and items of this size.
    #[inline(always)]
    pub fn shared(&self, threads: u32, item_bytes: usize) -> AddShared {
        let tile_len = if self.short_len == 0 { self.tiling.tile_lines() } else { 0 };
        let mut layout = SharedLayout::new();
        AddShared {
            heads: layout.slice(threads * if item_bytes == 2 { 2 } else { 1 }),
            entries: layout.slice(self.short_len + tile_len + 2),
            sources: layout.slice(tile_len),
            weights: layout.slice(if self.weights == 0 { 1 } else { tile_len }),
            counts: BlockReduce::new(&mut layout),
            total: layout.slice(1),
            bytes: layout.bytes(),
        }
    }

    /// What an entry's number is masked with to find its weight.
    #[inline(always)]
    fn weight_mask(&self) -> u32 {
        if self.weights == 0 { 0 } else { u32::MAX }
    }

    /// Fills the entries from a tile of a long list, and writes the keys of its partial sums.
    #[inline(always)]
    unsafe fn load_tile<S: Pod>(&self, shared: &AddShared, tile: &Tile) {
        /// Entries that a thread loads at once.
        const BATCH: usize = 4;
        let (mut first, len) = (thread_idx_x(), self.tiling.lines());
        // SAFETY: positions are clamped to the list, each thread writes entries of its own, and one
        // thread of a band writes its keys.
        unsafe {
            while first < tile.lines + 2 {
                let numbers: [u32; BATCH] = from_fn(|i| first + i as u32 * block_dim_x());
                let position = |number: u32| (tile.line + u64::from(number)).wrapping_sub(1);
                let at = numbers.map(|number| position(number.min(tile.lines + 1)).min(len - 1));
                let (keys, members) = (self.keys.lookup(at), self.members.lookup(at));
                let sources = self.sources.lookup(members);
                let weights = match self.weights {
                    0 => [S::zeroed(); BATCH],
                    weights => members.map(|it| load(weights + it * size_of::<S>() as u64)),
                };
                for i in 0..BATCH {
                    let exists = (position(numbers[i]) < len) & (keys[i] < self.keys.limit);
                    if numbers[i] < tile.lines + 2 {
                        let key = if exists { keys[i] } else { NO_KEY };
                        shared.entries.store(numbers[i], key << POSITION_BITS);
                    }
                    if numbers[i].wrapping_sub(1) < tile.lines {
                        shared.sources.store(numbers[i] - 1, sources[i] as u32);
                        if self.weights != 0 {
                            shared.weights.cast().store(numbers[i] - 1, weights[i]);
                        }
                    }
                }
                first += BATCH as u32 * block_dim_x();
            }
            sync_threads();
            if (thread_idx_x() < 2) & (tile.step == 0) & (self.partial_keys != 0) {
                let edge = thread_idx_x() * tile.lines;
                let key =
                    if shared.is_within_a_group(edge) { shared.key_before(edge) } else { NO_KEY };
                store(self.partial_keys + 8 * (2 * tile.band + u64::from(thread_idx_x())), key);
            }
        }
    }
}

/// Items in a slot of 16 bytes.
const fn slot_items<T>() -> usize {
    size_of::<Vector>() / size_of::<T>()
}

kernel_tables! { AddParams, T in summed:
    scatter_add_vectors = add::<T, T, { slot_items::<T>() }, true>,
        registers = if size_of::<T>() == 2 { 128 } else { 72 };
    scatter_add_items = add::<T, T, { slot_items::<T>() }, false>, registers = 128;
}

kernel_tables! { AddParams, T in floats:
    scatter_add_scalars = add::<T, T, 1, false>, registers = 64;
}

/// The kernels whose destination has `f32`s, and whose source is narrower.
pub mod widening {
    use super::*;

    kernel_tables! { AddParams, T in halves as "_f32":
        scatter_add_vectors = add::<T, f32, { slot_items::<f32>() }, true>, registers = 72;
        scatter_add_items = add::<T, f32, { slot_items::<f32>() }, false>, registers = 128;
    }
}

#[inline(always)]
unsafe fn add<I: Number, T: Number<Sum = I::Sum>, const V: usize, const VECTORS: bool>(
    p: Params<AddParams>,
) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    let (shared, tile) =
        (p.shared(block_dim_x(), size_of::<T>()), p.tiling.tile(block_idx_x().into()));
    // SAFETY: the launch contract. All threads take the same arm, and both end with a barrier.
    unsafe {
        if (p.weights == 0) & (thread_idx_x() == 0) {
            shared.weights.cast().store(0, T::Sum::ONE);
        }
        let len = if p.short_len == 0 {
            p.load_tile::<T::Sum>(&shared, &tile);
            tile.lines
        } else {
            class::collect(&p, &shared, tile.line as u32)
        };
        runs::add::<I, T, V, VECTORS>(&p, &shared, &tile, len);
    }
}
