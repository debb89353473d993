//! A long sort of those ranges of one row that an earlier kernel lists. Scratch and grids are those of the worst case.

use cumat_kernels::divisor::Divisor;
use cumat_kernels::sort::histogram::{
    HistogramShared, ListedHistogramParams, sort_histogram_listed,
};
use cumat_kernels::sort::{DIGITS, ListedTile, LongLines, TileList};
use cumat_kernels::{MAX_THREADS, WARP};

use super::long::{CONTROL_BYTES, LongSort, Passes, look_back};
use crate::base::Region;
use crate::driver::{Card, LaunchShape};
use crate::runtime::Steps;

#[derive(Clone, Copy)]
pub(super) struct ListedSort<'a> {
    sort: &'a LongSort,
    /// For the kernel that lists the ranges.
    pub lines: LongLines,
    tiles: u64,
    control: u64,
}

impl<'a> ListedSort<'a> {
    /// What controls the passes, and then the counts of the tiles and of the lines.
    pub const ZEROED_BYTES: u64 = CONTROL_BYTES + 128;

    /// If there are at most this many lines.
    pub fn most_tiles(sort: &LongSort, card: &Card, lines: u64) -> u64 {
        sort.sort.src.cols / sort.tile_len(card) + lines.max(1)
    }

    /// What [`ListedSort::new`] takes.
    pub fn scratch_bytes(sort: &LongSort, card: &Card, lines: u64) -> u64 {
        sort.starts_bytes(lines)
            + Self::most_tiles(sort, card, lines) * size_of::<ListedTile>() as u64
    }

    /// With room for this many lines. `zeroed` is the address of [`ListedSort::ZEROED_BYTES`].
    pub fn new(steps: &mut Steps, sort: &'a LongSort, lines: u64, zeroed: u64) -> Self {
        let (tiles, counts) = (Self::most_tiles(sort, steps.card, lines), zeroed + CONTROL_BYTES);
        let lines = LongLines {
            list: TileList { tiles: steps.scratch::<ListedTile>(tiles).address, count: counts },
            tile_len: Divisor::new(sort.tile_len(steps.card)),
            count: counts + 4,
            starts: steps.scratch::<u8>(sort.starts_bytes(lines)).address,
            line_starts: sort.key_bytes() * u64::from(DIGITS),
        };
        Self { sort, lines, tiles, control: zeroed }
    }

    /// Takes the operands of [`Passes`], and the address of a look-back's cells for the most tiles, which it clears.
    pub fn run(
        &self,
        steps: &mut Steps,
        src: (Region, Option<Region>),
        spare: (Region, Option<Region>),
        cells: u64,
    ) {
        let (Self { sort, lines: LongLines { list, tile_len, starts, .. }, tiles, control }, card) =
            (*self, steps.card);
        let look_back = look_back(card, cells);
        let params = ListedHistogramParams {
            order: sort.sort.order,
            src: src.0.address,
            list,
            tile_len: tile_len.get(),
            starts,
            findings: control,
            look_back,
        };
        // One wave of blocks, unless one would then have too many keys. No tile has 2^14.
        let blocks = card.tuned(2 * card.sms, 3).max(tiles.div_ceil(1 << 17)).min(tiles);
        let shared_bytes = HistogramShared::new(sort.key_bytes() as u32).bytes;
        let grid = LaunchShape { blocks, threads: card.tuned(MAX_THREADS, WARP), shared_bytes };
        steps.launch(&sort_histogram_listed[sort.key_bytes()], grid, &params);
        sort.passes(steps, Passes { src, spare, control, starts, look_back, tiles, list });
    }
}
