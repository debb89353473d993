//! Gathers single items, each by an index of its own. An entry out of range gives a chosen item.
//!
//! Slots are the destination's items, and each block takes one tile. `take_along_W` moves an item
//! in pieces of `W` bytes, and needs everything aligned to that.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::intrinsics::{block_idx_x, load, store};

use crate::check::Note;
use crate::copy::missing::Filler;
use crate::element::kernel_tables;
use crate::index::load_integers;
use crate::lines::Lines;
use crate::tiling::Tiling;

/// Items that a thread moves at once.
pub const ITEMS_PER_THREAD: usize = 4;

/// Parameters of every take kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct TakeParams {
    /// For each item of `dst`, the first of those that it is picked from. One stride is zero.
    pub src: Lines,
    /// Bytes between the items that an entry picks from.
    pub entry_stride: u64,
    /// An entry for each item of `dst`, read as unsigned.
    pub entries: Lines,
    /// Bytes in an entry: 4 or 8.
    pub entry_width: u64,
    /// Entries from here up are out of range.
    pub limit: u64,
    /// What is written.
    pub dst: Lines,
    /// Its lines and items.
    pub tiling: Tiling,
    /// The size of an item.
    pub item_bytes: u64,
    /// Receives the first entry that is out of range.
    pub note: Note,
    /// What a line, and an item, add to the position that is reported.
    pub position_steps: [u64; 2],
    /// What an entry out of range gives.
    pub fill: Filler,
}

kernel_tables! { TakeParams, W in [1 2 4 8 16]:
    take_along = take_tile::<W>, registers = if size_of::<W>() >= 8 { 64 } else { 48 };
}

#[inline(always)]
unsafe fn take_tile<W: Pod>(p: Params<TakeParams>) {
    const N: usize = ITEMS_PER_THREAD;
    let tile = p.tiling.tile(block_idx_x().into());
    let (src, list, dst) = (p.src.within(&tile), p.entries.within(&tile), p.dst.within(&tile));
    let places = p.tiling.places::<N>();
    let is_inside = |i: usize| tile.contains(places[i]);
    let entry_at = |i: usize| if is_inside(i) { list.at_place(places[i]) } else { list.address };
    // SAFETY: each place in the tile has an entry, and the first stands in for those outside.
    let entries: [u64; N] = unsafe { load_integers(from_fn(entry_at), p.entry_width) };
    for i in 0..N {
        if is_inside(i) & (entries[i] >= p.limit) {
            // SAFETY: the launch contract. Only this thread has the item's place.
            unsafe {
                p.note.report(tile.position(places[i], p.position_steps), entries[i]);
                p.fill.write::<W>(dst.at_place(places[i]), p.item_bytes);
            }
        }
    }
    let is_taken = |i: usize| is_inside(i) & (entries[i] < p.limit);
    let mut piece = 0;
    while piece < p.item_bytes {
        let mut pieces = [W::zeroed(); N];
        for i in 0..N {
            if is_taken(i) {
                let item = src.at_place(places[i]) + entries[i] * p.entry_stride;
                // SAFETY: the entry is in range, and the piece is within its item.
                pieces[i] = unsafe { load(item + piece) };
            }
        }
        for i in 0..N {
            if is_taken(i) {
                // SAFETY: the item is in the tile, and only this thread has its place.
                unsafe { store(dst.at_place(places[i]) + piece, pieces[i]) };
            }
        }
        piece += size_of::<W>() as u64;
    }
}
