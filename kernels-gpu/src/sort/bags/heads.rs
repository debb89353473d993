//! Where the bags of a group begin. Empty bags leave no trace, so a group has no more bags than keys.

use cumat_device::WARP;
use cumat_device::raw::intrinsics::{block_dim_x, opaque, sync_threads, thread_idx_x};
use cumat_device::raw::search::bisect;
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{ballot, lane_id};

use super::Group;
use crate::ragged::Offsets;
use crate::sort::short::{ShortLine, ShortSortShared};

/// With more offsets than this for each place, as runs of empty bags give, each place searches for its own.
const MOST_READ: u32 = 8;

/// A bit for each place of a group, which is set if a bag begins there or the place is past the end.
#[derive(Clone, Copy)]
pub(crate) struct Heads {
    /// A word for each thread, which is more than the places need.
    bits: SharedSlice<u32>,
    /// For each word, the bits that are set in earlier ones.
    earlier: SharedSlice<u32>,
}

impl Heads {
    #[inline(always)]
    pub(super) const fn new(layout: &mut SharedLayout, threads: u32) -> Self {
        Self { bits: layout.slice(threads), earlier: layout.slice(threads) }
    }

    /// Sets the bits of a group, whose `keys` these are. It tells whether the bags
    /// are *tiny*, which all of up to 64 keys are, and none of more than 95.
    ///
    /// The whole block must make this call. It ends with a barrier.
    #[inline(always)]
    pub(super) unsafe fn find(
        self,
        bags: &Offsets,
        group: &Group,
        keys: &ShortLine,
        shared: ShortSortShared,
    ) -> bool {
        let (flags, words) = (shared.tile.cast::<u32>(), keys.rounds * block_dim_x() / WARP);
        // SAFETY: the tile has a flag for each place, and there are fewer words than threads. Barriers separate
        // the writes of each slice from its reads.
        unsafe {
            mark(flags, bags, group, keys);
            keys.for_each_place(|place| {
                let word = ballot(flags.load(place) != 0);
                if lane_id() == 0 {
                    self.bits.store(place / WARP, word);
                }
            });
            if thread_idx_x() >= words {
                self.bits.store(thread_idx_x(), u32::MAX);
            }
            sync_threads();
            let own = self.bits.load(thread_idx_x());
            let is_gap = own | self.bits.load(words.min(thread_idx_x() + 1)) == 0;
            // No sum of bits reaches 2^16, so the gaps are counted above them.
            let (before, all) = shared.reduce.sums(own.count_ones() | u32::from(is_gap) << 16);
            self.earlier.store(thread_idx_x(), before & 0xffff);
            sync_threads();
            all >> 16 == 0
        }
    }

    /// The number of a place's bag in the group.
    #[inline(always)]
    pub(crate) unsafe fn bag_at(self, place: u32) -> u32 {
        // SAFETY: the place has a word, which `find` has written.
        let (bits, earlier) =
            unsafe { (self.bits.load(place / WARP), self.earlier.load(place / WARP)) };
        earlier + (bits << (WARP - 1 - place % WARP)).count_ones() - 1
    }

    /// Where the bag of a key begins and ends.
    #[inline(always)]
    pub(super) unsafe fn bag_around(self, place: u32) -> (u32, u32) {
        let (mut below, mut above, later) =
            (place / WARP, place / WARP, u32::MAX << 1 << (place % WARP));
        // SAFETY: the first place has its bit set, and so has the one after the last key.
        unsafe {
            let own = self.bits.load(place / WARP);
            let (mut low, mut high) = (own & !later, own & later);
            while low == 0 {
                below = opaque(below - 1);
                low = self.bits.load(below);
            }
            while high == 0 {
                above = opaque(above + 1);
                high = self.bits.load(above);
            }
            (below * WARP + WARP - 1 - low.leading_zeros(), above * WARP + high.trailing_zeros())
        }
    }
}

/// Gives each place a flag that stands for its bit. It ends with a block barrier.
#[inline(always)]
unsafe fn mark(flags: SharedSlice<u32>, bags: &Offsets, group: &Group, keys: &ShortLine) {
    let Group { first, len, first_offset, offsets } = *group;
    let searches = offsets > u64::from(MOST_READ * keys.rounds * block_dim_x());
    // SAFETY: the offsets exist. Threads first write flags of their own, and after the barrier only set some.
    unsafe {
        let in_group = |offset: u64| offset.saturating_sub(first).min(len) as u32;
        let in_bags = in_group(bags.get(0)) + 1..in_group(bags.get(bags.bags));
        keys.for_each_place(
            #[inline(always)]
            |place| {
                let (position, mut is_head) = (first + u64::from(place), !in_bags.contains(&place));
                if searches {
                    let [found] = bisect(first_offset, offsets, |_, it| bags.get(it) <= position);
                    is_head |= bags.get(found) == position;
                }
                flags.store(place, is_head.into());
            },
        );
        sync_threads();
        let mut number = thread_idx_x();
        while !searches & (number < offsets as u32) {
            let place = bags.get(first_offset + u64::from(number)).wrapping_sub(first);
            if place < len {
                flags.store_relaxed(place as u32, 1);
            }
            number = opaque(number + block_dim_x());
        }
        sync_threads();
    }
}
