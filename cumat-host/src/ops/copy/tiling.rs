//! The shape of a tile.

use cumat_kernels::WARP;
use cumat_kernels::copy::{transpose_covers, transpose_items_per_thread};
use cumat_kernels::tiling::Tiling;

/// The most lines that a tile of long lines takes a stretch of.
const MAX_STRETCH_LINES: u64 = 8;

/// Tiles of at most `capacity` slots, for kernels that move each slot on its own.
pub(crate) fn flat(shape @ (lines, slots): (u64, u64), capacity: u32) -> Tiling {
    let capacity = u64::from(capacity);
    let tiling = |tile_lines: u64, tile_slots: u64| {
        Tiling::new(shape, (tile_lines.min(lines) as u32, tile_slots as u32))
    };
    // Four or more whole lines fill at least four fifths of a tile.
    if slots <= capacity / 4 {
        return tiling(aligned_lines(capacity / slots), slots);
    }
    // Otherwise the best cut depends on what each leaves over.
    (1..=MAX_STRETCH_LINES.min(lines).min(capacity / u64::from(WARP)))
        .map(|tile_lines| tiling(tile_lines, stretch(slots, capacity / tile_lines)))
        .min_by_key(Tiling::tiles)
        .expect("there is a line, and a block is at least a warp")
}

/// Tiles for transposing items of `width` bytes, as square as the shape allows.
pub(crate) fn square(shape @ (lines, items): (u64, u64), threads: u32, width: u32) -> Tiling {
    let capacity = threads * transpose_items_per_thread(width as usize) as u32;
    let side = 1 << (capacity.ilog2() / 2);
    // The shorter axis is cut first, and not at all if that would leave a sliver.
    let short = match lines.min(items) {
        len if len <= u64::from(threads.min(2 * side)) => len,
        len => len.div_ceil(len.div_ceil(side.into())).next_multiple_of(8),
    } as u32;
    let orient = |long: u32| if lines <= items { (short, long) } else { (long, short) };
    let covers = |&long: &u32| transpose_covers(orient(long).0, orient(long).1, threads, width);
    // Whole memory sectors if the block covers that many, and otherwise whatever it does.
    let most = lines.max(items).min((capacity / short).into()) as u32;
    let sector = (32 / width).max(1);
    let whole = u64::from(most) == lines.max(items);
    let sectors = (1..=most / sector).rev().map(|count| count * sector);
    let long =
        whole.then_some(most).into_iter().chain(sectors).chain((1..=most).rev()).find(covers);
    Tiling::new(shape, orient(long.expect("a block covers one line of the shorter axis")))
}

/// Gives up a few lines of many, so that each tile of a dense matrix starts on a memory sector.
fn aligned_lines(lines: u64) -> u64 {
    if lines >= 64 { lines / 8 * 8 } else { lines }
}

/// Cuts a line into equal stretches of whole warps, none longer than `room`.
fn stretch(slots: u64, room: u64) -> u64 {
    if slots <= room {
        return slots;
    }
    let warp = u64::from(WARP);
    slots.div_ceil(slots.div_ceil(room / warp * warp)).next_multiple_of(warp)
}
