//! Sorts a line in the shared memory of one block. The grid has a block for each line.
//!
//! What moves is one *entry* for each key: its position, under 16 bits of its ordinal. After two
//! passes the entries take the next 16 bits, and at the end they fetch the keys. So wide keys need no
//! more registers than narrow ones.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::operator::Or;
use cumat_device::raw::block::{BlockRadixRank, BlockReduce, Counted};
use cumat_device::raw::intrinsics::{block_dim_x, block_idx_x, load, opaque, store, sync_threads};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{ballot, lane_id, warp_id};
use cumat_device::{Params, WARP};

use super::bags::Heads;
use super::{DIGITS, SortOperands, for_each_round, nonzero_bytes};
use crate::element::kernel_tables;
use crate::index::store_integer;
use crate::key::Bits;

/// The most keys that a thread takes.
pub const MAX_ROUNDS: usize = 16;

/// Parameters of the kernels.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ShortSortParams {
    /// What is sorted.
    pub operands: SortOperands,
    /// Keys in a line.
    pub len: u32,
    /// Keys that a thread takes: a multiple of [`ROUND_BATCH`](super::ROUND_BATCH), and enough to cover a line.
    pub rounds: u32,
    /// How many of a line's first places are written. It is at most `len`.
    pub kept: u64,
}

kernel_tables! { ShortSortParams, K in [2 4 8]:
    sort_short = sort::<K>, registers = if size_of::<K>() == 8 { 80 } else { 64 };
}

/// A block's shared memory.
#[derive(Clone, Copy)]
pub struct ShortSortShared {
    rank: BlockRadixRank,
    pub(super) reduce: BlockReduce<u32>,
    /// An entry, or at the end a key, for each place.
    pub(super) tile: SharedSlice<u64>,
    /// The size of all of it.
    pub bytes: u32,
}

impl ShortSortShared {
    /// For `threads` that each take `rounds` keys of `key_bytes`.
    #[inline(always)]
    pub const fn new(threads: u32, rounds: u32, key_bytes: u32) -> Self {
        Self::within(&mut SharedLayout::new(), threads, rounds, key_bytes)
    }

    #[inline(always)]
    pub(super) const fn within(
        layout: &mut SharedLayout,
        threads: u32,
        rounds: u32,
        key_bytes: u32,
    ) -> Self {
        let (rank, reduce) = (BlockRadixRank::new(layout, threads), BlockReduce::new(layout));
        let tile = layout.slice(threads * rounds / if key_bytes == 8 { 1 } else { 2 });
        Self { rank, reduce, tile, bytes: layout.bytes() }
    }
}

const POSITION: u32 = 0xffff;

/// The passes by the numbers of bags follow those by the bytes of any key.
const BAG_BYTE: u32 = 8;

/// The keys that one block sorts.
#[derive(Clone, Copy)]
pub(super) struct ShortLine {
    pub operands: SortOperands,
    pub line: u64,
    /// The position that its first key is given.
    pub first_position: u64,
    /// As in [`ShortSortParams`].
    pub len: u32,
    pub rounds: u32,
    pub kept: u32,
}

impl ShortLine {
    /// This thread's place in the line, in a round.
    #[inline(always)]
    pub fn place(&self, round: usize) -> u32 {
        (warp_id() * self.rounds + round as u32) * WARP + lane_id()
    }

    /// Passes `visit` each of this thread's places, in a loop that is not unrolled.
    #[inline(always)]
    pub fn for_each_place(&self, mut visit: impl FnMut(u32)) {
        let mut round = 0;
        while round < self.rounds {
            visit(self.place(round as usize));
            round = opaque(round + 1);
        }
    }

    /// Passes `visit` each round with its key. Past the end of the line, that is the last key.
    #[inline(always)]
    pub unsafe fn for_each_key<K: Bits>(&self, mut visit: impl FnMut(usize, K)) {
        let (line, first) = (self.line, opaque(self.place(0)));
        let mut keys = [K::zeroed(); MAX_ROUNDS];
        for_each_round!(i in self.rounds, MAX_ROUNDS => {
            let place = (first + i as u32 * WARP).min(self.len - 1);
            // SAFETY: the block's line has this place.
            keys[i] = unsafe { load(self.operands.src.at(line, place.into())) }
        });
        for_each_round!(i in self.rounds, MAX_ROUNDS => visit(i, keys[i]));
    }

    /// Writes the result at `place`: a key, and the place that it came from.
    #[inline(always)]
    pub unsafe fn write<K: Bits>(&self, place: u32, key: K, from: u32) {
        let SortOperands { values, positions, position_width, .. } = self.operands;
        // SAFETY: the line has this place, and no other thread writes it.
        unsafe {
            store(values.at(self.line, place.into()), key);
            if position_width != 0 {
                let position = self.first_position + u64::from(from);
                store_integer(positions.at(self.line, place.into()), position_width, position);
            }
        }
    }
}

#[inline(always)]
unsafe fn sort<K: Bits>(p: Params<ShortSortParams>) {
    let ShortSortParams { operands, len, rounds, kept } = *p;
    let (line, kept) = (block_idx_x().into(), kept as u32);
    let line = ShortLine { operands, line, first_position: 0, len, rounds, kept };
    let shared = ShortSortShared::new(block_dim_x(), rounds, size_of::<K>() as u32);
    // SAFETY: the launch contract.
    unsafe { sort_line::<K>(|| line, shared, None) }
}

/// Sorts a line or, given their `heads`, each of its bags. The whole block must make this call, after a barrier
/// that follows any other use of `shared`.
///
/// It asks for the line anew whenever it needs the keys, as the passes have no registers to spare for their address.
#[inline(always)]
pub(super) unsafe fn sort_line<K: Bits>(
    own_line: impl Fn() -> ShortLine,
    shared: ShortSortShared,
    heads: Option<Heads>,
) {
    let p = own_line();
    let SortOperands { order, src, .. } = p.operands;
    let ShortSortShared { rank, reduce, tile, .. } = shared;
    let (line, words) = (p.line, tile.cast::<u32>());
    let mut entries: [u32; MAX_ROUNDS] = from_fn(|i| p.place(i));
    // SAFETY: all threads agree on the rounds and the passes. Entries are a permutation of the tile's
    // places. A thread writes its own places only after reading them itself, and others' places only
    // after the scan's barriers; a barrier follows both.
    unsafe {
        let (first, mut differences) = (order.ordinal::<K>(load(src.at(line, 0))), K::zeroed());
        p.for_each_key::<K>(|_, key| differences = differences | order.ordinal(key) ^ first);
        let mut passes = reduce.reduce(nonzero_bytes(differences), Or);
        if let Some(heads) = heads.filter(|_| passes != 0) {
            // Sorting by the bags last brings each key back to its own, in order.
            let last = heads.bag_at(p.len - 1);
            passes |= (u32::from(last > 0) | u32::from(last >= DIGITS) << 1) << BAG_BYTE;
        }
        // The vote changes nothing, but shows ptxas that the loop does not split a warp.
        let (mut passes, mut staged) = (ballot(passes >> lane_id() & 1 != 0), u32::MAX);
        while passes != 0 {
            let byte = passes.trailing_zeros();
            passes &= passes - 1;
            if staged != byte / 2 {
                staged = byte / 2;
                let p = own_line();
                // Places past the end get the last digits, so they stay there.
                let stage = |place: u32, half: u32| {
                    words.store(place, if place < p.len { half << 16 } else { !POSITION })
                };
                match heads.filter(|_| byte >= BAG_BYTE) {
                    Some(heads) => p.for_each_place(|place| stage(place, heads.bag_at(place))),
                    None => p.for_each_key::<K>(|i, key| {
                        stage(p.place(i), order.ordinal(key).word_from(16 * staged))
                    }),
                }
                sync_threads();
                for_each_round!(i in p.rounds, MAX_ROUNDS => {
                    entries[i] = words.load(entries[i] & POSITION) | entries[i] & POSITION
                });
            }
            let (shift, mut counted) = (16 + byte % 2 * 8, [Counted::default(); MAX_ROUNDS]);
            rank.clear();
            for_each_round!(i in p.rounds, MAX_ROUNDS => counted[i] = rank.count(entries[i] >> shift & 0xff));
            rank.scan();
            for_each_round!(i in p.rounds, MAX_ROUNDS => words.store(rank.place(counted[i]), entries[i]));
            sync_threads();
            for_each_round!(i in p.rounds, MAX_ROUNDS => entries[i] = words.load(p.place(i)));
        }

        let (p, keys) = (own_line(), tile.cast::<K>());
        sync_threads();
        p.for_each_key::<K>(|i, key| keys.store(p.place(i), key));
        sync_threads();
        for_each_round!(i in p.rounds, MAX_ROUNDS => if p.place(i) < p.kept {
            p.write(p.place(i), keys.load(entries[i] & POSITION), entries[i] & POSITION)
        });
    }
}
