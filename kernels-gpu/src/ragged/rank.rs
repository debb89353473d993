//! Ranking a warp's run of consecutive numbers in a sorted list.

use cumat_device::WARP;
use cumat_device::raw::warp::{ballot, lane_id, shuffle};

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
    // Few entries usually lie between the ends. The searches go in step, so that their loads overlap.
    let (mut ranks, mut left) = ([first; N], last.saturating_sub(first));
    while left > 0 {
        let step = left - left / 2;
        for i in 0..N {
            ranks[i] += if entry(ranks[i] + step - 1) < numbers[i] { step } else { 0 };
        }
        left /= 2;
    }
    ranks
}

/// The ranks of the first lane's `lowest` and the last lane's `highest`. Half of the warp searches for
/// each, with a probe for each lane.
#[inline(always)]
pub(super) unsafe fn ranks_of_ends(
    lowest: u64,
    highest: u64,
    len: u64,
    entry: impl Fn(u64) -> u64,
) -> (u64, u64) {
    let (half_start, probe_number) = (lane_id() & HALF, u64::from(lane_id() % HALF) + 1);
    // SAFETY: all lanes are here, and `left` is the same in all.
    unsafe {
        let ends = [shuffle(lowest, 0), shuffle(highest, WARP - 1)];
        let number = if half_start == 0 { ends[0] } else { ends[1] };
        let (mut rank, mut left) = (0, len);
        while left > 0 {
            let step = left / u64::from(HALF) + 1;
            let probe = rank + probe_number * step - 1;
            let passed = ballot(probe < len && entry(probe) < number) >> half_start;
            (rank, left) = (rank + u64::from(passed.trailing_ones().min(HALF)) * step, step - 1);
        }
        (shuffle(rank, 0), shuffle(rank, HALF))
    }
}
