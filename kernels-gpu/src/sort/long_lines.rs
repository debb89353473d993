//! Ranges of a list that no block can sort become the lines of a long sort.

use bytemuck::{Pod, Zeroable};
use cumat_device::WARP;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{atomic_add, opaque, store};
use cumat_device::raw::warp::{lane_id, shuffle};

use super::{ListedTile, TileList};

/// Where they are listed, in no particular order.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct LongLines {
    /// Their tiles, whose count is zero at launch. It is [`TileList::NONE`] if there can be no line.
    pub list: TileList,
    /// Keys in a tile.
    pub tile_len: Divisor,
    /// The address of a `u32`, zero at launch, from which the lines take their numbers.
    pub count: u64,
    /// The [`starts`](super::histogram::HistogramParams::starts) of those lines. Each receives its line's position.
    pub starts: u64,
    /// How many of those a line has.
    pub line_starts: u64,
}

impl LongLines {
    /// Lists the `len` keys from `begin`, which are not none.
    ///
    /// # Safety
    /// One whole warp must make this call. The list has room for the line, and no other overlaps it.
    #[inline(always)]
    pub(super) unsafe fn add(&self, begin: u64, len: u64) {
        let (tile_len, tiles) = (self.tile_len.get(), self.tile_len.div_rem(len - 1).0 as u32 + 1);
        // SAFETY: all lanes are here, and the counters give the line places of its own.
        unsafe {
            let taken = match lane_id() {
                0 => [atomic_add(self.count, 1), atomic_add(self.list.count, tiles)],
                _ => [0; 2],
            };
            let [line, first] = shuffle(taken, 0);
            for_own(tiles, |in_line| {
                let before = u64::from(in_line) * tile_len;
                let tile = ListedTile { start: begin + before, left: len - before, line, in_line };
                self.list.set(first + in_line, tile);
            });
            let starts = self.starts + 8 * u64::from(line) * self.line_starts;
            for_own(self.line_starts as u32, |number| store(starts + 8 * u64::from(number), begin));
        }
    }
}

/// Shares the numbers under `len` among the lanes.
#[inline(always)]
fn for_own(len: u32, visit: impl Fn(u32)) {
    let mut number = lane_id();
    while number < len {
        visit(number);
        number = opaque(number + WARP);
    }
}
