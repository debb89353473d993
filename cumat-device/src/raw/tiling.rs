//! How work is cut into one rectangle for each block.
//!
//! Work is *lines* of equal *slots*. A *tile* is several whole lines if they are short, so that
//! they share a warp, and a stretch of one or a few if they are long. Only a tile's origin needs
//! 64 bits: everything that differs between threads is 32-bit arithmetic.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};

use super::divisor::{Divisor, TileDivisor};
use super::intrinsics::{block_dim_x, opaque, thread_idx_x};

/// A grid of equal tiles over `lines` x `slots`, numbered along the lines first.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Tiling {
    lines: u64,
    slots: u64,
    tile_lines: u64,
    tile_slots: TileDivisor,
    line_tiles: Divisor,
}

impl Tiling {
    /// Covers a `(lines, slots)` shape, which is not empty, with tiles of the given shape.
    pub fn new((lines, slots): (u64, u64), (tile_lines, tile_slots): (u32, u32)) -> Self {
        Self {
            lines,
            slots,
            tile_lines: tile_lines.into(),
            tile_slots: TileDivisor::new(tile_slots),
            line_tiles: Divisor::new(slots.div_ceil(tile_slots.into())),
        }
    }

    /// Tiles that cover the shape.
    pub fn tiles(&self) -> u64 {
        self.bands() * self.line_tiles()
    }

    /// Rows of tiles.
    pub fn bands(&self) -> u64 {
        self.lines.div_ceil(self.tile_lines)
    }

    /// Tiles that cover a line.
    #[inline(always)]
    pub fn line_tiles(&self) -> u64 {
        self.line_tiles.get()
    }

    /// Lines in the shape.
    #[inline(always)]
    pub fn lines(&self) -> u64 {
        self.lines
    }

    /// Slots in a line.
    #[inline(always)]
    pub fn slots(&self) -> u64 {
        self.slots
    }

    /// The lines of a full tile.
    #[inline(always)]
    pub fn tile_lines(&self) -> u32 {
        self.tile_lines as u32
    }

    /// The slots in a line of a full tile.
    #[inline(always)]
    pub fn tile_slots(&self) -> TileDivisor {
        self.tile_slots
    }

    /// The first line and slot of a tile. The line is past the last if the tile is.
    #[inline(always)]
    pub fn origin(&self, number: u64) -> (u64, u64) {
        let (band, step) = self.line_tiles.div_rem(number);
        (band * self.tile_lines, step * u64::from(self.tile_slots.get()))
    }

    /// A tile's row and column in the grid of tiles, in a tiling with under 2^31 to a line.
    #[inline(always)]
    pub fn band_and_step(&self, number: u32) -> (u32, u32) {
        self.line_tiles.div_rem_u32(number)
    }

    /// The tile with this number, which is below [`Tiling::tiles`].
    #[inline(always)]
    pub fn tile(&self, number: u64) -> Tile {
        let (band, step) = self.line_tiles.div_rem(number);
        let (tile_lines, tile_slots) = (self.tile_lines, self.tile_slots.get().into());
        let (line, slot) = (band * tile_lines, step * tile_slots);
        Tile {
            band,
            step,
            line,
            slot,
            lines: (self.lines - line).min(tile_lines) as u32,
            slots: (self.slots - slot).min(tile_slots) as u32,
        }
    }

    /// The line and slot, within a tile, of this thread's `i`th slot. They may lie outside it.
    ///
    /// Neighbouring threads get neighbouring slots, so that their accesses coalesce.
    #[inline(always)]
    pub fn place(&self, i: usize) -> (u32, u32) {
        self.tile_slots.div_rem(thread_idx_x() + i as u32 * block_dim_x())
    }

    /// Like [`Tiling::place`], for a loop over tiles, which would hoist it into registers.
    #[inline(always)]
    pub fn opaque_place(&self, i: usize) -> (u32, u32) {
        self.tile_slots.div_rem(opaque(thread_idx_x()) + i as u32 * block_dim_x())
    }

    /// This thread's first `N` [places](Tiling::place).
    #[inline(always)]
    pub fn places<const N: usize>(&self) -> [(u32, u32); N] {
        from_fn(|i| self.place(i))
    }

    /// This thread's first `N` [opaque places](Tiling::opaque_place).
    #[inline(always)]
    pub fn opaque_places<const N: usize>(&self) -> [(u32, u32); N] {
        from_fn(|i| self.opaque_place(i))
    }
}

/// One tile, cut to the edges of the shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    /// Its row in the grid of tiles.
    pub band: u64,
    /// Its column in the grid of tiles.
    pub step: u64,
    /// Its first line.
    pub line: u64,
    /// Its first slot.
    pub slot: u64,
    /// How many lines it has.
    pub lines: u32,
    /// How many slots each has.
    pub slots: u32,
}

impl Tile {
    /// Swaps the lines and the slots, if told to.
    #[inline(always)]
    pub fn turned_if(self, turn: bool) -> Self {
        let Self { band, step, line, slot, lines, slots } = self;
        let turned =
            Self { band: step, step: band, line: slot, slot: line, lines: slots, slots: lines };
        if turn { turned } else { self }
    }

    /// The number of an item of the whole shape, given what each line and each slot before it adds.
    #[inline(always)]
    pub fn position(&self, (line, slot): (u32, u32), steps: [u64; 2]) -> u64 {
        (self.line + u64::from(line)) * steps[0] + (self.slot + u64::from(slot)) * steps[1]
    }

    /// Whether the tile has this line and slot.
    #[inline(always)]
    pub fn contains(&self, (line, slot): (u32, u32)) -> bool {
        (line < self.lines) & (slot < self.slots)
    }
}
