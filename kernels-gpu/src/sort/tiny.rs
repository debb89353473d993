//! Sorts lines of a few keys, with a thread for each key. The grid covers the lines in order.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::divisor::TileDivisor;
use cumat_device::raw::intrinsics::{
    block_dim_x, block_idx_x, load, store, sync_threads, thread_idx_x,
};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};

use super::SortOperands;
use crate::element::kernel_tables;
use crate::index::store_integer;
use crate::key::Bits;

/// Parameters of the kernels. A block needs shared memory for a key from each thread.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct TinySortParams {
    /// What is sorted.
    pub operands: SortOperands,
    /// How many lines there are.
    pub lines: u64,
    /// Lines that a block takes.
    pub block_lines: u64,
    /// Keys in a line.
    pub len: TileDivisor,
}

kernel_tables! { TinySortParams, K in [2 4 8]:
    sort_tiny = sort::<K>, registers = 32;
}

#[inline(always)]
unsafe fn sort<K: Bits>(p: Params<TinySortParams>) {
    let SortOperands { order, src, values, positions, position_width } = p.operands;
    let ordinals = SharedLayout::new().slice::<K>(block_dim_x());
    let (line_in_block, position) = p.len.div_rem(thread_idx_x());
    let line = u64::from(block_idx_x()) * p.block_lines + u64::from(line_in_block);
    let exists = (u64::from(line_in_block) < p.block_lines) & (line < p.lines);
    // SAFETY: a thread touches only a line that exists, whose threads all wrote before the barrier.
    // The ranks of a line's keys are a permutation.
    unsafe {
        let key: K = if exists { load(src.at(line, position.into())) } else { K::zeroed() };
        let own = order.ordinal(key);
        ordinals.store(thread_idx_x(), own);
        sync_threads();
        if exists {
            let others = ordinals.skip(thread_idx_x() - position);
            let rank = rank_among(others, p.len.get(), own, position);
            store(values.at(line, rank.into()), key);
            if position_width != 0 {
                store_integer(positions.at(line, rank.into()), position_width, position.into());
            }
        }
    }
}

/// The place of the ordinal `own`, which is at `position`, in a stable sort of the first `len` ordinals.
#[inline(always)]
pub(super) unsafe fn rank_among<K: Bits>(
    ordinals: SharedSlice<K>,
    len: u32,
    own: K,
    position: u32,
) -> u32 {
    let mut rank = 0;
    for other in 0..len {
        // SAFETY: the ordinals were written before a barrier.
        let ordinal = unsafe { ordinals.load(other) };
        rank += u32::from((ordinal < own) | (ordinal == own) & (other < position));
    }
    rank
}
