//! Gather and copy that scale each float and round it to another type.
//!
//! A slot is a vector of items if both sides allow that, and otherwise one item, which may lie
//! anywhere. Each block takes one tile. An entry out of range gives zeros.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::intrinsics::{block_idx_x, load, store};

use crate::index::Index;
use crate::number::{Bf16, F16, Number};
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

/// Declares a kernel for each source and destination type, and a table of them in that order.
///
/// The body's generic arguments are those types and their [`vector_items`].
macro_rules! cast_kernels {
    ($table:ident: $params:ty, registers = $registers:literal, $body:ident:
     $a:ident $b:ident $c:ident, $d:ident $e:ident $f:ident, $g:ident $h:ident $i:ident,) => {
        cumat_device::kernels! { $params, registers = $registers:
            $a = $body::<f32, f32, 4>, $b = $body::<f32, F16, 4>, $c = $body::<f32, Bf16, 4>,
            $d = $body::<F16, f32, 4>, $e = $body::<F16, F16, 8>, $f = $body::<F16, Bf16, 8>,
            $g = $body::<Bf16, f32, 4>, $h = $body::<Bf16, F16, 8>, $i = $body::<Bf16, Bf16, 8>,
        }

        /// By source type and then destination type, each in the order `f32`, `f16`, `bf16`.
        #[cfg(not(target_arch = "nvptx64"))]
        pub static $table: [[&$crate::Kernel<$params>; 3]; 3] =
            [[&$a, &$b, &$c], [&$d, &$e, &$f], [&$g, &$h, &$i]];
    };
}
pub(crate) use cast_kernels;

cast_kernels! { CASTS: CastParams, registers = 64, cast:
    cast_f32_f32 cast_f32_f16 cast_f32_bf16,
    cast_f16_f32 cast_f16_f16 cast_f16_bf16,
    cast_bf16_f32 cast_bf16_f16 cast_bf16_bf16,
}

/// A float that is scaled as an `f32`.
pub(crate) trait Float: Number<Sum = f32> {}

impl<T: Number<Sum = f32>> Float for T {}

#[inline(always)]
pub(crate) fn convert<I: Float, O: Float, const V: usize>(items: [I; V], scale: f32) -> [O; V] {
    items.map(|item| O::round(item.widen() * scale))
}

#[inline(always)]
unsafe fn cast<I: Float, O: Float, const V: usize>(p: Params<CastParams>) {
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
