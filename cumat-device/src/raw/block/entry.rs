//! What a selection compares. An *entry* is an item's ordinal followed by its index, so no two are
//! equal, and ties go to the lower index.

use core::ops::{Add, Shl, Shr, Sub};

use bytemuck::{Pod, Zeroable};

use crate::operator::Unsigned;
use crate::raw::intrinsics::{block_dim_x, opaque, thread_idx_x};

/// What items are selected by: `u32` or `u64`.
pub trait Ordinal: Unsigned {
    /// An integer with an ordinal above 32 bits of index.
    type Entry: Pod
        + Ord
        + From<u32>
        + Add<Output = Self::Entry>
        + Sub<Output = Self::Entry>
        + Shl<u32, Output = Self::Entry>
        + Shr<u32, Output = Self::Entry>;

    /// The entry of the item at `index`.
    fn entry(self, index: u32) -> Self::Entry;
    /// The ordinal and the index in an entry.
    fn split(entry: Self::Entry) -> (Self, u32);
    /// The bits up to the highest that is set.
    fn bit_len(entry: Self::Entry) -> u32;
}

macro_rules! ordinals {
    ($($ordinal:ty => $entry:ty),+) => {$(
        impl Ordinal for $ordinal {
            type Entry = $entry;

            #[inline(always)]
            fn entry(self, index: u32) -> $entry {
                <$entry>::from(self) << 32 | <$entry>::from(index)
            }

            #[inline(always)]
            fn split(entry: $entry) -> (Self, u32) {
                ((entry >> 32) as Self, entry as u32)
            }

            #[inline(always)]
            fn bit_len(entry: $entry) -> u32 {
                <$entry>::BITS - entry.leading_zeros()
            }
        }
    )+};
}

ordinals!(u32 => u64, u64 => u128);

/// Visits this thread's share of the entries, with a bit for each that counts and is not after `last`.
/// Batches with no such entry are skipped.
#[inline(always)]
pub(super) fn for_each_batch<O: Ordinal, const BATCH: usize>(
    last: O::Entry,
    len: u32,
    item: impl Fn(u32) -> (O, bool),
    mut visit: impl FnMut([O::Entry; BATCH], u32),
) {
    // Otherwise the first batch of every pass is computed ahead, and held in registers.
    let (mut first, threads) = (opaque(thread_idx_x()), opaque(block_dim_x()));
    while first < len {
        let index = |i: usize| first + i as u32 * threads;
        let (mut entries, mut wanted) = ([O::Entry::zeroed(); BATCH], 0);
        for i in 0..BATCH {
            let (ordinal, counts) = item(index(i).min(len - 1));
            entries[i] = ordinal.entry(index(i));
            wanted |= u32::from(counts & (index(i) < len) & (entries[i] <= last)) << i;
        }
        if wanted != 0 {
            visit(entries, wanted);
        }
        first = index(BATCH);
    }
}
