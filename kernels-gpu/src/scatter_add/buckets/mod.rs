//! Scatter-add of narrow rows of floats in shared memory, with no sort and no global atomics.
//!
//! The destination is cut into *buckets* of adjacent rows, each small enough for one block's shared memory. A *cell* is
//! one item of a bucket. There are up to three launches:
//!
//! | Launch | A block takes | And |
//! |---|---|---|
//! | [`partition`] | A tile of the list | Orders it by bucket, so that each bucket has one *segment* of each tile |
//! | [`combine`] | A bucket | Reads its segments, sums their items in its cells, and adds those to the destination |
//! | The same, to merge | Cells of a split bucket | Adds up the results of its parts |
//!
//! If a block has a thread for each cell, the part that is summed last merges its bucket, and there is no third launch.
//!
//! With skewed keys one bucket would have most of the work. So one more block of the first launch counts a sample of
//! the keys, and *splits* each bucket that has many of them. Its *parts* take a range of tiles each.
//!
//! ```text
//! tiles     | a b b b c | a b b b b | b b b c c | a b b b c |
//! blocks    a, b of the first two tiles, b of the last two, c
//! ```
//!
//! The order within a segment depends on timing. So floats are added as integers, whose sum is the same in any order
//! (`fixed_point.rs`). All else follows from the keys alone.

mod cells;
pub mod combine;
mod fixed_point;
pub mod partition;
mod segments;

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::intrinsics::{load, store};
pub use fixed_point::sum_words;
pub use segments::TILES_PER_THREAD;

/// A list whose tiles are ordered by bucket, in scratch memory. Keys that are out of range come last in their tile.
/// The entries and the items have room for whole vectors.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Partitioned {
    /// A `u32` for each entry: its row in its bucket, above its former place in its tile. Each has 16 bits.
    pub entries: u64,
    /// The source's item for each entry, if rows have only one. Otherwise zero.
    pub items: u64,
    /// For each tile, a `u16` for each bucket with the start of its segment, and one with the end of the last. One
    /// more such line tells likewise which parts each bucket has. It has none unless it is split.
    pub starts: u64,
    /// A [`Split`] for each of the most parts, with the bucket that it is part of. Then as many more, which list each
    /// split bucket once. Those left over have no parts.
    pub splits: u64,
    /// A `u32` for each of the most parts, which the partition clears. That of a bucket's first counts those of its
    /// parts that are summed.
    pub summed: u64,
    /// How many buckets there are.
    pub buckets: u32,
    /// How many tiles there are.
    pub tiles: u32,
    /// The entries in a full one.
    pub tile_len: u32,
    /// The most parts that all split buckets have together.
    pub most_parts: u32,
}

/// A split bucket, and which of the parts are its own.
#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Split {
    bucket: u32,
    first_part: u16,
    parts: u16,
}

impl Partitioned {
    #[inline(always)]
    fn start_at(&self, tile: u32, bucket: u32) -> u64 {
        self.starts + 2 * u64::from(tile * (self.buckets + 1) + bucket)
    }

    /// The start and the length of a segment.
    #[inline(always)]
    unsafe fn segment(&self, tile: u32, bucket: u32) -> (u32, u32) {
        let address = self.start_at(tile, bucket);
        // SAFETY: the caller vouches for the tile and the bucket.
        let [start, end] = unsafe { [load::<u16>(address), load(address + 2)] }.map(u32::from);
        (start, end - start)
    }

    #[inline(always)]
    unsafe fn split(&self, number: u32) -> Split {
        // SAFETY: the caller vouches for the number.
        unsafe { load(self.splits + 8 * u64::from(number)) }
    }

    #[inline(always)]
    unsafe fn set_split(&self, number: u32, split: Split) {
        // SAFETY: as above.
        unsafe { store(self.splits + 8 * u64::from(number), split) }
    }
}
