//! Stable sorts of each bag of one line. A key that is in no bag counts as a bag of its own.
//!
//! | Kernel | Does |
//! |---|---|
//! | `group_bags` | Finds groups of whole bags that fit a block, and lists the tiles of the bags that do not. |
//! | `sort_bags` | Sorts each group in shared memory. |
//! | `sort_histogram_listed`, and the passes | Sort the listed bags, as the lines of a long sort. |
//! | `first_of_bags` | Takes the start of each sorted bag, for a top-k. |

mod first;
mod groups;
mod heads;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::intrinsics::{
    block_dim_x, block_idx_x, load, opaque, prefetch, sync_threads, thread_idx_x,
};
use cumat_device::raw::shared::SharedLayout;
use cumat_device::raw::warp::any;
pub use first::{FirstOfBagsParams, first_of_bags};
pub use groups::{Group, GroupBagsParams, WINDOW_GROUPS, group_bags};
pub(super) use heads::Heads;

use super::short::{MAX_ROUNDS, ShortLine, ShortSortShared, sort_line};
use super::tiny::rank_among;
use super::{ROUND_BATCH, SortOperands};
use crate::element::kernel_tables;
use crate::key::Bits;
use crate::ragged::Offsets;

/// Parameters of the kernels. The grid has a block for each group, whose threads are a power of two.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct BagSortParams {
    /// What is sorted. Line `i` of each operand is its items from position `i` on.
    pub operands: SortOperands,
    /// The bags.
    pub bags: Offsets,
    /// The address of the [`Group`]s. None has more than [`MAX_ROUNDS`] keys for each thread.
    pub groups: u64,
}

kernel_tables! { BagSortParams, K in [2 4 8]:
    sort_bags = sort::<K>, registers = if size_of::<K>() == 8 { 80 } else { 64 };
}

/// A block's shared memory.
pub struct BagSortShared {
    sort: ShortSortShared,
    heads: Heads,
    /// The size of all of it.
    pub bytes: u32,
}

impl BagSortShared {
    /// For `threads` that take keys of `key_bytes`.
    #[inline(always)]
    pub const fn new(threads: u32, key_bytes: u32) -> Self {
        let mut layout = SharedLayout::new();
        Self {
            sort: ShortSortShared::within(&mut layout, threads, MAX_ROUNDS as u32, key_bytes),
            heads: Heads::new(&mut layout, threads),
            bytes: layout.bytes(),
        }
    }
}

impl BagSortParams {
    #[inline(always)]
    unsafe fn own_group(&self) -> (Group, ShortLine) {
        // SAFETY: each block has a group.
        let group = unsafe { Group::load(self.groups, opaque(block_idx_x()).into()) };
        let (first, len) = (group.first, group.len as u32);
        let batches =
            (len.wrapping_sub(1) >> block_dim_x().trailing_zeros()) / ROUND_BATCH as u32 + 1;
        // If it knew the low bits, the compiler would keep each round's place in a register of its own.
        let rounds = opaque(batches * ROUND_BATCH as u32);
        (
            group,
            ShortLine {
                operands: self.operands,
                line: first,
                first_position: first,
                len,
                rounds,
                kept: len,
            },
        )
    }
}

#[inline(always)]
unsafe fn sort<K: Bits>(p: Params<BagSortParams>) {
    let BagSortShared { sort, heads, .. } =
        BagSortShared::new(block_dim_x(), size_of::<K>() as u32);
    // SAFETY: the launch contract. A group is in the line and fits the block, and all threads agree on it.
    unsafe {
        let (group, keys) = p.own_group();
        if keys.len == 0 {
            return;
        }
        // The keys travel while the block reads the offsets.
        let ahead = thread_idx_x() * keys.rounds;
        if ahead < keys.len {
            prefetch(p.operands.src.at(keys.line, ahead.into()));
        }
        // The vote changes nothing, but shows ptxas that no warp splits here.
        if any(heads.find(&p.bags, &group, &keys, sort)) {
            return sort_tiny_bags::<K>(&keys, sort, heads);
        }
        sort_line::<K>(
            #[inline(always)]
            || p.own_group().1,
            sort,
            Some(heads),
        );
    }
}

/// Each key counts those of its bag that come before it.
#[inline(always)]
unsafe fn sort_tiny_bags<K: Bits>(group: &ShortLine, shared: ShortSortShared, heads: Heads) {
    let (SortOperands { order, src, .. }, ordinals) = (group.operands, shared.tile.cast::<K>());
    // SAFETY: each thread writes the ordinals at its own places, before the barrier. A bag is within the group,
    // and the ranks of its keys are a permutation.
    unsafe {
        group.for_each_key::<K>(|i, key| ordinals.store(group.place(i), order.ordinal(key)));
        sync_threads();
        group.for_each_place(
            #[inline(always)]
            |place| {
                if place < group.len {
                    let key: K = load(src.at(group.line, place.into()));
                    let ((begin, end), own) = (heads.bag_around(place), ordinals.load(place));
                    let rank = rank_among(ordinals.skip(begin), end - begin, own, place - begin);
                    group.write(begin + rank, key, place);
                }
            },
        );
    }
}
