//! The test for items that are not zero.

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::filter::Predicate;
use cumat_device::algorithm::{Global, Load, Memory, Place, Strided};
use cumat_device::raw::warp::lane_id;

use super::ITEMS_PER_THREAD;
use crate::key::Bits;
use crate::lines::Lines;
use crate::{VECTOR_BYTES, Vector, WARP};

/// One line of items, of any width.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Mask {
    /// Where they are.
    pub items: Lines,
    /// An item is zero if it has none of these bits.
    pub magnitude: u64,
}

impl Mask {
    /// Keeps the items that are not zero, which are `W`s.
    #[inline(always)]
    pub fn is_nonzero<W: Bits>(&self) -> impl Predicate + use<W> {
        IsNonzero { items: self.items.typed(), magnitude: W::truncate(self.magnitude) }
    }
}

#[derive(Clone, Copy)]
struct IsNonzero<W> {
    items: Strided<W>,
    magnitude: W,
}

impl<W: Bits> IsNonzero<W> {
    #[inline(always)]
    fn one_by_one(self) -> impl Predicate {
        self.items.map(move |item, _| item & self.magnitude != W::zeroed())
    }
}

impl<W: Bits> Predicate for IsNonzero<W> {
    #[inline(always)]
    unsafe fn test<const N: usize, const K: usize>(&self, first: u64, len: u32) -> u32 {
        // Counting from the warp's first item keeps the positions in 32 bits.
        let items = Strided { origin: self.items.at(Place { line: 0, item: first }), ..self.items };
        let is_vectors =
            (items.item_stride == 1) & items.origin.address().is_multiple_of(VECTOR_BYTES);
        let is_whole = N as u32 == ITEMS_PER_THREAD && len == WARP * ITEMS_PER_THREAD;
        if size_of::<W>() == 1 && is_vectors && is_whole {
            let own = items.origin.byte_add((lane_id() * ITEMS_PER_THREAD).into());
            // SAFETY: the lane's items all exist, and are two aligned vectors.
            let [low, high] = unsafe { Global::read_wide(own.cast::<[Vector; 2]>()) };
            return test_bytes(low) | test_bytes(high) << VECTOR_BYTES;
        }
        // SAFETY: these are the same items, and the whole warp takes this way.
        unsafe { Self { items, ..*self }.one_by_one().test::<N, K>(0, len) }
    }

    #[inline(always)]
    unsafe fn keeps_on_host(&self, position: u64) -> bool {
        // SAFETY: the caller vouches for the item.
        unsafe { self.one_by_one().keeps_on_host(position) }
    }
}

/// A bit for each byte, which is set if the byte is not zero.
#[inline(always)]
fn test_bytes(bytes: Vector) -> u32 {
    const LOW_BITS: u32 = 0x7f7f_7f7f;
    /// Multiplying by this brings the top bits of four bytes together, at the top.
    const COLLECT: u32 = 1 << 21 | 1 << 14 | 1 << 7 | 1;
    let mut bits = 0;
    for i in 0..bytes.len() {
        let top_bits = (((bytes[i] & LOW_BITS) + LOW_BITS) | bytes[i]) & !LOW_BITS;
        bits |= top_bits.wrapping_mul(COLLECT) >> 28 << (4 * i);
    }
    bits
}
