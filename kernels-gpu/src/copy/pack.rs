//! Many copies in one launch: pack, unpack, and concat or split of parts that are not thin.
//!
//! Each block takes one tile of one part, so work is divided by bytes. A table in device memory
//! is followed by one word for each tile, naming its part: a search there would cost more than the
//! copy. `pack_W` needs every item's size and address to be a multiple of `W` bytes.
//! `pack_cast_I_O` scales and rounds.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::intrinsics::block_idx_x;

use super::gather::{Selection, cast_tile, strided_tile};
use super::transform::{Cast, Float, Keep, vector};
use super::{
    Transfer, aligned, dense_slots_per_thread, fill, method, realign, transpose,
    transpose_items_per_thread,
};
use crate::Vector;
use crate::element::kernel_tables;
use crate::index::Index;
use crate::table::{Table, WithTable, table_header};

/// One record of the table.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Part {
    /// The first block that works on this part.
    pub first_tile: u64,
    /// A constant from [`method`].
    pub method: u64,
    /// The operands.
    pub transfer: Transfer,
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
    pack_cast = cast::<I, O, { vector::<I, O>() }>, registers = 64;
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
        if method == method::ZERO {
            return fill::tile(&transfer, [0; 4], tile);
        }
        cast_tile::<I, O, V>(&transfer, tile, &Selection::ALL, method, Cast::new(p.header.scale));
    }
}

#[inline(always)]
unsafe fn copy<W: Pod, const ITEMS: usize>(p: Params<PackParams>) {
    // SAFETY: the launch contract. The whole block has the same part, and so takes the same arm.
    unsafe {
        let (part, tile) = find_part(&p);
        let t = &part.transfer;
        match part.method {
            method::DENSE => {
                const N: usize = dense_slots_per_thread(16);
                aligned::dense::<_, 1, N>(t, tile, &Index::IDENTITY, Keep::<Vector>::BITS);
            }
            method::REALIGN => realign::copy::<W>(t, tile, &Index::IDENTITY),
            method::TRANSPOSE => transpose::tile::<W, ITEMS>(t, &Selection::ALL, tile),
            method::STRIDED => strided_tile::<W>(t, tile, &Selection::ALL, p.header.item_bytes),
            _ => fill::tile(t, [0; 4], tile),
        }
    }
}
