//! The entries of one hash class of a short list, which a block collects and groups by itself.

use core::array::from_fn;

use cumat_device::raw::block::sort_distinct;
use cumat_device::raw::intrinsics::{block_dim_x, sync_threads, thread_idx_x};
use cumat_device::raw::warp::{Team, lane_id};

use super::{AddParams, AddShared, POSITION_BITS};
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
pub(super) unsafe fn collect(p: &AddParams, shared: &AddShared, class: u32) -> u32 {
    let classes = p.tiling.lines() as u32;
    let is_member = |key: u64| {
        (key < p.keys.limit) & ((u64::from(hash(key)) * u64::from(classes)) >> 32 == class.into())
    };
    // SAFETY: all threads get the same counts, and so take the same arms. Barriers separate the uses
    // of the entries, for which there is room even if the class is the whole list.
    unsafe {
        let members = select(p, is_member);
        let len = append(p, shared, members, 0);
        let mut unsorted = len;
        // A class is this large only if it has a popular key, whose entries need no sorting.
        if len > 2 * block_dim_x() {
            let popular = popular_key(shared, len);
            let populars = select(p, |key| key == popular);
            unsorted = append(p, shared, members & !populars, 0);
            append(p, shared, populars, unsorted);
        }
        if thread_idx_x() < 2 {
            shared.entries.store(thread_idx_x() * (len + 1), u64::MAX);
        }
        sort_distinct(shared.entries.skip(1), unsorted);
        len
    }
}

#[inline(always)]
fn position(round: u32) -> u32 {
    round * block_dim_x() + thread_idx_x()
}

/// A bit for each round in which this thread's key is wanted.
#[inline(always)]
unsafe fn select(p: &AddParams, is_wanted: impl Fn(u64) -> bool) -> u64 {
    let (mut rounds, mut first) = (0, 0);
    while position(first) < p.short_len {
        let positions: [_; BATCH] = from_fn(|i| position(first + i as u32));
        // SAFETY: the list has this many entries.
        let keys = unsafe { p.keys.entries(0, p.short_len, positions) };
        let mut batch = 0;
        for i in 0..BATCH {
            batch |= u32::from((positions[i] < p.short_len) & is_wanted(keys[i])) << i;
        }
        rounds |= u64::from(batch) << first;
        first += BATCH as u32;
    }
    rounds
}

/// Writes the entries of each thread's `rounds` from number `first` on, in the order of the threads.
/// Returns how many there are. It passes a block barrier before it writes, and ends with one.
#[inline(always)]
unsafe fn append(p: &AddParams, shared: &AddShared, mut rounds: u64, first: u32) -> u32 {
    // SAFETY: the scan gives each thread entries of its own, and its barrier follows earlier reads.
    unsafe {
        let mut number = shared.counts.sum_before(rounds.count_ones());
        while rounds != 0 {
            let position = position(rounds.trailing_zeros()).into();
            let [key] = p.keys.lookup([position]);
            shared.entries.store(1 + first + number, key << POSITION_BITS | position);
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
unsafe fn popular_key(shared: &AddShared, len: u32) -> u64 {
    // SAFETY: the samples are among the entries, and all lanes are here.
    unsafe {
        let sample = |number: u32| shared.key_before(1 + number * (len / WARP));
        let (own, mut others) = (sample(lane_id()), 0);
        for lane in 0..WARP {
            others += u32::from(sample(lane) != own);
        }
        sample(Team::new(WARP).min(others * WARP + lane_id()) % WARP)
    }
}
