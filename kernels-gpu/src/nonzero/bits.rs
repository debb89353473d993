//! Turns items into bits, which are set for those that are not zero.

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::intrinsics::{load, opaque};
use cumat_device::raw::warp::{ballot, lane_id};

use super::ITEMS_PER_THREAD;
use crate::key::Bits;
use crate::lines::Lines;
use crate::{VECTOR_BYTES, Vector, WARP};

/// One line of items.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Items {
    /// Where they are.
    pub src: Lines,
    /// How many there are.
    pub len: u64,
    /// An item is zero if it has none of these bits.
    pub magnitude: u64,
}

impl Items {
    /// Tests a warp's items, which start at `first`, and gives this lane a bit for each of its own. Those
    /// past the end of the line are zero. `BATCH` loads are in flight at once. The whole warp must make
    /// this call.
    #[inline(always)]
    pub(super) unsafe fn test<W: Bits, const BATCH: usize>(&self, first: u64) -> u32 {
        const WARP_ITEMS: u32 = WARP * ITEMS_PER_THREAD;

        let len = self.len.saturating_sub(first).min(WARP_ITEMS.into()) as u32;
        let src = Lines { address: self.src.at(0, first), ..self.src };
        let is_vectors = (src.item_stride == 1) & src.address.is_multiple_of(VECTOR_BYTES);
        if size_of::<W>() == 1 && is_vectors && len == WARP_ITEMS {
            let own = src.address + u64::from(lane_id() * ITEMS_PER_THREAD);
            // SAFETY: the lane's items all exist, and are two aligned vectors.
            let [low, high] = unsafe { [load(own), load(own + VECTOR_BYTES)] };
            return test_bytes(low) | test_bytes(high) << VECTOR_BYTES;
        }

        // The warp loads each lane's items together, and votes on them. Past the end it loads the last
        // item again, because loads in branches would wait for one another.
        let (mut bits, mut lane) = (0, 0);
        while lane * ITEMS_PER_THREAD < len {
            let own = opaque(lane * ITEMS_PER_THREAD + lane_id());
            let mut items = [W::zeroed(); BATCH];
            for i in 0..BATCH {
                let item = (own + i as u32 * ITEMS_PER_THREAD).min(len - 1);
                // SAFETY: the item is in the line.
                items[i] = unsafe { load(src.at(0, item.into())) };
            }
            for i in 0..BATCH {
                // SAFETY: `len` is the same throughout the warp, so all of it is here.
                let votes =
                    unsafe { ballot(items[i] & W::truncate(self.magnitude) != W::zeroed()) };
                if lane_id().wrapping_sub(lane) == i as u32 {
                    bits = votes;
                }
            }
            lane = opaque(lane + BATCH as u32);
        }
        bits & !u32::MAX.unbounded_shl(len.saturating_sub(lane_id() * ITEMS_PER_THREAD))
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
