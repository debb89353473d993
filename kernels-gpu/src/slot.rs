//! Moving 16 bytes of a line at once where that is possible, and in pieces of `W` where it is not.
//!
//! `W` is 1, 2 or 4 bytes, or the whole [`Vector`]. Bit `i` of a mask stands for piece `i`.

use bytemuck::Pod;
use cumat_device::intrinsics::{load, store};

use crate::{VECTOR_BYTES, Vector};

const fn pieces<W>() -> usize {
    size_of::<Vector>() / size_of::<W>()
}

#[inline(always)]
fn is_whole<W>(address: u64, mask: u32) -> bool {
    (mask == (1 << pieces::<W>()) - 1) & is_aligned::<W>(address)
}

#[inline(always)]
fn is_aligned<W>(address: u64) -> bool {
    pieces::<W>() == 1 || address.is_multiple_of(VECTOR_BYTES)
}

/// The pieces of the slot at `offset` that lie within a line. The offset may be negative by wrapping.
#[inline(always)]
pub(crate) fn piece_mask<W>(offset: u64, line_bytes: u64) -> u32 {
    if pieces::<W>() == 1 {
        return (offset < line_bytes).into();
    }
    let before = |end: u64| {
        let bytes = (end.wrapping_sub(offset) as i64).clamp(0, VECTOR_BYTES as i64) as u32;
        (1u32 << (bytes / size_of::<W>() as u32)) - 1
    };
    before(line_bytes) & !before(0)
}

/// Loads the pieces in `mask`, or zeros if there are none. The others are arbitrary.
///
/// They may be read too if they are in `start..end`.
#[inline(always)]
pub(crate) unsafe fn load_slot<W: Pod>(address: u64, mask: u32, [start, end]: [u64; 2]) -> Vector {
    let is_readable = (start <= address) & (address.saturating_add(VECTOR_BYTES) <= end);
    let mut slot = [0; 4];
    // SAFETY: the caller vouches for what may be read.
    unsafe {
        if is_whole::<W>(address, mask) | (is_readable & (mask != 0) & is_aligned::<W>(address)) {
            return load(address);
        }
        for i in 0..pieces::<W>() {
            let piece = address.wrapping_add((i * size_of::<W>()) as u64);
            match size_of::<W>() {
                _ if mask >> i & 1 == 0 => {}
                1 => slot[i / 4] |= u32::from(load::<u8>(piece)) << (8 * (i % 4)),
                2 => slot[i / 2] |= u32::from(load::<u16>(piece)) << (16 * (i % 2)),
                4 => slot[i] = load(piece),
                _ => {}
            }
        }
    }
    slot
}

/// Stores the pieces in `mask`.
#[inline(always)]
pub(crate) unsafe fn store_slot<W: Pod>(address: u64, mask: u32, slot: Vector) {
    // SAFETY: the caller vouches for those pieces.
    unsafe {
        if is_whole::<W>(address, mask) {
            return store(address, slot);
        }
        for i in 0..pieces::<W>() {
            let piece = address.wrapping_add((i * size_of::<W>()) as u64);
            match size_of::<W>() {
                _ if mask >> i & 1 == 0 => {}
                1 => store(piece, (slot[i / 4] >> (8 * (i % 4))) as u8),
                2 => store(piece, (slot[i / 2] >> (16 * (i % 2))) as u16),
                4 => store(piece, slot[i]),
                _ => {}
            }
        }
    }
}
