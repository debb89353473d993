//! Scatter-add of the groups that have one member. Most do, and a thread can take several at once.

use core::array::from_fn;

use cumat_device::Params;
use cumat_device::intrinsics::block_idx_x;
use cumat_device::operator::{Addend, Words};

use super::{SumParams, slot_items};
use crate::element::kernel_tables;
use crate::number::{Accumulator, Number};

/// Slots that a thread takes. The tiling has a line for each position.
pub const fn singles_per_thread(has_vectors: bool) -> usize {
    if has_vectors { 4 } else { 2 }
}

kernel_tables! { SumParams, T in summed:
    add_vectors = add::<T, { slot_items::<T>() }, true, { singles_per_thread(true) }>,
        registers = 96;
    add_items = add::<T, { slot_items::<T>() }, false, { singles_per_thread(false) }>,
        registers = 96;
}

#[inline(always)]
unsafe fn add<T: Number, const V: usize, const VECTORS: bool, const N: usize>(
    p: Params<SumParams>,
) {
    let tile = p.tiling.tile(block_idx_x().into());
    let places: [_; N] = from_fn(|i| p.tiling.place(i));
    let slots = places.map(|(_, slot)| p.slot::<V, VECTORS>(tile.slot + u64::from(slot)));
    let lines = places.map(|(line, _)| line);
    // SAFETY: the launch contract. Only a position that is a whole group has the next as its end,
    // and its target is in range and nobody else's.
    unsafe {
        let ends = p.ends.entries(tile.line, tile.lines, lines);
        let members = p.members.entries(tile.line, tile.lines, lines);
        let targets = p.targets.entries(tile.line, tile.lines, lines).map(|it| p.dst.at(it, 0));
        let is_single: [_; N] = from_fn(|i| {
            tile.contains(places[i]) & (ends[i] == tile.line + u64::from(lines[i]) + 1)
        });
        let mut pairs = [([T::zeroed(); V], [T::zeroed(); V]); N];
        for i in 0..N {
            if is_single[i] {
                let term = slots[i].load(p.src.at(members[i], 0), p.src.item_stride);
                pairs[i] = (slots[i].load(targets[i], p.dst.item_stride), term);
            }
        }
        for i in 0..N {
            if is_single[i] {
                let ((old, term), scale) = (pairs[i], Words::from_words(p.scale));
                let new = from_fn(|j| T::round(old[j].widen().plus(term[j].widen().times(scale))));
                slots[i].store(targets[i], p.dst.item_stride, new);
            }
        }
    }
}
