//! Gather and copy that scale each float and round it to another type.
//!
//! A slot is a vector of items if both sides allow that, and otherwise one item, which may lie
//! anywhere. Each block takes one tile. An entry out of range gives zeros.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::intrinsics::{block_idx_x, load, store};

use crate::element::kernel_tables;
use crate::index::Index;
use crate::number::Number;
use crate::transfer::{Side, Transfer};

/// Items in a vector: 16 bytes of the wider type.
pub const fn vector_items(src_bytes: usize, dst_bytes: usize) -> usize {
    16 / if src_bytes > dst_bytes { src_bytes } else { dst_bytes }
}

/// Slots that a thread moves at once.
pub const fn slots_per_thread(has_vectors: bool) -> usize {
    if has_vectors { 4 } else { 8 }
}

/// Parameters of the cast kernels.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CastParams {
    /// The operands. Their item strides are from one slot to the next.
    pub transfer: Transfer,
    /// Which source line each destination line comes from.
    pub index: Index,
    /// What each item is multiplied by.
    pub scale: f32,
    /// Not zero if slots are vectors.
    pub has_vectors: u32,
}

kernel_tables! { CastParams, I in scaled, O in scaled:
    cast = cast_tile::<I, O, { vector_items(size_of::<I>(), size_of::<O>()) }>, registers = 64;
}

/// A float that is scaled as an `f32`.
pub(crate) trait Float: Number<Sum = f32> {}

impl<T: Number<Sum = f32>> Float for T {}

#[inline(always)]
pub(crate) fn convert<I: Float, O: Float, const V: usize>(items: [I; V], scale: f32) -> [O; V] {
    items.map(|item| O::round(item.widen() * scale))
}

#[inline(always)]
unsafe fn cast_tile<I: Float, O: Float, const V: usize>(p: Params<CastParams>) {
    // SAFETY: the launch contract.
    unsafe { p.tile::<I, O, V>(block_idx_x().into()) }
}

impl CastParams {
    /// Converts one tile.
    #[inline(always)]
    pub(crate) unsafe fn tile<I: Float, O: Float, const V: usize>(&self, number: u64) {
        // SAFETY: the launch contract.
        unsafe {
            match self.has_vectors {
                0 => self.slots::<I, O, 1, { slots_per_thread(false) }>(number),
                _ => self.slots::<I, O, V, { slots_per_thread(true) }>(number),
            }
        }
    }

    #[inline(always)]
    unsafe fn slots<I: Float, O: Float, const V: usize, const N: usize>(&self, number: u64) {
        let Self { transfer: t, index, scale, .. } = self;
        let tile = t.tiling.tile(number);
        let (src, dst) = (Side { address: t.src.at(0, tile.slot), ..t.src }, t.dst.within(&tile));
        let places: [_; N] = from_fn(|i| t.tiling.place(i));
        // SAFETY: places are checked against the tile, and entries against the source.
        unsafe {
            let entries = index.entries(tile.line, tile.lines, places.map(|(line, _)| line));
            let has_source = entries.map(|entry| entry < index.limit);
            let mut slots = [[I::zeroed(); V]; N];
            for i in 0..N {
                if tile.contains(places[i]) & has_source[i] {
                    slots[i] = load(src.at(entries[i], places[i].1.into()));
                }
            }
            for i in 0..N {
                if tile.contains(places[i]) {
                    // A missing line stays zero, whatever the scale.
                    let scale = if has_source[i] { *scale } else { 0.0 };
                    store(dst.at_place(places[i]), convert::<I, O, V>(slots[i], scale));
                }
            }
        }
    }
}
