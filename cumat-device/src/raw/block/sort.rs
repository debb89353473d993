//! A sort of a short list, in place in shared memory.

use bytemuck::Pod;

use crate::raw::intrinsics::{block_dim_x, sync_threads, thread_idx_x};
use crate::raw::shared::SharedSlice;

/// Up to this many items, comparing all pairs takes less time than a network's barriers.
const MOST_RANKED: u32 = 256;

/// Sorts the first `len` items, no two of which are equal. It ends with a block barrier.
///
/// # Safety
/// The whole block must make this call with the same arguments, after a barrier that follows all other
/// accesses to the items.
#[inline(always)]
pub unsafe fn sort_distinct<T: Pod + Ord>(items: SharedSlice<T>, len: u32) {
    // SAFETY: all threads take the same arm, and the first has a thread for each item.
    unsafe {
        match len <= block_dim_x().min(MOST_RANKED) {
            true => by_rank(items, len),
            false => by_network(items, len),
        }
    }
}

#[inline(always)]
unsafe fn by_rank<T: Pod + Ord>(items: SharedSlice<T>, len: u32) {
    let (mut own, mut rank) = (T::zeroed(), 0);
    // SAFETY: a barrier separates the reads from the writes, and distinct items have distinct ranks.
    unsafe {
        if thread_idx_x() < len {
            own = items.load(thread_idx_x());
            for other in 0..len {
                rank += u32::from(items.load(other) < own);
            }
        }
        sync_threads();
        if thread_idx_x() < len {
            items.store(rank, own);
        }
        sync_threads();
    }
}

/// A bitonic sort whose exchanges all move the lesser item down, so the list needs no padding.
#[inline(always)]
unsafe fn by_network<T: Pod + Ord>(items: SharedSlice<T>, len: u32) {
    // Runs of `run` items are being merged in twos, and a pair's numbers differ in the bit `gap`.
    let (mut run, mut gap) = (1, 1);
    while run < len {
        // A merge starts by pairing each item with its mirror image.
        let flipped_bits = if gap == run { 2 * gap - 1 } else { gap };
        let mut pair = thread_idx_x();
        loop {
            let low = pair + (pair & !(gap - 1));
            if low >= len {
                break;
            }
            let high = low ^ flipped_bits;
            if high < len {
                // SAFETY: between two barriers, each item belongs to one pair.
                unsafe {
                    let (left, right) = (items.load(low), items.load(high));
                    if right < left {
                        items.store(low, right);
                        items.store(high, left);
                    }
                }
            }
            pair += block_dim_x();
        }
        // SAFETY: the steps depend only on `len`, so all threads are here.
        unsafe { sync_threads() };
        (run, gap) = if gap == 1 { (2 * run, 2 * run) } else { (run, gap / 2) };
    }
}
