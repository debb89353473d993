//! The first key of each row, which needs no groups: each thread keeps the best that it has read.

use bytemuck::{Pod, Zeroable};
use cumat_device::operator::Unsigned;
use cumat_device::raw::block::BlockReduce;
use cumat_device::raw::intrinsics::{index_1d, thread_idx_x};
use cumat_device::raw::shared::SharedLayout;
use cumat_device::raw::warp::Team;
use cumat_device::{Params, WARP};

use super::{Key, Results, Source};
use crate::element::kernel_tables;

/// Keys that a thread loads together.
pub const FIRST_BATCH: usize = 8;

/// Parameters of `top_k_first`, whose grid covers the rows with threads, in whole warps.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct FirstParams {
    /// The rows, of under 2^31 keys.
    pub src: Source,
    /// One key of each.
    pub dst: Results,
    /// A row has two to this power threads: at most a warp, or else a whole block.
    pub thread_bits: u64,
}

/// The shared memory of a block.
pub const FIRST_SHARED_BYTES: u32 = {
    let mut layout = SharedLayout::new();
    reductions::<u64>(&mut layout);
    layout.bytes()
};

#[inline(always)]
const fn reductions<O: Unsigned>(layout: &mut SharedLayout) -> (BlockReduce<O>, BlockReduce<u32>) {
    (BlockReduce::new(layout), BlockReduce::new(layout))
}

kernel_tables! { FirstParams, K in [2 4 8]:
    top_k_first = first::<K>, registers = if size_of::<K>() == 8 { 48 } else { 32 };
}

#[inline(always)]
unsafe fn first<K: Key>(p: Params<FirstParams>) {
    let (threads, number) = (1 << p.thread_bits, index_1d() >> p.thread_bits);
    // Spare threads repeat the last row, to keep their warp whole.
    let (row, member) = (p.src.row(number.min(p.src.rows - 1)), thread_idx_x() & (threads - 1));
    let (mut next, mut best, mut position) = (member, K::Ordinal::MAX, member);
    while next < row.len as u32 {
        // SAFETY: the row's keys are `K`s.
        let keys: [K; FIRST_BATCH] = unsafe { row.keys(next, threads) };
        for i in 0..FIRST_BATCH {
            // The last key may come again from past the end, where it loses the tie with itself.
            let ordinal = keys[i].ordinal(&row.order);
            (best, position) = if ordinal < best { (ordinal, next) } else { (best, position) };
            next += threads;
        }
    }
    // SAFETY: all threads take the same arm, and each reduction has its own memory. The position is that
    // of a key, and one thread of a row writes it.
    unsafe {
        let own_if = |least| if best == least { position } else { u32::MAX };
        let position = if threads <= WARP {
            let team = Team::new(threads);
            team.min(own_if(team.min(best)))
        } else {
            let (ordinals, positions) = reductions(&mut SharedLayout::new());
            positions.min(own_if(ordinals.min(best)))
        };
        if (member == 0) & (number < p.src.rows) {
            p.dst.write::<K>(&row, number, 0, position.into());
        }
    }
}
