//! Copies of lines with an index on either side, across PCIe: scatter, exchange and cached gather.
//!
//! PCIe is so much slower than the GPU that a few blocks fill it. So blocks stride over the tiles: any
//! grid will do, and a small one leaves the other SMs free to compute.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::intrinsics::{block_idx_x, grid_dim_x};

use super::tile::{LinePair, Lookup};
use super::transform::{Keep, vector};
use super::{PacketLayout, Transfer, aligned, packets, strided_slots_per_thread};
use crate::check::Checks;
use crate::element::kernel_tables;
use crate::index::Index;
use crate::lines::Lines;
use crate::tiling::Tile;

/// For each position `p`, line `to[p]` of the destination gets line `from[p]` of the source.
///
/// It gets zeros if `from[p]` is out of range. A position whose `to[p]` is out of range is skipped.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Scatter {
    /// The operands. The tiling has a line for each position.
    pub transfer: Transfer,
    /// Tiles in the tiling.
    pub tiles: u64,
    /// How many positions there are.
    pub len: u64,
    /// Lines of the source.
    pub from: Index,
    /// Lines of the destination.
    pub to: Index,
    /// The order in which positions are visited.
    pub order: Index,
    /// Not zero if `order` sorts `to` stably. Only the last of equal entries is then copied.
    pub last_wins: u64,
    /// For the strided kernels: not zero if the transfer is turned, with a slot for each position.
    pub turned: u64,
    /// For the strided kernels: the size of an item.
    pub item_bytes: u64,
    /// For the packet kernels.
    pub packets: PacketLayout,
    /// For each source line, the line of `cache` with a copy of it, or an entry out of range. The
    /// limit is zero if there is no cache.
    pub cached: Index,
    /// Copies of source lines, aligned as they are. Their items are as far apart.
    pub cache: Lines,
}

/// Parameters of the kernels that can copy both ways at once.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct TwoScatters {
    /// Neither writes what the other touches.
    pub scatters: [Scatter; 2],
    /// The blocks of the first. The rest, if any, take the second.
    pub first_blocks: u64,
    /// Lists that are checked first.
    pub checks: Checks,
}

kernel_tables! { TwoScatters, W in [1 4 16]:
    scatter_packets = by_packets::<W, { vector::<W, W>() }>,
        registers = if size_of::<W>() == 16 { 64 } else { 128 };
}

kernel_tables! { TwoScatters, W in [1 2 4 8 16]:
    scatter_strided = strided::<W>, registers = 128;
}

#[inline(always)]
unsafe fn by_packets<W: Pod, const V: usize>(p: Params<TwoScatters>) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    p.for_each_tile(
        #[inline(always)]
        |scatter, number| {
            let (t, keep) = (&scatter.transfer, Keep::<W>::BITS);
            let own = (number, t.tiling.opaque_places());
            // SAFETY: the launch contract; the tile exists.
            unsafe { packets::packets::<_, V>(t, own, scatter.packets, scatter, keep) }
        },
    );
}

#[inline(always)]
unsafe fn strided<W: Pod>(p: Params<TwoScatters>) {
    const N: usize = strided_slots_per_thread(false);
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    p.for_each_tile(
        #[inline(always)]
        |scatter, number| {
            let (t, items) = (&scatter.transfer, (scatter.turned != 0, scatter.item_bytes));
            let own = (number, t.tiling.opaque_places::<N>());
            // SAFETY: the launch contract; the tile exists.
            unsafe { aligned::strided(t, own, items, scatter, Keep::<W>::BITS) }
        },
    );
}

impl TwoScatters {
    /// Visits this block's tiles.
    #[inline(always)]
    fn for_each_tile(&self, visit: impl Fn(&Scatter, u64)) {
        let (block, blocks) = (u64::from(block_idx_x()), u64::from(grid_dim_x()));
        // Choosing between the two at run time would copy the parameters to local memory.
        if block < self.first_blocks {
            self.scatters[0].stride(block, self.first_blocks, &visit);
        } else {
            self.scatters[1].stride(block - self.first_blocks, blocks - self.first_blocks, &visit);
        }
    }
}

impl Scatter {
    #[inline(always)]
    fn stride(&self, mut number: u64, step: u64, visit: &impl Fn(&Self, u64)) {
        while number < self.tiles {
            visit(self, number);
            number += step;
        }
    }
}

impl<const N: usize> Lookup<N> for Scatter {
    #[inline(always)]
    unsafe fn find(
        &self,
        t: &Transfer,
        skipped: [u64; 2],
        tile: &Tile,
        lines: [u32; N],
    ) -> [LinePair; N] {
        let visits = lines.map(|line| tile.line + u64::from(line.min(tile.lines - 1)));
        // SAFETY: visits are clamped to the positions, and `from` is in range when it is looked up.
        unsafe {
            let positions = self.order.lookup(visits);
            let (mut from, to) = (self.from.lookup(positions), self.to.lookup(positions));
            let mut is_written = to.map(|entry| entry < self.to.limit);
            if self.last_wins != 0 {
                let last = self.len - 1;
                let next = self.to.lookup(self.order.lookup(visits.map(|it| last.min(it + 1))));
                is_written =
                    from_fn(|i| is_written[i] & ((visits[i] == last) | (next[i] != to[i])));
            }

            let has_source = from.map(|entry| entry < self.from.limit);
            from = from_fn(|i| if has_source[i] { from[i] } else { 0 });
            let mut sources = from.map(|entry| t.src.skip(0, skipped[0]).at(entry, 0));
            if self.cached.limit != 0 {
                let cached = self.cached.lookup(from);
                for i in 0..N {
                    if cached[i] < self.cached.limit {
                        sources[i] = self.cache.skip(0, skipped[0]).at(cached[i], 0);
                    }
                }
            }
            from_fn(|i| LinePair {
                src: sources[i],
                dst: t.dst.skip(0, skipped[1]).at(to[i], 0),
                has_source: has_source[i],
                is_written: is_written[i],
            })
        }
    }
}
