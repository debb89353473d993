//! Gather, and copy as the gather with no index.
//!
//! | Kernel | For | Slot |
//! |---|---|---|
//! | `gather_dense_W` | contiguous lines, everything aligned to `W` bytes | `W` bytes |
//! | `gather_realign_W` | long contiguous lines, aligned to only `W` bytes | 16 bytes of the destination |
//! | `gather_transpose_W` | `W`-byte items, in opposite storage orders | an item |
//! | `gather_strided_W` | anything else, with items aligned to `W` bytes | an item |
//!
//! Each block takes one tile. An entry out of range gives zeros.

pub(crate) mod pieces;
pub(crate) mod realign;
pub(crate) mod transpose;

use bytemuck::{Pod, Zeroable};
use cumat_device::intrinsics::block_idx_x;
use cumat_device::{Params, kernels};
pub use pieces::{STRIDED_ITEMS_PER_THREAD, pieces_per_thread};
pub use realign::{CHUNKS_PER_THREAD, chunks_per_line};
pub use transpose::{transpose_covers, transpose_items_per_thread, transpose_shared_bytes};

use crate::Vector;
use crate::index::Index;
use crate::tiling::Tile;
use crate::transfer::{Side, Transfer};

/// Parameters of every gather kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct GatherParams {
    /// The operands.
    pub transfer: Transfer,
    /// Which source line or item each destination line or item comes from.
    pub selection: Selection,
    /// The size of an item, for the strided kernels.
    pub item_bytes: u64,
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
    fn selected_first<T>(&self, (line, item): (T, T)) -> (T, T) {
        if self.of_items != 0 { (item, line) } else { (line, item) }
    }

    /// The source of a tile of items, addressed by an entry and a place on the other axis.
    #[inline(always)]
    fn source(&self, src: &Side, tile: &Tile) -> Side {
        let (_, other) = self.selected_first((tile.line, tile.slot));
        let (line_stride, item_stride) = self.selected_first((src.line_stride, src.item_stride));
        Side { address: src.address + other * item_stride, line_stride, item_stride }
    }

    /// The entries at these places on the selected axis of a tile, clamped to the tile.
    #[inline(always)]
    unsafe fn entries<const N: usize>(&self, tile: &Tile, places: [u32; N]) -> [u64; N] {
        let (first, _) = self.selected_first((tile.line, tile.slot));
        let (len, _) = self.selected_first((tile.lines, tile.slots));
        // SAFETY: the index spans that axis of the destination, and so of the tile.
        unsafe { self.index.entries(first, len, places) }
    }
}

kernels! { GatherParams, registers = 32:
    gather_dense_16 = dense::<Vector, { pieces_per_thread(16) }>,
}

kernels! { GatherParams, registers = 64:
    gather_dense_1 = dense::<u8, { pieces_per_thread(1) }>,
    gather_dense_2 = dense::<u16, { pieces_per_thread(2) }>,
    gather_dense_4 = dense::<u32, { pieces_per_thread(4) }>,
    gather_dense_8 = dense::<u64, { pieces_per_thread(8) }>,
    gather_realign_1 = realigned::<u8>,
    gather_realign_4 = realigned::<u32>,
    gather_transpose_1 = transposed::<u8, { transpose_items_per_thread(1) }>,
    gather_transpose_2 = transposed::<u16, { transpose_items_per_thread(2) }>,
    gather_transpose_4 = transposed::<u32, { transpose_items_per_thread(4) }>,
    gather_transpose_8 = transposed::<u64, { transpose_items_per_thread(8) }>,
    gather_transpose_16 = transposed::<Vector, { transpose_items_per_thread(16) }>,
    gather_strided_1 = strided::<u8>,
    gather_strided_2 = strided::<u16>,
    gather_strided_4 = strided::<u32>,
    gather_strided_8 = strided::<u64>,
    gather_strided_16 = strided::<Vector>,
}

#[inline(always)]
unsafe fn dense<W: Pod, const N: usize>(p: Params<GatherParams>) {
    // SAFETY: the launch contract.
    unsafe { pieces::dense::<W, N>(&p.transfer, &p.selection.index, block_idx_x().into()) }
}

#[inline(always)]
unsafe fn realigned<W: Pod>(p: Params<GatherParams>) {
    // SAFETY: the launch contract.
    unsafe { realign::tile::<W>(&p.transfer, &p.selection.index, block_idx_x().into()) }
}

#[inline(always)]
unsafe fn transposed<W: Pod, const N: usize>(p: Params<GatherParams>) {
    // SAFETY: the launch contract.
    unsafe { transpose::tile::<W, N>(&p.transfer, &p.selection, block_idx_x().into()) }
}

#[inline(always)]
unsafe fn strided<W: Pod>(p: Params<GatherParams>) {
    // SAFETY: the launch contract.
    unsafe { pieces::strided::<W>(&p.transfer, &p.selection, p.item_bytes, block_idx_x().into()) }
}
