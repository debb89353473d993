//! Searches for the point at which a test turns from true to false, as `slice::partition_point` does.
//!
//! Both take a number of steps that follows from the length alone, so threads that search together stay together.
//! Whatever the test answers, it is asked only about positions in the range, and the result is in range.

use core::ops::{Add, Shr, Sub};

use crate::WARP;
use crate::raw::warp::{ballot, lane_id};

/// For each of `N` searches, the last of the `len` positions from `first` at which `holds(search, position)`.
/// That is taken to be so at `first`, which is never tested. The searches go in step, so that their loads overlap.
///
/// Positions are `u32`s or `u64`s. In a list that the cache holds, the narrower arithmetic is quicker.
#[inline(always)]
pub fn bisect<P, const N: usize>(first: P, mut len: P, holds: impl Fn(usize, P) -> bool) -> [P; N]
where
    P: Copy + Ord + From<u32> + Add<Output = P> + Sub<Output = P> + Shr<u32, Output = P>,
{
    let mut found = [first; N];
    while len > 1.into() {
        let half = len >> 1;
        for search in 0..N {
            if holds(search, found[search] + half) {
                found[search] = found[search] + half;
            }
        }
        len = len - half;
    }
    found
}

/// How many of the positions under `len` come before the first at which `holds` is false. Each team of `LANES`
/// lanes has a search of its own, and tests as many positions at once, so it waits for few loads in a row.
///
/// # Safety
/// The whole warp must make this call, with the same `len`. `LANES` is a power of two, up to a warp.
#[inline(always)]
pub unsafe fn by_team<const LANES: u32>(len: u64, holds: impl Fn(u64) -> bool) -> u64 {
    let member = lane_id() % LANES;
    let (mut passed, mut left) = (0, len);
    while left > 0 {
        // The probes cut the positions in question into `LANES + 1` parts, each shorter than a step.
        let step = left / u64::from(LANES + 1) + 1;
        let probe = passed + u64::from(member + 1) * step - 1;
        // SAFETY: `left` is the same throughout the warp, so all of it is here.
        let votes = unsafe { ballot(probe < len && holds(probe)) } >> (lane_id() & (WARP - LANES));
        (passed, left) = (passed + u64::from(votes.trailing_ones().min(LANES)) * step, step - 1);
    }
    passed
}
