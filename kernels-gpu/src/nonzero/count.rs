//! Counts the items that are not zero, for a host that must size the result.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::filter::Predicate;
use cumat_device::operator::Add;
use cumat_device::raw::block::BlockReduce;
use cumat_device::raw::intrinsics::{
    block_dim_x, block_idx_x, grid_dim_x, index_1d, store, thread_idx_x,
};
use cumat_device::raw::shared::SharedLayout;
use cumat_device::raw::warp::lane_id;

use super::{ITEMS_PER_THREAD, Mask};
use crate::WARP;
use crate::element::kernel_tables;
use crate::key::Bits;

/// Parameters of the kernels, which run on any grid of whole warps.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CountParams {
    /// What is tested.
    pub mask: Mask,
    /// How many items it has.
    pub len: u64,
    /// A `u64` for each block, which receives its count.
    pub counts: u64,
}

/// The shared memory of a block.
pub const SHARED_BYTES: u32 = {
    let mut layout = SharedLayout::new();
    BlockReduce::<u64>::new(&mut layout);
    layout.bytes()
};

kernel_tables! { CountParams, W in [1 2 4 8]:
    count_nonzero = count::<W, { if size_of::<W>() == 8 { 8 } else { 16 } }>, registers = 48;
}

#[inline(always)]
unsafe fn count<W: Bits, const BATCH: usize>(p: Params<CountParams>) {
    const N: usize = ITEMS_PER_THREAD as usize;
    let stride = u64::from(grid_dim_x()) * u64::from(block_dim_x() * ITEMS_PER_THREAD);
    let (mut first, mut found) =
        ((index_1d() - u64::from(lane_id())) * u64::from(ITEMS_PER_THREAD), 0);
    // SAFETY: a warp's lanes agree on the loop's condition, every thread reaches the reduction, and the
    // block has a count of its own.
    unsafe {
        while first < p.len {
            let len = (p.len - first).min((WARP * ITEMS_PER_THREAD).into()) as u32;
            let bits = p.mask.is_nonzero::<W>().test::<N, BATCH>(first, len);
            found += u64::from(bits.count_ones());
            first += stride;
        }
        let found = BlockReduce::new(&mut SharedLayout::new()).reduce(found, Add);
        if thread_idx_x() == 0 {
            store::<u64>(p.counts + 8 * u64::from(block_idx_x()), found);
        }
    }
}
