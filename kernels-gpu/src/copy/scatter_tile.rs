//! Scatter, with a block for each tile. Positions are visited in order, and skipped if they are
//! [superseded](crate::duplicates). An *inverted* scatter visits the lines of the destination instead.
//!
//! `scatter_tile_M_W` has the [mover](super) `M`, and needs everything aligned to `W` bytes.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::intrinsics::{block_idx_x, load};

use super::tile::{LinePair, Lookup};
use super::transform::Keep;
use super::{Transfer, aligned, dense_slots_per_thread, realign, strided_slots_per_thread};
use crate::check::Checks;
use crate::duplicates::LaterDuplicates;
use crate::element::kernel_tables;
use crate::index::Index;
use crate::tiling::Tile;

/// For each position `p`, line `to[p]` of the destination gets line `from[p]` of the source.
///
/// It gets zeros if `from[p]` is out of range. A position whose `to[p]` is out of range is skipped.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ScatterTileParams {
    /// The operands. The tiling has a line for each position.
    pub transfer: Transfer,
    /// Lines of the source.
    pub from: Index,
    /// Lines of the destination.
    pub to: Index,
    /// A byte for each position, which is not zero if it is superseded. If the address is zero, each
    /// block searches for itself, in a [`LaterDuplicates`].
    pub marks: u64,
    /// For the strided kernels: the size of an item.
    pub item_bytes: u64,
    /// For the strided kernels: not zero if the transfer is turned, with a slot for each position.
    pub turned: u16,
    /// One if the tiling has a line for each of the destination's, and otherwise zero. `from` then has the
    /// source of each, or zero if it is to be left alone, so the source starts a line early.
    pub inverted: u16,
    /// For the search: how many positions there are.
    pub len: u32,
    /// For the search: the most positions in a tile.
    pub tile_len: u32,
    /// For the search: the base-2 logarithm of its slots.
    pub slots_log2: u32,
    /// Lists that are checked first.
    pub checks: Checks,
}

kernel_tables! { ScatterTileParams, W in [1 2 4 8 16]:
    scatter_tile_dense = dense::<W, { dense_slots_per_thread(size_of::<W>()) }>,
        registers = 64;
    scatter_tile_strided = strided::<W>, registers = 64;
}

kernel_tables! { ScatterTileParams, W in [1 4]:
    scatter_tile_realign = realigned::<W>, registers = if size_of::<W>() == 1 { 88 } else { 64 };
}

#[inline(always)]
unsafe fn dense<W: Pod, const N: usize>(p: Params<ScatterTileParams>) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    // SAFETY: the launch contract.
    unsafe {
        let number = p.start(false);
        aligned::dense::<_, 1, N>(&p.transfer, number, &*p, Keep::<W>::BITS);
    }
}

#[inline(always)]
unsafe fn strided<W: Pod>(p: Params<ScatterTileParams>) {
    const N: usize = strided_slots_per_thread(false);
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    let (t, is_turned) = (&p.transfer, p.turned != 0);
    // SAFETY: the launch contract.
    unsafe {
        let own = (p.start(is_turned), t.tiling.places::<N>());
        aligned::strided(t, own, (is_turned, p.item_bytes), &*p, Keep::<W>::BITS);
    }
}

#[inline(always)]
unsafe fn realigned<W>(p: Params<ScatterTileParams>) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    // SAFETY: the launch contract.
    unsafe { realign::copy::<W>(&p.transfer, p.start(false), &*p) }
}

impl ScatterTileParams {
    /// A block's shared memory, if it searches.
    #[inline(always)]
    pub const fn shared(&self) -> LaterDuplicates {
        LaterDuplicates::new(self.tile_len, self.slots_log2)
    }

    /// Makes the search if there is one, and returns the number of this block's tile.
    #[inline(always)]
    unsafe fn start(&self, is_turned: bool) -> u64 {
        let number = block_idx_x().into();
        if (self.marks == 0) & (self.inverted == 0) {
            let tile = self.transfer.tiling.tile(number).turned_if(is_turned);
            // SAFETY: all threads are here, and by the launch contract there is one for each line.
            unsafe { self.shared().search(&self.to, self.len, tile.line as u32, tile.lines) };
        }
        number
    }
}

impl<const N: usize> Lookup<N> for ScatterTileParams {
    #[inline(always)]
    unsafe fn find(
        &self,
        t: &Transfer,
        skipped: [u64; 2],
        tile: &Tile,
        lines: [u32; N],
    ) -> [LinePair; N] {
        let lines = lines.map(|line| line.min(tile.lines - 1));
        // SAFETY: the lines are clamped to the tile, for which the block has made any search.
        let (from, to) = unsafe {
            let to: [(u64, bool); N] = if self.inverted != 0 {
                lines.map(|line| (tile.line + u64::from(line), false))
            } else if self.marks == 0 {
                lines.map(|line| self.shared().result(line))
            } else {
                let marks = lines.map(|line| load::<u8>(self.marks + tile.line + u64::from(line)));
                let entries = self.to.entries(tile.line, tile.lines, lines);
                from_fn(|i| (entries[i], marks[i] != 0))
            };
            (self.from.entries(tile.line, tile.lines, lines), to)
        };
        from_fn(|i| LinePair {
            src: t.src.skip(0, skipped[0]).at(from[i], 0),
            dst: t.dst.skip(0, skipped[1]).at(to[i].0, 0),
            has_source: from[i] < self.from.limit,
            is_written: (to[i].0 < self.to.limit) & !to[i].1 & (from[i] >= self.inverted.into()),
        })
    }
}
