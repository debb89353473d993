//! Gather of contiguous lines from host memory, beside other kernels.
//!
//! A multiprocessor returns loads in order, so one from the host holds up all that follow it. Hence
//! each block keeps a multiprocessor to itself, and asks for its entries a tile ahead, so that they
//! arrive with the lines. Blocks stride over the tiles, and a few fill the link.
//!
//! Slots are laid over the source as in [`route`](crate::route). `fetch_W` needs lines that are
//! aligned to `W` bytes. `fetch_I_O` scales and rounds as [`cast`](crate::cast) does.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::intrinsics::{block_idx_x, grid_dim_x, load, store, sync_threads};

use crate::cast::{Float, convert, vector_items};
use crate::element::kernel_tables;
use crate::index::Index;
use crate::slot::{load_slot, piece_mask, store_slot};
use crate::transfer::Transfer;
use crate::{VECTOR_BYTES, Vector};

/// Slots that a thread moves at once.
pub const FETCH_SLOTS: usize = 4;

/// For each position `p`, line `p` of the destination gets line `from[p]` of the source, or zeros.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct FetchParams {
    /// The operands. The tiling has a line for each position.
    pub transfer: Transfer,
    /// Tiles in the tiling.
    pub tiles: u64,
    /// Lines of the source.
    pub from: Index,
    /// The order in which positions are visited.
    pub order: Index,
    /// The bits of a source line's address that lie within a granule.
    pub granule_mask: u64,
    /// As [`Route::readable`](crate::route::Route::readable).
    pub readable: [u64; 2],
    /// What each item is multiplied by, if it is cast.
    pub scale: f32,
    /// Zero.
    pub never: u32,
}

kernel_tables! { FetchParams, W in [1 2 4 16]:
    fetch = copy::<W>, registers = 128;
}

kernel_tables! { FetchParams, I in scaled, O in scaled:
    fetch_cast = cast::<I, O, { vector_items(size_of::<I>(), size_of::<O>()) }>, registers = 128;
}

/// A slot on its way to the destination.
#[derive(Clone, Copy)]
struct Arrival {
    /// The destination line.
    line: u64,
    /// Where the slot starts in its source line. It may be negative by wrapping.
    offset: u64,
    /// The pieces that are in the line.
    mask: u32,
    has_source: bool,
    slot: Vector,
}

#[inline(always)]
unsafe fn copy<W: Pod>(p: Params<FetchParams>) {
    // SAFETY: the launch contract.
    unsafe { run::<W>(&p, |it| store_slot::<W>(it.line.wrapping_add(it.offset), it.mask, it.slot)) }
}

#[inline(always)]
unsafe fn cast<I: Float, O: Float, const V: usize>(p: Params<FetchParams>) {
    // SAFETY: the launch contract.
    unsafe {
        run::<I>(
            &p,
            #[inline(always)]
            |it| it.store_cast::<I, O, V>(if it.has_source { p.scale } else { 0.0 }),
        );
    }
}

impl Arrival {
    #[inline(always)]
    unsafe fn store_cast<I: Float, O: Float, const V: usize>(self, scale: f32) {
        let (first, size) = (self.offset as i64 >> size_of::<I>().ilog2(), size_of::<O>());
        let vectors: &[[I; V]] = bytemuck::cast_slice(&self.slot);
        for (number, &vector) in vectors.iter().enumerate() {
            let address =
                self.line.wrapping_add_signed((first + (number * V) as i64) * size as i64);
            let (items, mask) = (convert::<I, O, V>(vector, scale), self.mask >> (number * V));
            // SAFETY: only items in the mask are stored, and those are in the line.
            unsafe {
                if (mask.trailing_ones() >= V as u32) & address.is_multiple_of((V * size) as u64) {
                    store(address, items);
                    continue;
                }
                for i in 0..V {
                    if mask >> i & 1 != 0 {
                        store(address.wrapping_add((i * size) as u64), items[i]);
                    }
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn run<W: Pod>(p: &FetchParams, deliver: impl Fn(Arrival)) {
    let (mut number, step) = (u64::from(block_idx_x()), u64::from(grid_dim_x()));
    // SAFETY: the launch contract. Positions are clamped to those that exist.
    unsafe {
        claim_registers(p.never.into());
        let mut positions = [p.positions(number), p.positions(number + step)];
        let mut entries = p.from.lookup(positions[0]);
        while number < p.tiles {
            let next = (p.from.lookup(positions[1]), p.positions(number + 2 * step));
            let arrivals = p.load_tile::<W>(number, positions[0], entries);
            for i in 0..FETCH_SLOTS {
                deliver(arrivals[i]);
            }
            (entries, positions) = (next.0, [positions[1], next.1]);
            number += step;
        }
    }
}

/// Makes a thread need so many registers that a block of [`MAX_THREADS`](crate::MAX_THREADS) leaves
/// room for no other. PTX can only cap them. Shared memory would do too, but shrinks the L1 cache,
/// which holds the loads in flight.
#[inline(always)]
unsafe fn claim_registers(never: u64) {
    if never != 0 {
        // SAFETY: it does not run.
        unsafe {
            let vectors: [Vector; 30] = from_fn(|i| load(never + VECTOR_BYTES * i as u64));
            sync_threads();
            for i in 0..vectors.len() {
                store(never + VECTOR_BYTES * i as u64, vectors[vectors.len() - 1 - i]);
            }
        }
    }
}

impl FetchParams {
    /// The position of each of this thread's slots, in this tile or else the last.
    #[inline(always)]
    unsafe fn positions(&self, number: u64) -> [u64; FETCH_SLOTS] {
        let tiling = &self.transfer.tiling;
        let tile = tiling.tile(number.min(self.tiles - 1));
        // SAFETY: the order spans the lines.
        unsafe { self.order.entries(tile.line, tile.lines, from_fn(|i| tiling.place(i).0)) }
    }

    #[inline(always)]
    unsafe fn load_tile<W: Pod>(
        &self,
        number: u64,
        positions: [u64; FETCH_SLOTS],
        entries: [u64; FETCH_SLOTS],
    ) -> [Arrival; FETCH_SLOTS] {
        let Transfer { src, dst, tiling, line_bytes } = &self.transfer;
        let tile = tiling.tile(number);
        from_fn(|i| {
            let (place, has_source) = (tiling.place(i), entries[i] < self.from.limit);
            let line = src.at(if has_source { entries[i] } else { 0 }, 0);
            let offset = (tile.slot + u64::from(place.1)) * VECTOR_BYTES;
            let offset = offset.wrapping_sub(line & self.granule_mask);
            let mask = if tile.contains(place) { piece_mask::<W>(offset, *line_bytes) } else { 0 };
            let wanted = if has_source { mask } else { 0 };
            // SAFETY: those are pieces of a line that exists.
            let slot = unsafe { load_slot::<W>(line.wrapping_add(offset), wanted, self.readable) };
            Arrival { line: dst.at(positions[i], 0), offset, mask, has_source, slot }
        })
    }
}
