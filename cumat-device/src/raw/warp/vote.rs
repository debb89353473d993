//! Votes among lanes, and the ranks that follow from them.

use super::{lane_id, shuffle};
use crate::raw::intrinsics::{atomic_add, sync_warp};
pub use crate::raw::intrinsics::{warp_match_byte as match_byte, warp_vote_ballot as ballot};
use crate::raw::shared::SharedSlice;

/// Whether any lane's `vote` is true.
///
/// # Safety
/// The whole warp must make this call.
#[inline(always)]
pub unsafe fn any(vote: bool) -> bool {
    // SAFETY: all lanes are here.
    unsafe { ballot(vote) != 0 }
}

/// Whether every lane's `vote` is true.
///
/// # Safety
/// The whole warp must make this call.
#[inline(always)]
pub unsafe fn all(vote: bool) -> bool {
    // SAFETY: all lanes are here.
    unsafe { ballot(vote) == u32::MAX }
}

/// How many of `lanes` come before this one.
#[inline(always)]
pub fn rank(lanes: u32) -> u32 {
    (lanes & !(u32::MAX << lane_id())).count_ones()
}

/// Gives each lane that `wants` one a number of its own from the `u32` at `counter`, in one atomic
/// step for the warp.
///
/// # Safety
/// The whole warp must make this call, with one address that suits [`atomic_add`].
#[inline(always)]
pub unsafe fn atomic_increment(counter: u64, wants: bool) -> u32 {
    // SAFETY: all lanes are here, and the counter is only accessed atomically.
    unsafe {
        let takers = ballot(wants);
        let is_leader = (lane_id() == 0) & (takers != 0);
        let first = if is_leader { atomic_add(counter, takers.count_ones()) } else { 0 };
        shuffle(first, 0) + rank(takers)
    }
}

/// Adds each lane's digit to `counters`, and returns how many of that digit were counted before it,
/// by lower lanes or by earlier calls.
///
/// # Safety
/// The whole warp must make this call, with digits under 256. It must have a counter for each
/// digit to itself, written before a barrier or by an earlier call.
#[inline(always)]
pub unsafe fn radix_rank(digit: u32, counters: SharedSlice<u16>) -> u32 {
    // SAFETY: all lanes are here. Only the last lane of each digit writes its counter, and barriers
    // separate that from the reads on both sides.
    unsafe {
        let peers = match_byte(digit);
        let rank = u32::from(counters.load(digit)) + rank(peers);
        sync_warp();
        if peers & (u32::MAX << 1 << lane_id()) == 0 {
            counters.store(digit, (rank + 1) as u16);
        }
        sync_warp();
        rank
    }
}
