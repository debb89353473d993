//! Bags that no block holds become the lines of a long sort.

use bytemuck::{Pod, Zeroable};
use cumat_device::WARP;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{atomic_add, opaque, store};
use cumat_device::raw::search::bisect;
use cumat_device::raw::warp::{any, lane_id, shuffle};

use crate::ragged::Offsets;
use crate::sort::{ListedTile, TileList};

/// Where they are listed, in no particular order. It has room for as many as fit in the line.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct LongBags {
    /// Their tiles, whose count is zero at launch. It is [`TileList::NONE`] if no bag is long.
    pub list: TileList,
    /// Keys in a tile.
    pub tile_len: Divisor,
    /// The address of a `u32`, zero at launch, from which the bags take their numbers as lines.
    pub count: u64,
    /// The [`starts`](crate::sort::histogram::HistogramParams::starts) of those lines. Each receives its bag's offset.
    pub starts: u64,
    /// How many of those a line has.
    pub line_starts: u64,
}

impl LongBags {
    /// Lists a bag. One whole warp must make this call.
    #[inline(always)]
    pub(super) unsafe fn add(&self, bags: &Offsets, bag: u64) {
        // SAFETY: all lanes are here. Listed bags do not overlap, so there is room for this one, and the counters
        // give it places of its own.
        unsafe {
            let (begin, len) = bags.bag(bag);
            // The passes would leave their memory if bags overlapped, as those of offsets that go back can. Even
            // among those, a bisection's result ascends with its goal, so two bags that pass this test are apart.
            let ends = [begin + 1, begin + len];
            let [low, high] = bisect(0, bags.bags + 1, |i, number| bags.get(number) < ends[i]);
            if any(!self.list.exists() | (low != bag) | (high != bag)) {
                return;
            }
            let (tile_len, tiles) =
                (self.tile_len.get(), self.tile_len.div_rem(len - 1).0 as u32 + 1);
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
