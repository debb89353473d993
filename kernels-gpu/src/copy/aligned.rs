//! The dense and strided movers, whose slots are single aligned accesses.

use bytemuck::Zeroable;
use cumat_device::raw::intrinsics::{load, store};

use super::Transfer;
use super::tile::{LinePair, Lookup, Mover, copy_tile};
use super::transform::Transform;

/// Dense slots of `width` bytes that a thread moves at once: enough loads in flight to hide the
/// memory's latency.
pub const fn dense_slots_per_thread(width: usize) -> usize {
    if width >= 8 { 4 } else { 8 }
}

/// Strided items that a thread moves at once. Those of a cast are small.
pub const fn strided_slots_per_thread(casts: bool) -> usize {
    if casts { 8 } else { 4 }
}

/// Copies one tile of contiguous lines, in aligned slots of `V` items.
#[inline(always)]
pub(super) unsafe fn dense<T: Transform, const V: usize, const N: usize>(
    t: &Transfer,
    number: u64,
    lookup: &impl Lookup<N>,
    transform: T,
) {
    let (tile, strides) = (t.tiling.tile(number), T::BYTES.map(|bytes| bytes * V as u64));
    let mover = Aligned::<T, V> { transform, first: tile.slot, strides, piece: 0, last_piece: 0 };
    // SAFETY: by the launch contract, each slot is aligned and within its line.
    unsafe { copy_tile(t, &tile, t.tiling.places(), lookup, mover) }
}

/// Copies one tile of items that lie anywhere. Each has `item_bytes`, and is moved in pieces of the
/// transform's type.
///
/// If the transfer `is_turned`, its lines are the columns of what the lookup selects from. That lets
/// neighbouring threads write down a column.
#[inline(always)]
pub(super) unsafe fn strided<T: Transform, const N: usize>(
    t: &Transfer,
    (number, places): (u64, [(u32, u32); N]),
    (is_turned, item_bytes): (bool, u64),
    lookup: &impl Lookup<N>,
    transform: T,
) {
    let tile = t.tiling.tile(number).turned_if(is_turned);
    let places = places.map(|(line, slot)| if is_turned { (slot, line) } else { (line, slot) });
    let t = Transfer { src: t.src.turned_if(is_turned), dst: t.dst.turned_if(is_turned), ..*t };
    let (strides, last_piece) = ([t.src.item_stride, t.dst.item_stride], item_bytes - T::BYTES[1]);
    let mover = Aligned::<T, 1> { transform, first: tile.slot, strides, piece: 0, last_piece };
    // SAFETY: by the launch contract, each item is whole aligned pieces.
    unsafe { copy_tile(&t, &tile, places, lookup, mover) }
}

struct Aligned<T, const V: usize> {
    transform: T,
    /// The tile's first slot.
    first: u64,
    /// Bytes from one slot to the next, in the source and in the destination.
    strides: [u64; 2],
    /// Where the piece that is being moved starts in its slot, and where the last does.
    piece: u64,
    last_piece: u64,
}

impl<T: Transform, const V: usize> Aligned<T, V> {
    #[inline(always)]
    fn address(&self, line: u64, slot: u32, stride: u64) -> u64 {
        line.wrapping_add(u64::from(slot).wrapping_mul(stride)).wrapping_add(self.piece)
    }
}

impl<T: Transform, const V: usize> Mover for Aligned<T, V> {
    type Loaded = [T::In; V];

    #[inline(always)]
    fn skipped(&self) -> [u64; 2] {
        self.strides.map(|stride| self.first.wrapping_mul(stride))
    }

    #[inline(always)]
    unsafe fn load(&self, pair: LinePair, slot: u32) -> Self::Loaded {
        match pair.is_written & pair.has_source {
            // SAFETY: the source line exists, and the slot is in it.
            true => unsafe { load(self.address(pair.src, slot, self.strides[0])) },
            false => Zeroable::zeroed(),
        }
    }

    #[inline(always)]
    unsafe fn store(&self, pair: LinePair, slot: u32, loaded: &Self::Loaded) {
        if pair.is_written {
            let items = self.transform.apply(*loaded, pair.has_source);
            // SAFETY: the destination line exists, and the slot is in it.
            unsafe { store(self.address(pair.dst, slot, self.strides[1]), items) };
        }
    }

    #[inline(always)]
    fn next_piece(&mut self) -> bool {
        self.piece += T::BYTES[1];
        self.piece <= self.last_piece
    }
}
