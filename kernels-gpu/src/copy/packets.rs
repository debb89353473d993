//! The packet mover, for contiguous lines that cross PCIe.
//!
//! No cache merges accesses to host memory: each of a warp's becomes packets of its own. So slots of
//! 16 bytes are laid over aligned *granules* of one side's memory, not over its lines, and a warp
//! asks for each 128-byte packet once and whole. Where a slot is misaligned on the other side, or
//! hangs over the end of its line, it is moved item by item.

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::intrinsics::load;

use super::Transfer;
use super::tile::{LinePair, Lookup, Mover, copy_tile, store_items};
use super::transform::Transform;
use crate::{VECTOR_BYTES, Vector};

/// Slots that a thread moves at once.
pub const PACKET_SLOTS_PER_THREAD: usize = 4;

/// How slots are laid over lines.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PacketLayout {
    /// The bits of a source line's address that lie within a granule, and of a destination line's.
    /// One of the two is zero: the second, in a cast.
    pub granule_masks: [u64; 2],
    /// Addresses around the source's lines that hold only other lines of it. A slot in them is read
    /// whole, since each item would be a packet of its own.
    pub readable: [u64; 2],
}

/// Copies one tile. The transform reads items of 1, 2, 4 or 16 bytes, and a store takes up to `V`.
///
/// The source's address can decide which slots cover a line, so the lookup must give a line with no
/// source that of the first line.
#[inline(always)]
pub(super) unsafe fn packets<T: Transform, const V: usize>(
    t: &Transfer,
    (number, places): (u64, [(u32, u32); PACKET_SLOTS_PER_THREAD]),
    layout: PacketLayout,
    lookup: &impl Lookup<PACKET_SLOTS_PER_THREAD>,
    transform: T,
) {
    let tile = t.tiling.tile(number);
    let mover = Packets::<T, V> { transform, layout, first: tile.slot, line_bytes: t.line_bytes };
    // SAFETY: by the launch contract, the lines are contiguous and their items aligned.
    unsafe { copy_tile(t, &tile, places, lookup, mover) }
}

struct Packets<T, const V: usize> {
    transform: T,
    layout: PacketLayout,
    /// The tile's first slot.
    first: u64,
    line_bytes: u64,
}

/// A slot between its loads and its stores.
#[derive(Zeroable)]
struct Slot {
    /// Where its first item goes, which may be before the line.
    dst: u64,
    /// The items that are in the line.
    mask: u32,
    bits: Vector,
}

impl<T: Transform, const V: usize> Mover for Packets<T, V> {
    type Loaded = Slot;

    #[inline(always)]
    fn skipped(&self) -> [u64; 2] {
        [0; 2]
    }

    #[inline(always)]
    unsafe fn load(&self, pair: LinePair, slot: u32) -> Slot {
        let PacketLayout { granule_masks: [src_mask, dst_mask], readable } = self.layout;
        let lead = pair.src & src_mask | pair.dst & dst_mask;
        let offset = ((self.first + u64::from(slot)) * VECTOR_BYTES).wrapping_sub(lead);
        let mask = if pair.is_written { item_mask::<T::In>(offset, self.line_bytes) } else { 0 };
        let wanted = if pair.has_source { mask } else { 0 };
        // SAFETY: those are items of a line that exists.
        let bits = unsafe { load_slot::<T::In>(pair.src.wrapping_add(offset), wanted, readable) };
        let dst = pair.dst.wrapping_add_signed(match T::BYTES {
            [from, to] if from == to => offset as i64,
            [from, to] => (offset as i64 >> from.ilog2()) * to as i64,
        });
        Slot { dst, mask, bits }
    }

    #[inline(always)]
    unsafe fn store(&self, pair: LinePair, _: u32, slot: &Slot) {
        let bytes = V as u64 * T::BYTES[1];
        let vectors: &[[T::In; V]] = bytemuck::cast_slice(&slot.bits);
        for i in 0..vectors.len() {
            let address = slot.dst.wrapping_add(i as u64 * bytes);
            let (items, mask) = (self.transform.apply(vectors[i], pair.has_source), slot.mask);
            // SAFETY: only items in the mask are stored, and those are in the line.
            unsafe { store_items(address, address.is_multiple_of(bytes), items, mask >> (i * V)) };
        }
    }
}

const fn slot_items<W>() -> usize {
    size_of::<Vector>() / size_of::<W>()
}

/// The items of the slot at `offset` that lie within a line. The offset may be negative by wrapping.
#[inline(always)]
fn item_mask<W>(offset: u64, line_bytes: u64) -> u32 {
    if slot_items::<W>() == 1 {
        return (offset < line_bytes).into();
    }
    let before = |end: u64| {
        let bytes = (end.wrapping_sub(offset) as i64).clamp(0, VECTOR_BYTES as i64) as u32;
        (1u32 << (bytes / size_of::<W>() as u32)) - 1
    };
    before(line_bytes) & !before(0)
}

/// Loads the items in `mask`, or zeros if there are none. The others are arbitrary.
///
/// They may be read too if they are in `start..end`.
#[inline(always)]
unsafe fn load_slot<W: Pod>(address: u64, mask: u32, [start, end]: [u64; 2]) -> Vector {
    let is_aligned = slot_items::<W>() == 1 || address.is_multiple_of(VECTOR_BYTES);
    let is_whole = mask == (1 << slot_items::<W>()) - 1;
    let is_readable = (start <= address) & (address.saturating_add(VECTOR_BYTES) <= end);
    let mut slot = [0; 4];
    // SAFETY: the caller's mask and range hold only bytes that it may read.
    unsafe {
        if (is_whole & is_aligned) | (is_readable & (mask != 0) & is_aligned) {
            return load(address);
        }
        for i in 0..slot_items::<W>() {
            let item = address.wrapping_add((i * size_of::<W>()) as u64);
            match size_of::<W>() {
                _ if mask >> i & 1 == 0 => {}
                1 => slot[i / 4] |= u32::from(load::<u8>(item)) << (8 * (i % 4)),
                2 => slot[i / 2] |= u32::from(load::<u16>(item)) << (16 * (i % 2)),
                4 => slot[i] = load(item),
                _ => {}
            }
        }
    }
    slot
}
