//! Writes consecutive integers. Slots are items, and each block takes one tile.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::intrinsics::block_idx_x;

use crate::element::kernels;
use crate::index::store_integer;
use crate::lines::Lines;
use crate::tiling::Tiling;

/// Items that a thread writes.
pub const ITEMS_PER_THREAD: usize = 8;

/// Parameters of the arange kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ArangeParams {
    /// The integers.
    pub dst: Lines,
    /// Their lines and items.
    pub tiling: Tiling,
    /// Bytes in an integer: 4 or 8.
    pub width: u64,
    /// The bits of the first.
    pub start: u64,
    /// What is added from one line to the next.
    pub line_step: u64,
    /// What is added from one item to the next.
    pub item_step: u64,
}

kernels! { ArangeParams, registers = 32:
    arange = number_tile,
}

#[inline(always)]
unsafe fn number_tile(p: Params<ArangeParams>) {
    let tile = p.tiling.tile(block_idx_x().into());
    let dst = p.dst.within(&tile);
    let distance = |line: u64, item: u64| line * p.line_step + item * p.item_step;
    // A negative start wraps, as its bits do.
    let first = p.start.wrapping_add(distance(tile.line, tile.slot));
    for i in 0..ITEMS_PER_THREAD {
        let place @ (line, item) = p.tiling.place(i);
        if tile.contains(place) {
            let value = first.wrapping_add(distance(line.into(), item.into()));
            // SAFETY: the item is in the tile, and only this thread has its place.
            unsafe { store_integer(dst.at_place(place), p.width, value) };
        }
    }
}
