//! Many copies in one launch: pack, unpack, and concat or split of parts that are not thin.
//!
//! Each block takes one tile of one part, so work is divided by bytes. A table in device memory
//! is followed by one word for each tile, naming its part: a search there would cost more than the
//! copy. `pack_W` needs every item's size and address to be a multiple of `W` bytes.
//! `pack_I_O` scales and rounds as [`cast`](crate::cast) does, by vectors where a part is `DENSE`
//! and by items where it is `STRIDED`.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::intrinsics::block_idx_x;

use crate::cast::{CastParams, Float, vector_items};
use crate::element::kernel_tables;
use crate::gather::{
    Selection, pieces, pieces_per_thread, realign, transpose, transpose_items_per_thread,
};
use crate::index::Index;
use crate::table::{Table, WithTable, table_header};
use crate::transfer::Transfer;
use crate::{Vector, fill};

/// One record of the table.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Part {
    /// The first block that works on this part.
    pub first_tile: u64,
    /// One of the constants of this type.
    pub method: u64,
    /// The operands.
    pub transfer: Transfer,
}

impl Part {
    /// As `gather_dense_16`.
    pub const DENSE: u64 = 0;
    /// As `gather_realign_W`.
    pub const REALIGN: u64 = 1;
    /// As `gather_transpose_W`.
    pub const TRANSPOSE: u64 = 2;
    /// As `gather_strided_W`.
    pub const STRIDED: u64 = 3;
    /// As `fill`, with zeros.
    pub const ZERO: u64 = 4;
}

const PART_WORDS: usize = size_of::<Part>() / 8;

/// What all parts have in common.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PackHeader {
    /// The size of an item, for strided parts.
    pub item_bytes: u64,
    /// What each item is multiplied by, if it is cast.
    pub scale: f32,
    /// Zero.
    pub padding: u32,
}

table_header!(PackHeader);

/// Parameters of the pack kernels.
pub type PackParams = WithTable<PackHeader>;

kernel_tables! { PackParams, W in [1 2 4 8 16]:
    pack = copy::<W, { transpose_items_per_thread(size_of::<W>()) }>, registers = 64;
}

kernel_tables! { PackParams, I in scaled, O in scaled:
    pack_cast = cast::<I, O, { vector_items(size_of::<I>(), size_of::<O>()) }>, registers = 64;
}

/// This block's part, and its tile there.
#[inline(always)]
unsafe fn find_part(p: &Params<PackParams>) -> (Part, u64) {
    let block = u64::from(block_idx_x());
    // SAFETY: the launch contract.
    unsafe {
        let number = match p.address {
            0 => p.search::<PART_WORDS>(block),
            _ => p.words::<1>(p.len * PART_WORDS as u64 + block)[0],
        };
        let part: Part = bytemuck::cast(p.words::<PART_WORDS>(number * PART_WORDS as u64));
        (part, block - part.first_tile)
    }
}

#[inline(always)]
unsafe fn cast<I: Float, O: Float, const V: usize>(p: Params<PackParams>) {
    // SAFETY: the launch contract.
    unsafe {
        let (Part { method, transfer, .. }, tile) = find_part(&p);
        if method == Part::ZERO {
            return fill::tile(&transfer, [0; 4], tile);
        }
        let (scale, has_vectors) = (p.header.scale, (method == Part::DENSE).into());
        CastParams { transfer, index: Index::IDENTITY, scale, has_vectors }.tile::<I, O, V>(tile);
    }
}

#[inline(always)]
unsafe fn copy<W: Pod, const ITEMS: usize>(p: Params<PackParams>) {
    // SAFETY: the launch contract. The whole block has the same part, and so takes the same arm.
    unsafe {
        let (part, tile) = find_part(&p);
        let t = &part.transfer;
        match part.method {
            Part::DENSE => {
                pieces::dense::<Vector, { pieces_per_thread(16) }>(t, &Index::IDENTITY, tile);
            }
            Part::REALIGN => realign::tile::<W>(t, &Index::IDENTITY, tile),
            Part::TRANSPOSE => transpose::tile::<W, ITEMS>(t, &Selection::ALL, tile),
            Part::STRIDED => {
                pieces::strided::<W>(t, &Selection::ALL, p.header.item_bytes, tile);
            }
            _ => fill::tile(t, [0; 4], tile),
        }
    }
}
