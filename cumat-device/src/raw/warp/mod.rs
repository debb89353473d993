//! Cooperation among the 32 threads of a warp, which are its *lanes*.
//!
//! Blocks that use this layer are whole warps. A set of lanes is a mask, with bit `i` for lane `i`.

mod load_store;
mod scan;
mod team;
mod vote;

pub use load_store::{GlobalTile, WarpBuffer};
pub use scan::{WarpPrefix, inclusive_scan, reduce, segmented_scan, shift_up};
pub use team::Team;
pub use vote::{all, any, atomic_increment, ballot, match_byte, radix_rank, rank};

use bytemuck::Pod;

use crate::WARP;
use crate::raw::intrinsics::{thread_idx_x, warp_shuffle_idx};
use crate::raw::words::{from_words, to_words, words};

/// This thread's number in its warp.
#[inline(always)]
pub fn lane_id() -> u32 {
    thread_idx_x() % WARP
}

/// This warp's number in its block.
#[inline(always)]
pub fn warp_id() -> u32 {
    thread_idx_x() / WARP
}

/// Returns the `value` of `lane`.
///
/// # Safety
/// The whole warp must make this call, and `lane` must be under 32.
#[inline(always)]
pub unsafe fn shuffle<T: Pod>(value: T, lane: u32) -> T {
    let mut all = to_words(value);
    for word in 0..words::<T>() {
        // SAFETY: all lanes are here, and have equally many words.
        all[word] = unsafe { warp_shuffle_idx(all[word], lane) };
    }
    from_words(all)
}
