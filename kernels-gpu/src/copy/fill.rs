//! Fills contiguous lines with a pattern that repeats every 16 bytes.
//!
//! Slots are the aligned chunks of [`chunks_per_line`](super::chunks_per_line), and each
//! block takes one tile.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::intrinsics::{block_idx_x, store};

use super::realign::WordChunks;
use super::tile::store_items;
use super::{CHUNKS_PER_THREAD, Transfer};
use crate::element::kernels;
use crate::lines::Lines;
use crate::{VECTOR_BYTES, Vector};

/// Parameters of the fill kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct FillParams {
    /// The destination. The source is ignored.
    pub transfer: Transfer,
    /// The bytes of every aligned chunk.
    pub pattern: Vector,
}

kernels! { FillParams, registers = 32:
    fill = fill_tile,
}

#[inline(always)]
unsafe fn fill_tile(p: Params<FillParams>) {
    // SAFETY: the launch contract.
    unsafe { tile(&p.transfer, p.pattern, block_idx_x().into()) }
}

/// Fills one tile.
#[inline(always)]
pub(super) unsafe fn tile(t: &Transfer, pattern: Vector, number: u64) {
    let tile = t.tiling.tile(number);
    let WordChunks { begin, end, .. } = WordChunks::new(&tile, t.line_bytes);
    let dst = Lines { item_stride: VECTOR_BYTES, ..t.dst }.within(&tile);
    for i in 0..CHUNKS_PER_THREAD {
        let (line, slot) = t.tiling.place(i);
        if !tile.contains((line, slot)) {
            continue;
        }
        let start = dst.at_place((line, 0));
        let offset = WordChunks::offset(start, slot);
        let chunk = start.wrapping_add_signed(offset.into());
        let (begin, end) = (begin - offset, end - offset);
        let words = WordChunks::mask(begin, end);
        // SAFETY: only bytes `begin..end` of the chunk are written, and those are in the line.
        unsafe {
            store_items(chunk, true, pattern, words);
            if words != 0b1111 && (begin | end) % 4 != 0 {
                for byte in begin.max(0)..end.min(VECTOR_BYTES as i32) {
                    if words >> (byte / 4) & 1 == 0 {
                        let value = bytemuck::cast::<Vector, u128>(pattern) >> (8 * byte);
                        store(chunk + byte as u64, value as u8);
                    }
                }
            }
        }
    }
}
