//! Fills the lines that a gather found no source for.
//!
//! Each warp takes one tile, of at most 32 lines. It reads their entries in one load, which is all
//! that it does if none is out of range. `fill_missing_W` stores `W` bytes at a time, and needs
//! everything aligned to that.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::intrinsics::{block_dim_x, block_idx_x, load, opaque, store};
use cumat_device::raw::warp::{ballot, lane_id, warp_id};

use crate::element::kernel_tables;
use crate::index::Index;
use crate::lines::Lines;
use crate::tiling::Tiling;
use crate::{Vector, WARP};

/// An item that stands in for one that is missing.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Filler {
    /// The address of its bytes, or zero if `pattern` has them.
    pub address: u64,
    /// It starts with the bytes of every piece.
    pub pattern: Vector,
}

impl Filler {
    /// Writes it to a place of as many `bytes`, which no other thread touches. Both are whole, aligned `W`s.
    #[inline(always)]
    pub(crate) unsafe fn write<W: Pod>(&self, place: u64, bytes: u64) {
        let pattern = bytemuck::cast::<Vector, [u8; 16]>(self.pattern);
        let pattern: W = bytemuck::pod_read_unaligned(&pattern[..size_of::<W>()]);
        if (self.address == 0) & (bytes == size_of::<W>() as u64) {
            // SAFETY: the place is one aligned store.
            return unsafe { store(place, pattern) };
        }
        let mut piece = 0;
        while piece < bytes {
            // SAFETY: both the place and the item have this piece.
            unsafe {
                store(
                    place + piece,
                    if self.address == 0 { pattern } else { load(self.address + piece) },
                )
            };
            piece += u64::from(opaque(size_of::<W>() as u32));
        }
    }
}

/// Parameters of `fill_missing`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct MissingParams {
    /// An entry for each line.
    pub index: Index,
    /// The gather's destination, whose items are the slots.
    pub dst: Lines,
    /// Its lines and slots.
    pub tiling: Tiling,
    /// The size of a slot.
    pub slot_bytes: u64,
    /// What each slot gets.
    pub fill: Filler,
    /// The base-2 logarithm of how many lanes share a line, up to all 32.
    pub lanes_log2: u64,
}

kernel_tables! { MissingParams, W in [1 2 4 8 16]:
    fill_missing = fill_tile::<W>, registers = if size_of::<W>() == 16 { 40 } else { 32 };
}

#[inline(always)]
unsafe fn fill_tile<W: Pod>(p: Params<MissingParams>) {
    let number = u64::from(block_idx_x()) * u64::from(block_dim_x() / WARP) + u64::from(warp_id());
    if p.tiling.origin(number).0 >= p.tiling.lines() {
        return;
    }
    let tile = p.tiling.tile(number);
    // SAFETY: each line of the tile has an entry, and the whole warp has the same tile.
    let missing = unsafe {
        let [entry] = p.index.entries(tile.line, tile.lines, [lane_id()]);
        ballot((entry >= p.index.limit) & (lane_id() < tile.lines))
    };
    let (dst, lanes) = (p.dst.within(&tile), 1 << p.lanes_log2);
    let mut line = lane_id() >> p.lanes_log2;
    while missing.unbounded_shr(line) != 0 {
        let mut slot = lane_id() & (lanes - 1);
        while (missing >> line & 1 != 0) & (slot < tile.slots) {
            // SAFETY: the slot is in the tile, and only this lane gets to it.
            unsafe { p.fill.write::<W>(dst.at_place((line, slot)), p.slot_bytes) };
            slot += lanes;
        }
        line += WARP >> p.lanes_log2;
    }
}
