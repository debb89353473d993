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

use super::{SortOperands, for_each_round, nonzero_bytes};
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
}

kernel_tables! { ShortSortParams, K in [2 4 8]:
    sort_short = sort::<K>, registers = if size_of::<K>() == 8 { 80 } else { 64 };
}

/// A block's shared memory.
pub struct ShortSortShared {
    rank: BlockRadixRank,
    reduce: BlockReduce<u32>,
    /// An entry, or at the end a key, for each place.
    tile: SharedSlice<u64>,
    /// The size of all of it.
    pub bytes: u32,
}

impl ShortSortShared {
    /// For `threads` that each take `rounds` keys of `key_bytes`.
    #[inline(always)]
    pub const fn new(threads: u32, rounds: u32, key_bytes: u32) -> Self {
        let mut layout = SharedLayout::new();
        let (rank, reduce) =
            (BlockRadixRank::new(&mut layout, threads), BlockReduce::new(&mut layout));
        let tile = layout.slice(threads * rounds / if key_bytes == 8 { 1 } else { 2 });
        Self { rank, reduce, tile, bytes: layout.bytes() }
    }
}

const POSITION: u32 = 0xffff;

impl ShortSortParams {
    /// This thread's place in the line, in a round.
    #[inline(always)]
    fn place(&self, round: usize) -> u32 {
        (warp_id() * self.rounds + round as u32) * WARP + lane_id()
    }

    /// Passes `visit` each round with its key. Past the end of the line, that is the last key.
    #[inline(always)]
    unsafe fn for_each_key<K: Bits>(&self, mut visit: impl FnMut(usize, K)) {
        let (line, first) = (block_idx_x().into(), opaque(self.place(0)));
        let mut keys = [K::zeroed(); MAX_ROUNDS];
        for_each_round!(i in self.rounds, MAX_ROUNDS => {
            let place = (first + i as u32 * WARP).min(self.len - 1);
            // SAFETY: the block's line has this place.
            keys[i] = unsafe { load(self.operands.src.at(line, place.into())) }
        });
        for_each_round!(i in self.rounds, MAX_ROUNDS => visit(i, keys[i]));
    }
}

#[inline(always)]
unsafe fn sort<K: Bits>(p: Params<ShortSortParams>) {
    let SortOperands { order, src, values, positions, position_width } = p.operands;
    let ShortSortShared { rank, reduce, tile, .. } =
        ShortSortShared::new(block_dim_x(), p.rounds, size_of::<K>() as u32);
    let (line, words) = (u64::from(block_idx_x()), tile.cast::<u32>());
    let mut entries: [u32; MAX_ROUNDS] = from_fn(|i| p.place(i));
    // SAFETY: all threads agree on the rounds and the passes. Entries are a permutation of the tile's
    // places. A thread writes its own places only after reading them itself, and others' places only
    // after the scan's barriers; a barrier follows both.
    unsafe {
        let (first, mut differences) = (order.ordinal::<K>(load(src.at(line, 0))), K::zeroed());
        p.for_each_key::<K>(|_, key| differences = differences | order.ordinal(key) ^ first);
        let passes = reduce.reduce(nonzero_bytes(differences), Or);
        // The vote changes nothing, but shows ptxas that the loop does not split a warp.
        let (mut passes, mut staged) = (ballot(passes >> lane_id() & 1 != 0), u32::MAX);
        while passes != 0 {
            let byte = passes.trailing_zeros();
            passes &= passes - 1;
            if staged != byte / 2 {
                staged = byte / 2;
                p.for_each_key::<K>(|i, key| {
                    // Places past the end get the last digits, so they stay there.
                    let half = order.ordinal(key).word_from(16 * staged) << 16;
                    words.store(p.place(i), if p.place(i) < p.len { half } else { !POSITION });
                });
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

        let keys = tile.cast::<K>();
        sync_threads();
        p.for_each_key::<K>(|i, key| keys.store(p.place(i), key));
        sync_threads();
        for_each_round!(i in p.rounds, MAX_ROUNDS => if p.place(i) < p.len {
            let (place, position) = (p.place(i).into(), entries[i] & POSITION);
            store(values.at(line, place), keys.load(position));
            if position_width != 0 {
                store_integer(positions.at(line, place), position_width, position.into());
            }
        });
    }
}
