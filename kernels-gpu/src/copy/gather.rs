//! Gather, and copy as the gather with no index. An entry out of range gives zeros.
//!
//! Each block takes one tile. `gather_M_W` has the [mover](super) `M`, or transposes, and needs
//! everything aligned to `W` bytes. `gather_cast_I_O` has three movers, and is told which to use.

use core::num::NonZeroU32;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::intrinsics::block_idx_x;

use super::transform::{Cast, Float, Keep, vector};
use super::{
    Transfer, aligned, dense_slots_per_thread, method, realign, strided_slots_per_thread,
    transpose, transpose_items_per_thread,
};
use crate::check::Checks;
use crate::element::kernel_tables;
use crate::index::Index;
use crate::lines::Lines;
use crate::tiling::Tile;

/// Parameters of every gather and cast kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct GatherParams {
    /// The operands.
    pub transfer: Transfer,
    /// Which source line or item each destination line or item comes from.
    pub selection: Selection,
    /// For the strided kernels: the size of an item.
    pub item_bytes: u64,
    /// For a cast: a constant from [`method`].
    pub method: u64,
    /// For a cast: what each item is multiplied by.
    pub scale: f32,
    /// For the dense kernels: the bands of the tiling, if blocks are to take a tile of each in turn. Or zero.
    pub bands: u32,
    /// Lists that are checked first.
    pub checks: Checks,
}

/// An index, and the axis of the source that it applies to.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Selection {
    /// The entries.
    pub index: Index,
    /// Zero to select lines. Otherwise items, which only strided and transposing kernels can.
    pub of_items: u64,
}

impl Selection {
    /// Selects everything, in order.
    pub const ALL: Self = Self { index: Index::IDENTITY, of_items: 0 };

    /// Swaps a line and an item if need be, so that the selected axis comes first.
    #[inline(always)]
    pub(super) fn selected_first<T>(&self, (line, item): (T, T)) -> (T, T) {
        if self.of_items != 0 { (item, line) } else { (line, item) }
    }

    /// The source of a tile of items, addressed by an entry and a place on the other axis.
    #[inline(always)]
    pub(super) fn source(&self, src: &Lines, tile: &Tile) -> Lines {
        let (_, other) = self.selected_first((tile.line, tile.slot));
        let (line_stride, item_stride) = self.selected_first((src.line_stride, src.item_stride));
        Lines { address: src.address + other * item_stride, line_stride, item_stride }
    }

    /// The entries at these places on the selected axis of a tile, clamped to the tile.
    #[inline(always)]
    pub(super) unsafe fn entries<const N: usize>(&self, tile: &Tile, places: [u32; N]) -> [u64; N] {
        let (first, _) = self.selected_first((tile.line, tile.slot));
        let (len, _) = self.selected_first((tile.lines, tile.slots));
        // SAFETY: the index spans that axis of the destination, and so of the tile.
        unsafe { self.index.entries(first, len, places) }
    }
}

kernel_tables! { GatherParams, W in [1 2 4 8 16]:
    gather_dense = dense::<W, { dense_slots_per_thread(size_of::<W>()) }>,
        registers = if size_of::<W>() == 16 { 32 } else { 64 };
    gather_strided = strided::<W>, registers = 64;
    gather_transpose = transposed::<W, { transpose_items_per_thread(size_of::<W>()) }>,
        registers = 64;
}

kernel_tables! { GatherParams, W in [1 4]:
    gather_realign = realigned::<W>, registers = 64;
}

kernel_tables! { GatherParams, I in scaled, O in scaled:
    gather_cast = scaled::<I, O, { vector::<I, O>() }>, registers = 64;
}

#[inline(always)]
unsafe fn dense<W: Pod, const N: usize>(p: Params<GatherParams>) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    let (block, line_tiles) = (block_idx_x(), p.transfer.tiling.line_tiles() as u32);
    let number = match NonZeroU32::new(p.bands) {
        Some(bands) => block % bands * line_tiles + block / bands,
        None => block,
    };
    let (number, index) = (number.into(), &p.selection.index);
    // SAFETY: the launch contract.
    unsafe { aligned::dense::<_, 1, N>(&p.transfer, number, index, Keep::<W>::BITS) }
}

#[inline(always)]
unsafe fn strided<W: Pod>(p: Params<GatherParams>) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    // SAFETY: the launch contract.
    unsafe { strided_tile::<W>(&p.transfer, block_idx_x().into(), &p.selection, p.item_bytes) }
}

#[inline(always)]
unsafe fn transposed<W: Pod, const N: usize>(p: Params<GatherParams>) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    // SAFETY: the launch contract.
    unsafe { transpose::tile::<W, N>(&p.transfer, &p.selection, block_idx_x().into()) }
}

#[inline(always)]
unsafe fn realigned<W>(p: Params<GatherParams>) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    // SAFETY: the launch contract.
    unsafe { realign::copy::<W>(&p.transfer, block_idx_x().into(), &p.selection.index) }
}

#[inline(always)]
unsafe fn scaled<I: Float, O: Float, const V: usize>(p: Params<GatherParams>) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    let (number, cast) = (block_idx_x().into(), Cast::new(p.scale));
    // SAFETY: the launch contract.
    unsafe { cast_tile::<I, O, V>(&p.transfer, number, &p.selection, p.method, cast) }
}

/// Copies one tile of items that lie anywhere, `W` bytes of each at a time.
#[inline(always)]
pub(super) unsafe fn strided_tile<W: Pod>(
    t: &Transfer,
    number: u64,
    Selection { index, of_items }: &Selection,
    item_bytes: u64,
) {
    let own = (number, t.tiling.places::<{ strided_slots_per_thread(false) }>());
    // SAFETY: the launch contract.
    unsafe { aligned::strided(t, own, (*of_items != 0, item_bytes), index, Keep::<W>::BITS) }
}

/// Casts one tile by this [`method`]. A dense slot or a chunk has `V` items.
#[inline(always)]
pub(super) unsafe fn cast_tile<I: Float, O: Float, const V: usize>(
    t: &Transfer,
    number: u64,
    Selection { index, of_items }: &Selection,
    method: u64,
    cast: Cast<I, O>,
) {
    // SAFETY: by the launch contract, the method suits the operands.
    unsafe {
        match method {
            method::DENSE => {
                aligned::dense::<_, V, { dense_slots_per_thread(16) }>(t, number, index, cast);
            }
            method::REALIGN => realign::items::<_, V>(t, number, index, cast),
            _ => {
                let own = (number, t.tiling.places::<{ strided_slots_per_thread(true) }>());
                aligned::strided(t, own, (*of_items != 0, size_of::<O>() as u64), index, cast);
            }
        }
    }
}
