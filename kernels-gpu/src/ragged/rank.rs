//! Ranking a warp's run of consecutive numbers in a sorted list.

use cumat_device::WARP;
use cumat_device::raw::search::{bisect, by_team};
use cumat_device::raw::warp::{lane_id, shuffle};

/// The lanes that search for one end of the run.
const HALF: u32 = WARP / 2;

/// For each of this lane's `numbers`, how many of the `len` entries of an ascending list are below it.
/// The warp's lowest number is its first lane's first, and the highest its last lane's last.
///
/// Whatever the list holds, `entry` is asked only for positions under `len`, and no rank exceeds that.
///
/// # Safety
/// The whole warp must make this call, with the same list.
#[inline(always)]
pub(super) unsafe fn ranks<const N: usize>(
    numbers: [u64; N],
    len: u64,
    entry: impl Fn(u64) -> u64,
) -> [u64; N] {
    // SAFETY: all lanes are here.
    let ends = unsafe { ranks_of_ends(numbers[0], numbers[N - 1], len, &entry) };
    ranks_between(numbers, ends, entry)
}

/// Like [`ranks`], for numbers whose ranks are known to be from `first` to `last`.
#[inline(always)]
pub(super) fn ranks_between<const N: usize>(
    numbers: [u64; N],
    (first, last): (u64, u64),
    entry: impl Fn(u64) -> u64,
) -> [u64; N] {
    bisect(first, last.saturating_sub(first) + 1, |i, rank| entry(rank - 1) < numbers[i])
}

/// The ranks of the first lane's `lowest` and the last lane's `highest`. Half of the warp searches for
/// each.
#[inline(always)]
pub(super) unsafe fn ranks_of_ends(
    lowest: u64,
    highest: u64,
    len: u64,
    entry: impl Fn(u64) -> u64,
) -> (u64, u64) {
    // SAFETY: all lanes are here, with the same list.
    unsafe {
        let ends = [shuffle(lowest, 0), shuffle(highest, WARP - 1)];
        let number = if lane_id() < HALF { ends[0] } else { ends[1] };
        let rank = by_team::<HALF>(len, |position| entry(position) < number);
        (shuffle(rank, 0), shuffle(rank, HALF))
    }
}
