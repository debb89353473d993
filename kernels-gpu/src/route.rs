//! Copies of lines with an index on either side: scatter, exchange and cached gather.
//!
//! The host link is so much slower than the GPU that a few blocks fill it. Blocks stride over the
//! tiles, so any grid will do, and a small one leaves the other multiprocessors free to compute.
//!
//! A slot is 16 bytes. Slots are laid over the *granules* of one side's memory, not over its lines,
//! so a warp asks for each 128-byte packet of the link once and whole. Where a slot is misaligned or
//! hangs over the end of its line, `route_W` moves it in pieces of `W` bytes. `route_strided_W` takes
//! lines whose items are apart, in slots of `W` bytes.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::divisor::Divisor;
use cumat_device::intrinsics::{block_idx_x, grid_dim_x};
use cumat_device::{Params, kernels};

use crate::gather::pieces::copy;
use crate::index::Index;
use crate::slot::{load_slot, piece_mask, store_slot};
use crate::transfer::{Side, Transfer};
use crate::{VECTOR_BYTES, Vector};

/// For each position `p`, line `to[p]` of the destination gets line `from[p]` of the source.
///
/// It gets zeros if `from[p]` is out of range. A position whose `to[p]` is out of range is skipped.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Route {
    /// The operands. The tiling has a line for each position.
    pub transfer: Transfer,
    /// Tiles in the tiling.
    pub tiles: u64,
    /// Lines of the source.
    pub from: Index,
    /// Lines of the destination.
    pub to: Index,
    /// The order in which positions are visited.
    pub order: Index,
    /// Not zero if `order` sorts `to` stably. Only the last of equal entries is then copied.
    pub last_wins: u64,
    /// Not zero if the tiling is turned, with a slot for each position. Only for strided kernels.
    pub turned: u64,
    /// The bits of a source line's address that lie within a granule, and of a destination line's.
    /// One of the two is zero.
    pub granule_masks: [u64; 2],
    /// Addresses around the source's lines that hold only other lines of it. A slot in them is read
    /// whole, since each piece would be a packet of its own.
    pub readable: [u64; 2],
    /// The size of an item.
    pub item_bytes: Divisor,
    /// For each source line, the line of `cache` with a copy of it, or an entry out of range. The
    /// limit is zero if there is no cache.
    pub cached: Index,
    /// Copies of source lines, aligned as they are.
    pub cache: Side,
}

/// Parameters of the route kernels.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct RouteParams {
    /// Routes that run at once. Neither writes what the other touches.
    pub routes: [Route; 2],
    /// The blocks of the first route. The rest, if any, take the second.
    pub first_blocks: u64,
}

/// Slots that a thread moves at once.
pub const ROUTE_SLOTS: usize = 4;

kernels! { RouteParams, registers = 64:
    route_16 = route::<Vector, false>,
}

kernels! { RouteParams, registers = 128:
    route_1 = route::<u8, false>,
    route_4 = route::<u32, false>,
    route_strided_1 = route::<u8, true>,
    route_strided_2 = route::<u16, true>,
    route_strided_4 = route::<u32, true>,
    route_strided_8 = route::<u64, true>,
    route_strided_16 = route::<Vector, true>,
}

#[inline(always)]
unsafe fn route<W: Pod, const STRIDED: bool>(p: Params<RouteParams>) {
    let (block, blocks) = (u64::from(block_idx_x()), u64::from(grid_dim_x()));
    // SAFETY: the launch contract.
    unsafe {
        if block < p.first_blocks {
            p.routes[0].run::<W, STRIDED>(block, p.first_blocks);
        } else {
            p.routes[1].run::<W, STRIDED>(block - p.first_blocks, blocks - p.first_blocks);
        }
    }
}

impl Route {
    #[inline(always)]
    unsafe fn run<W: Pod, const STRIDED: bool>(&self, mut number: u64, step: u64) {
        while number < self.tiles {
            // SAFETY: the launch contract.
            unsafe { self.copy_tile::<W, STRIDED>(number) };
            number += step;
        }
    }

    #[inline(always)]
    unsafe fn copy_tile<W: Pod, const STRIDED: bool>(&self, number: u64) {
        let Transfer { src, dst, tiling, line_bytes } = &self.transfer;
        let tile = tiling.tile(number);
        let places: [_; ROUTE_SLOTS] = from_fn(|i| tiling.opaque_place(i));
        let turn = |(line, slot): (u64, u64)| {
            if STRIDED && self.turned != 0 { (slot, line) } else { (line, slot) }
        };
        let spots = places.map(|(line, slot)| {
            let (line, slot) = (line.min(tile.lines - 1), slot.min(tile.slots - 1));
            turn((tile.line + u64::from(line), tile.slot + u64::from(slot)))
        });
        let visits = spots.map(|(visit, _)| visit);
        // SAFETY: visits are clamped to the positions, and every entry is checked before its use.
        unsafe {
            let positions = self.order.lookup(visits);
            let (mut from, to) = (self.from.lookup(positions), self.to.lookup(positions));
            let mut is_live: [_; ROUTE_SLOTS] =
                from_fn(|i| tile.contains(places[i]) & (to[i] < self.to.limit));
            if self.last_wins != 0 {
                let last = turn((tiling.lines(), tiling.slots())).0 - 1;
                let next = self.to.lookup(self.order.lookup(visits.map(|it| last.min(it + 1))));
                is_live = from_fn(|i| is_live[i] & ((visits[i] == last) | (next[i] != to[i])));
            }

            let has_source = from.map(|entry| entry < self.from.limit);
            from = from_fn(|i| if has_source[i] { from[i] } else { 0 });
            let mut sources = from.map(|entry| src.at(entry, 0));
            if self.cached.limit != 0 {
                let cached = self.cached.lookup(from);
                for i in 0..ROUTE_SLOTS {
                    if cached[i] < self.cached.limit {
                        sources[i] = self.cache.at(cached[i], 0);
                    }
                }
            }

            let slot_bytes = if STRIDED { size_of::<W>() as u64 } else { VECTOR_BYTES };
            let offsets: [_; ROUTE_SLOTS] = from_fn(|i| {
                let [src_mask, dst_mask] = self.granule_masks;
                let lead = sources[i] & src_mask | dst.at(to[i], 0) & dst_mask;
                (spots[i].1 * slot_bytes).wrapping_sub(lead)
            });
            if STRIDED {
                let within = |side: &Side, offset: u64| {
                    let (item, byte) = self.item_bytes.div_rem(offset);
                    item * side.item_stride + byte
                };
                return copy::<W, ROUTE_SLOTS>(
                    |i| (is_live[i] & has_source[i]).then(|| sources[i] + within(src, offsets[i])),
                    |i| is_live[i].then(|| dst.at(to[i], 0) + within(dst, offsets[i])),
                );
            }

            let masks: [_; ROUTE_SLOTS] =
                from_fn(|i| if is_live[i] { piece_mask::<W>(offsets[i], *line_bytes) } else { 0 });
            let targets: [_; ROUTE_SLOTS] = from_fn(|i| dst.at(to[i], 0).wrapping_add(offsets[i]));
            let slots: [_; ROUTE_SLOTS] = from_fn(|i| {
                let mask = if has_source[i] { masks[i] } else { 0 };
                load_slot::<W>(sources[i].wrapping_add(offsets[i]), mask, self.readable)
            });
            for i in 0..ROUTE_SLOTS {
                store_slot::<W>(targets[i], masks[i], slots[i]);
            }
        }
    }
}
