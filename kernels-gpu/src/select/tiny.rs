//! A thread for each key of a tiny row, which counts the keys that come before its own.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::block::Ordinal;
use cumat_device::raw::divisor::TileDivisor;
use cumat_device::raw::intrinsics::{block_dim_x, block_idx_x, opaque, sync_threads, thread_idx_x};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};

use super::{Key, Results, Source};
use crate::element::kernel_tables;

/// Parameters of `top_k_tiny`, whose blocks take whole rows.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct TinyParams {
    /// The rows.
    pub src: Source,
    /// Their first keys.
    pub dst: Results,
    /// Keys in a row.
    pub cols: TileDivisor,
    /// Rows that a block takes. It has a thread for each of their keys.
    pub block_rows: u64,
}

kernel_tables! { TinyParams, K in [2 4 8]:
    top_k_tiny = top_k::<K>, registers = 32;
}

/// The shared memory of a block.
pub const fn shared_bytes(threads: u32) -> u32 {
    let mut layout = SharedLayout::new();
    entries::<u64>(&mut layout, threads);
    layout.bytes()
}

#[inline(always)]
const fn entries<O: Ordinal>(layout: &mut SharedLayout, threads: u32) -> SharedSlice<O::Entry> {
    layout.slice(threads)
}

#[inline(always)]
unsafe fn top_k<K: Key>(p: Params<TinyParams>) {
    /// Entries that a thread loads together.
    const BATCH: u32 = 4;

    let (row_in_block, position) = p.cols.div_rem(thread_idx_x());
    let number = u64::from(block_idx_x()) * p.block_rows + u64::from(row_in_block);
    let (row, len) = (p.src.row(number.min(p.src.rows - 1)), p.cols.get());
    let entries = entries::<K::Ordinal>(&mut SharedLayout::new(), block_dim_x());
    // SAFETY: spare threads read a row that exists, and the block's own rows are all written before the barrier. The
    // ranks of a row's keys are a permutation.
    unsafe {
        let own = row.key::<K>(position.into()).ordinal(&row.order).entry(position);
        entries.store(thread_idx_x(), own);
        sync_threads();
        if (u64::from(row_in_block) >= p.block_rows) | (number >= p.src.rows) {
            return;
        }
        let (others, mut rank, mut next) = (entries.skip(thread_idx_x() - position), 0, 0);
        while next + BATCH <= len {
            for i in 0..BATCH {
                rank += u32::from(others.skip(next).load(i) < own);
            }
            next = opaque(next + BATCH);
        }
        for i in 0..BATCH - 1 {
            if next + i < len {
                rank += u32::from(others.skip(next).load(i) < own);
            }
        }
        if rank < p.dst.k as u32 {
            p.dst.write::<K>(&row, number, rank.into(), position.into());
        }
    }
}
