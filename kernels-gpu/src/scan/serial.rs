//! Scans across a few lines, where the scans side by side are parallel enough by themselves.
//!
//! A thread takes several item positions and goes down the lines. Each block takes one tile, which
//! has all the lines.

use bytemuck::Zeroable;
use cumat_device::Params;
use cumat_device::operator::Addend;
use cumat_device::raw::intrinsics::{block_dim_x, block_idx_x, load, store, thread_idx_x};

use super::ScanParams;
use super::weights::Term;
use crate::number::Number;

/// Positions that a thread takes, for outputs of `width` bytes.
pub const fn serial_items_per_thread(width: usize) -> usize {
    if width <= 4 { 8 } else { 4 }
}

#[inline(always)]
pub(super) unsafe fn serial<I: Term, O: Number<Sum = I::Sum>, const N: usize>(
    p: Params<ScanParams>,
) {
    let tile = p.tiling.tile(block_idx_x().into());
    let (src, dst) = (p.src.within(&tile), p.dst.within(&tile));
    let item = |i: usize| thread_idx_x() + i as u32 * block_dim_x();
    let mut sums = [I::Sum::IDENTITY; N];
    for line in 0..tile.lines {
        let mut items = [I::zeroed(); N];
        for i in 0..N {
            if item(i) < tile.slots {
                // SAFETY: the place is in the tile.
                items[i] = unsafe { load(src.at_place((line, item(i)))) };
            }
        }
        let items = p.terms::<I, O, N>(items);
        for i in 0..N {
            let before = if line == 0 { I::Sum::zeroed() } else { sums[i] };
            sums[i] = sums[i].plus(items[i].widen());
            if item(i) < tile.slots {
                let sum = if p.exclusive != 0 { before } else { sums[i] };
                // SAFETY: the place is in the tile.
                unsafe { store(dst.at_place((line, item(i))), O::round(sum)) };
            }
        }
    }
}
