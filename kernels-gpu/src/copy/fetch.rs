//! Gather of contiguous lines from host memory, beside other kernels.
//!
//! An SM returns loads in order, so one from the host holds up all that follow it. Hence these are
//! not the scatter kernels: each block keeps an SM to itself, and asks for its entries a tile ahead,
//! so that they arrive with the lines. Blocks stride over the tiles, and a few fill PCIe.
//!
//! They use the packet mover. `fetch_W` needs lines that are aligned to `W` bytes.
//! `fetch_as_half_W` and `fetch_as_f32_W` scale and round floats of `W` bytes. They wait for PCIe, so
//! they have time to tell `f16` from `bf16` at run time.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::intrinsics::{block_idx_x, grid_dim_x, load, store, sync_threads};

use super::packets::packets;
use super::tile::{LinePair, Lookup};
use super::transform::{CastBySize, FloatBits, Keep, Transform, vector};
use super::{PACKET_SLOTS_PER_THREAD as SLOTS, PacketLayout, Transfer};
use crate::check::Checks;
use crate::element::kernel_tables;
use crate::index::Index;
use crate::tiling::Tile;
use crate::{VECTOR_BYTES, Vector};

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
    /// Its granules are the source's.
    pub packets: PacketLayout,
    /// What each item is multiplied by, if it is cast.
    pub scale: f32,
    /// One if a cast reads `bf16`, and otherwise zero.
    pub from_bf16: u32,
    /// Likewise, if it writes `bf16`.
    pub to_bf16: u32,
    /// Zero.
    pub never: u32,
    /// Lists that are checked first.
    pub checks: Checks,
}

kernel_tables! { FetchParams, W in [1 2 4 16]:
    fetch = copy::<W, { vector::<W, W>() }>, registers = 128;
}

kernel_tables! { FetchParams, W in [2 4]:
    fetch_as_half = cast::<W, u16, { vector::<W, u16>() }>, registers = 128;
    fetch_as_f32 = cast::<W, u32, { vector::<W, u32>() }>, registers = 128;
}

#[inline(always)]
unsafe fn copy<W: Pod, const V: usize>(p: Params<FetchParams>) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    // SAFETY: the launch contract.
    unsafe { run::<_, V>(&p, Keep::<W>::BITS) }
}

#[inline(always)]
unsafe fn cast<I: FloatBits, O: FloatBits, const V: usize>(p: Params<FetchParams>) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    // SAFETY: the launch contract.
    unsafe { run::<_, V>(&p, CastBySize::<I, O>::new(p.scale, [p.from_bf16 != 0, p.to_bf16 != 0])) }
}

#[inline(always)]
unsafe fn run<T: Transform, const V: usize>(p: &FetchParams, transform: T) {
    let (mut number, step) = (u64::from(block_idx_x()), u64::from(grid_dim_x()));
    let t = &p.transfer;
    // A constant zero keeps the destination out of the loads' addresses.
    let layout = PacketLayout { granule_masks: [p.packets.granule_masks[0], 0], ..p.packets };
    // SAFETY: the launch contract. Positions are clamped to those that exist.
    unsafe {
        claim_registers(p.never.into());
        let mut positions = [p.positions(number), p.positions(number + step)];
        let mut entries = p.from.lookup(positions[0]);
        while number < p.tiles {
            let next = (p.from.lookup(positions[1]), p.positions(number + 2 * step));
            let lookup = Prefetched { positions: positions[0], entries, limit: p.from.limit };
            packets::<T, V>(t, (number, t.tiling.places()), layout, &lookup, transform);
            (entries, positions) = (next.0, [positions[1], next.1]);
            number += step;
        }
    }
}

/// The lookup of a tile, for this thread's places, when their entries have already been read.
struct Prefetched {
    positions: [u64; SLOTS],
    entries: [u64; SLOTS],
    limit: u64,
}

impl Lookup<SLOTS> for Prefetched {
    #[inline(always)]
    unsafe fn find(
        &self,
        t: &Transfer,
        skipped: [u64; 2],
        _: &Tile,
        _: [u32; SLOTS],
    ) -> [LinePair; SLOTS] {
        let (src, dst) = (t.src.skip(0, skipped[0]), t.dst.skip(0, skipped[1]));
        let has_source = self.entries.map(|entry| entry < self.limit);
        from_fn(|i| LinePair {
            src: src.at(if has_source[i] { self.entries[i] } else { 0 }, 0),
            dst: dst.at(self.positions[i], 0),
            has_source: has_source[i],
            is_written: true,
        })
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
    unsafe fn positions(&self, number: u64) -> [u64; SLOTS] {
        let tiling = &self.transfer.tiling;
        let tile = tiling.tile(number.min(self.tiles - 1));
        // SAFETY: the order spans the lines.
        unsafe { self.order.entries(tile.line, tile.lines, from_fn(|i| tiling.place(i).0)) }
    }
}
