//! A block's entries, in shared memory. A kernel that finds its own can write them here, in place of a tile.

use core::array::from_fn;

use bytemuck::Pod;

use super::{List, NO_KEY};
use crate::algorithm::{Global, Memory, Ptr};
use crate::raw::intrinsics::{block_dim_x, sync_threads, thread_idx_x};
use crate::raw::shared::{SharedLayout, SharedSlice};
use crate::raw::tiling::Tile;

/// An entry's word has its key above this many bits.
pub const LINE_BITS: u32 = 16;

/// What a block keeps of each entry besides its key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    /// A line that fits in the key's word, so that sorting the words sorts the entries. All have one weight.
    ShortLines,
    /// A line. All have one weight.
    Lines,
    /// A line and a weight.
    WeightedLines,
}

/// A block's shared memory.
#[derive(Clone, Copy)]
pub struct Block {
    /// The [head](super::share) of each thread.
    pub(super) heads: SharedSlice<u8>,
    /// The words of the entry before the block's, of its own, and of the one after.
    pub words: SharedSlice<u64>,
    lines: SharedSlice<u32>,
    /// Their stride is zero if one stands for all.
    weights: SharedSlice<u8>,
    contents: Contents,
}

impl Block {
    /// Adds room for `len` entries, and for `threads` whose terms of one line take `term_bytes`.
    #[inline(always)]
    pub fn new(
        layout: &mut SharedLayout,
        (threads, term_bytes): (u32, usize),
        (len, contents): (u32, Contents),
        weight_bytes: usize,
    ) -> Self {
        let is_weighted = contents == Contents::WeightedLines;
        let weights = if is_weighted { len } else { 1 };
        Self {
            heads: layout.values(threads, term_bytes),
            words: layout.slice(len + 2),
            weights: layout.values(weights, weight_bytes).step_by(is_weighted.into()),
            lines: layout.slice(if contents == Contents::ShortLines { 0 } else { len }),
            contents,
        }
    }

    /// Gives all entries one weight, unless each has its own.
    ///
    /// # Safety
    /// The whole block makes this call, before the barrier that follows the filling of the entries.
    #[inline(always)]
    pub unsafe fn set_common_weight<W: Pod>(&self, weight: W) {
        if (self.contents != Contents::WeightedLines) & (thread_idx_x() == 0) {
            // SAFETY: there is room for one, which only this thread writes.
            unsafe { self.weights.cast().store_value(0, weight) };
        }
    }

    /// Loads a tile of a list of `len`, and ends with a barrier.
    ///
    /// # Safety
    /// The whole block makes this call. The list is in global memory, and there is room for the tile's lines.
    #[inline(always)]
    pub unsafe fn fill(&self, list: impl List, len: u64, tile: &Tile) {
        /// Entries that a thread loads at once.
        const BATCH: usize = 4;
        let mut first = thread_idx_x();
        // SAFETY: positions are clamped to the list, and each thread writes entries of its own.
        unsafe {
            while first < tile.lines + 2 {
                let numbers: [u32; BATCH] = from_fn(|i| first + i as u32 * block_dim_x());
                let position = |number: u32| (tile.line + u64::from(number)).wrapping_sub(1);
                let at = numbers.map(|number| position(number.min(tile.lines + 1)).min(len - 1));
                let entries = list.entries::<Global, BATCH>(at);
                for i in 0..BATCH {
                    if numbers[i] < tile.lines + 2 {
                        let key = if position(numbers[i]) < len { entries[i].key } else { NO_KEY };
                        self.words.store(numbers[i], key << LINE_BITS);
                    }
                    let own = numbers[i].wrapping_sub(1);
                    if own < tile.lines {
                        self.lines.store(own, entries[i].line);
                        if self.contents == Contents::WeightedLines {
                            self.weights.skip(own).cast().store_value(0, entries[i].weight);
                        }
                    }
                }
                first += BATCH as u32 * block_dim_x();
            }
            sync_threads();
        }
    }

    /// Writes the keys of the tile's two partial results, unless the tile is the whole list of `len`.
    ///
    /// # Safety
    /// It follows [`fill`](Self::fill), and there are two `keys` for each band of tiles.
    #[inline(always)]
    pub unsafe fn write_partial_keys(&self, keys: Ptr<u64>, len: u64, tile: &Tile) {
        if (thread_idx_x() < 2) & (tile.step == 0) & (u64::from(tile.lines) < len) {
            let (edge, number) =
                (thread_idx_x() * tile.lines, 2 * tile.band + u64::from(thread_idx_x()));
            // SAFETY: both edges have an entry on each side, and one thread of a band writes each key.
            unsafe {
                let key = if self.is_within_a_run(edge) { self.key_before(edge) } else { NO_KEY };
                Global::write(keys.byte_add(8 * number), key);
            }
        }
    }

    /// The key of the entry before number `end`. There is one before the first, and one after the last.
    ///
    /// # Safety
    /// That entry has been written, before a barrier.
    #[inline(always)]
    pub unsafe fn key_before(&self, end: u32) -> u64 {
        // SAFETY: the caller vouches for the entry.
        unsafe { self.words.load(end) >> LINE_BITS }
    }

    /// Whether the entries on both sides of this boundary are in one run.
    #[inline(always)]
    pub(super) unsafe fn is_within_a_run(&self, boundary: u32) -> bool {
        // SAFETY: as above.
        let [before, after] = unsafe { [self.key_before(boundary), self.key_before(boundary + 1)] };
        (before == after) & (before != NO_KEY)
    }

    #[inline(always)]
    pub(super) unsafe fn key_and_line(&self, number: u32) -> (u64, u32) {
        // SAFETY: as above.
        unsafe {
            let word = self.words.load(number + 1);
            let line = match self.contents {
                Contents::ShortLines => (word as u16).into(),
                Contents::Lines | Contents::WeightedLines => self.lines.load(number),
            };
            (word >> LINE_BITS, line)
        }
    }

    #[inline(always)]
    pub(super) unsafe fn weight<W: Pod>(&self, number: u32) -> W {
        // SAFETY: as above.
        unsafe { self.weights.skip(number).cast().load_value(0) }
    }
}
