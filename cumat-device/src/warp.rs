//! Cooperation among the 32 threads of a warp, which are its *lanes*.
//!
//! All lanes must make each call but [`lane_id`] and [`warp_id`], so a warp may return early only as a
//! whole. Only [`sync_warp`] orders accesses to memory.
//!
//! A value is any `Pod` of up to 32 bytes: a number, an array, or a struct with an [`Operator`] of your own.

use bytemuck::Pod;

use crate::WARP;
use crate::operator::Operator;
#[doc(inline)]
pub use crate::raw::warp::{lane_id, warp_id};
use crate::raw::{intrinsics, warp};

/// Threads in a warp.
pub const WARP_SIZE: usize = WARP as usize;

/// Waits until the whole warp is here. What its lanes wrote before, they may all read after.
#[doc(alias("__syncwarp"))]
#[inline(always)]
#[cfg_attr(feature = "emulator", track_caller)]
pub fn sync_warp() {
    called!("warp::sync_warp");
    // SAFETY: the launch vouches that the whole warp makes this call.
    unsafe { intrinsics::sync_warp() }
}

/// The `value` of lane `lane % 32`.
#[doc(alias("warp_shuffle_idx", "__shfl_sync"))]
#[inline(always)]
#[cfg_attr(feature = "emulator", track_caller)]
pub fn shuffle<T: Pod>(value: T, lane: u32) -> T {
    called!("warp::shuffle");
    // SAFETY: the launch vouches that the whole warp makes this call.
    unsafe { warp::shuffle(value, lane % WARP) }
}

/// The lanes whose `vote` is true, with bit `i` for lane `i`.
#[doc(alias("warp_vote_ballot", "__ballot_sync"))]
#[inline(always)]
#[cfg_attr(feature = "emulator", track_caller)]
pub fn ballot(vote: bool) -> u32 {
    called!("warp::ballot");
    // SAFETY: the launch vouches that the whole warp makes this call.
    unsafe { warp::ballot(vote) }
}

/// Whether any lane's `vote` is true.
#[doc(alias("warp_vote_any"))]
#[inline(always)]
#[cfg_attr(feature = "emulator", track_caller)]
pub fn any(vote: bool) -> bool {
    called!("warp::any");
    // SAFETY: the launch vouches that the whole warp makes this call.
    unsafe { warp::any(vote) }
}

/// Whether every lane's `vote` is true.
#[doc(alias("warp_vote_all"))]
#[inline(always)]
#[cfg_attr(feature = "emulator", track_caller)]
pub fn all(vote: bool) -> bool {
    called!("warp::all");
    // SAFETY: the launch vouches that the whole warp makes this call.
    unsafe { warp::all(vote) }
}

/// Combines the values of all lanes, in a fixed order. Each lane gets the result.
#[inline(always)]
#[cfg_attr(feature = "emulator", track_caller)]
pub fn reduce<T: Pod>(value: T, operator: impl Operator<T>) -> T {
    called!("warp::reduce");
    // SAFETY: the launch vouches that the whole warp makes this call.
    unsafe { warp::reduce(value, operator) }
}

/// Combines the values of this lane and those before it.
#[inline(always)]
#[cfg_attr(feature = "emulator", track_caller)]
pub fn inclusive_scan<T: Pod>(value: T, operator: impl Operator<T>) -> T {
    called!("warp::inclusive_scan");
    // SAFETY: the launch vouches that the whole warp makes this call.
    unsafe { warp::inclusive_scan(value, operator) }
}

/// Combines the values of the lanes before this one. Lane 0 gets the operator's identity.
#[inline(always)]
#[cfg_attr(feature = "emulator", track_caller)]
pub fn exclusive_scan<T: Pod>(value: T, operator: impl Operator<T>) -> T {
    called!("warp::exclusive_scan");
    // SAFETY: the launch vouches that the whole warp makes this call.
    unsafe { warp::shift_up(warp::inclusive_scan(value, operator), operator) }
}
