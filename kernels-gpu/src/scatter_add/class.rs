//! The entries of one hash class of a short list, which a block collects and groups by itself.

use core::array::from_fn;

use cumat_device::algorithm::runs::block::LINE_BITS;
use cumat_device::raw::block::sort_distinct;
use cumat_device::raw::intrinsics::{block_dim_x, opaque, sync_threads, thread_idx_x};
use cumat_device::raw::warp::{Team, lane_id};

use super::ordered::{OrderedParams, OrderedShared};
use crate::WARP;
use crate::duplicates::hash;

/// A thread keeps a bit for each key that it reads.
pub const MOST_KEYS_PER_THREAD: u32 = u64::BITS;

/// Keys that a thread loads at once.
const BATCH: usize = 8;

/// Fills the entries with the class's, and returns their number. It ends with a block barrier.
///
/// # Safety
/// The whole block must make this call, and its size must be a power of two.
#[inline(always)]
pub(super) unsafe fn collect(p: &OrderedParams, shared: &OrderedShared, class: u32) -> u32 {
    let classes = p.schedule.tiling.lines() as u32;
    let is_member = |key: u64| {
        (key < p.list.keys.limit)
            & ((u64::from(hash(key)) * u64::from(classes)) >> 32 == class.into())
    };
    // SAFETY: all threads get the same counts, and so take the same arms. Barriers separate the uses
    // of the entries, for which there is room even if the class is the whole list.
    unsafe {
        // The first turn lists the class. If that is so large that it must have a popular key, the second lists the
        // others again, and the third that key's entries, which need no sorting. A loop keeps to one copy of the code.
        let (mut members, mut listed, mut popular) = (0, 0, u64::MAX);
        let (mut len, mut unsorted, mut turn) = (0, 0, 0);
        while turn < 3 {
            let first = if turn == 2 { unsorted } else { 0 };
            listed = match turn {
                2 => members & !listed,
                _ => select(p, |key| is_member(key) & (key != popular)),
            };
            let end = first + append(p, shared, listed, first);
            (members, len, unsorted) = (members | listed, end, if turn == 2 { first } else { end });
            if turn == 0 {
                if len <= 2 * block_dim_x() {
                    break;
                }
                popular = popular_key(shared, len);
            }
            turn = opaque(turn + 1);
        }
        if thread_idx_x() < 2 {
            shared.block.words.store(thread_idx_x() * (len + 1), u64::MAX);
        }
        sort_distinct(shared.block.words.skip(1), unsorted);
        len
    }
}

#[inline(always)]
fn position(round: u32) -> u32 {
    round * block_dim_x() + thread_idx_x()
}

/// A bit for each round in which this thread's key is wanted.
#[inline(always)]
unsafe fn select(p: &OrderedParams, is_wanted: impl Fn(u64) -> bool) -> u64 {
    let (mut rounds, mut first) = (0, 0);
    while position(first) < p.len {
        let positions: [_; BATCH] = from_fn(|i| position(first + i as u32));
        // SAFETY: the list has this many entries.
        let keys = unsafe { p.list.keys.entries(0, p.len, positions) };
        let mut batch = 0;
        for i in 0..BATCH {
            batch |= u32::from((positions[i] < p.len) & is_wanted(keys[i])) << i;
        }
        rounds |= u64::from(batch) << first;
        first += BATCH as u32;
    }
    rounds
}

/// Writes the entries of each thread's `rounds` from number `first` on, in the order of the threads.
/// Returns how many there are. It passes a block barrier before it writes, and ends with one.
#[inline(always)]
unsafe fn append(p: &OrderedParams, shared: &OrderedShared, mut rounds: u64, first: u32) -> u32 {
    // SAFETY: the scan gives each thread entries of its own, and its barrier follows earlier reads.
    unsafe {
        let mut number = shared.counts.sum_before(rounds.count_ones());
        while rounds != 0 {
            let position = position(rounds.trailing_zeros()).into();
            let [key] = p.list.keys.lookup([position]);
            shared.block.words.store(1 + first + number, key << LINE_BITS | position);
            (number, rounds) = (number + 1, rounds & (rounds - 1));
        }
        if thread_idx_x() == block_dim_x() - 1 {
            shared.total.store(0, number);
        }
        sync_threads();
        shared.total.load(0)
    }
}

/// The most frequent key in a sample of the `len` entries, which are at least a warp's worth.
#[inline(always)]
unsafe fn popular_key(shared: &OrderedShared, len: u32) -> u64 {
    // SAFETY: the samples are among the entries, and all lanes are here.
    unsafe {
        let sample = |number: u32| shared.block.key_before(1 + number * (len / WARP));
        let (own, mut others) = (sample(lane_id()), 0);
        for lane in 0..WARP {
            others += u32::from(sample(lane) != own);
        }
        sample(Team::new(WARP).min(others * WARP + lane_id()) % WARP)
    }
}
