//! Tiles that change storage order in shared memory, so that reads and writes both coalesce.
//!
//! The source is contiguous from line to line, and the destination from item to item.

use core::array::from_fn;

use bytemuck::Pod;
use cumat_device::raw::intrinsics::{block_dim_x, load, store, sync_threads, thread_idx_x};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};

use super::Transfer;
use super::gather::Selection;
use crate::lines::Lines;

/// Items of `width` bytes that a thread moves.
pub const fn transpose_items_per_thread(width: usize) -> usize {
    if width <= 2 { 32 } else { 64 / width }
}

/// Shared memory for a tile.
pub const fn transpose_shared_bytes(tile_lines: u32, tile_items: u32, width: u32) -> u32 {
    let mut layout = SharedLayout::new();
    shared_tile(&mut layout, tile_lines, tile_items, width);
    layout.bytes()
}

/// The bytes of a tile: for each item position, a [`pitch`] that holds its lines.
#[inline(always)]
const fn shared_tile(
    layout: &mut SharedLayout,
    lines: u32,
    items: u32,
    width: u32,
) -> SharedSlice<u8> {
    layout.slice(items * pitch(lines, width))
}

/// Whether a block covers a tile of this shape, both when it reads and when it writes.
pub const fn transpose_covers(tile_lines: u32, tile_items: u32, threads: u32, width: u32) -> bool {
    let steps = transpose_items_per_thread(width as usize) as u32;
    Pattern::new(tile_lines, tile_items, threads).covers(steps)
        && Pattern::new(tile_items, tile_lines, threads).covers(steps)
}

/// An odd number of banks, which spreads a line of the tile over all of them.
#[inline(always)]
const fn pitch(tile_lines: u32, width: u32) -> u32 {
    let unit = if width < 4 { 4 } else { width };
    ((tile_lines * width).div_ceil(unit) | 1) * unit
}

/// A block laid over a tile as a rectangle, with neighbouring threads along the tile's *fast* axis.
/// It steps over the tile in one direction, so that a thread's addresses are evenly spaced.
struct Pattern {
    tile: (u32, u32),
    block: (u32, u32),
}

impl Pattern {
    #[inline(always)]
    const fn new(fast: u32, slow: u32, threads: u32) -> Self {
        let block = match (threads.checked_div(fast), threads.checked_div(slow)) {
            (Some(rows @ 1..), _) => (fast, rows),
            (_, Some(wide)) => (wide / 8 * 8, slow),
            _ => (0, 0),
        };
        Self { tile: (fast, slow), block }
    }

    const fn covers(&self, steps: u32) -> bool {
        match self.block.0 == self.tile.0 {
            true => self.block.1 * steps >= self.tile.1,
            false => self.block.0 * steps >= self.tile.0,
        }
    }

    /// This thread's walk over a tile that has been cut to `(fast, slow)`.
    #[inline(always)]
    fn walk(&self, (fast, slow): (u32, u32)) -> Walk {
        let row = thread_idx_x().checked_div(self.block.0).unwrap_or(0);
        let first = (thread_idx_x() - row * self.block.0, row);
        let (step, left) = match self.block.0 == self.tile.0 {
            true => ((0, self.block.1), slow.wrapping_sub(first.1)),
            false => ((self.block.0, 0), fast.wrapping_sub(first.0)),
        };
        let is_inside = first.0 < fast && first.1 < slow && row < self.block.1;
        let last = left.wrapping_sub(1).checked_div(step.0 + step.1).unwrap_or(0);
        Walk { first, step, len: if is_inside { last + 1 } else { 0 } }
    }
}

/// `len` evenly spaced places in a tile.
#[derive(Clone, Copy)]
struct Walk {
    first: (u32, u32),
    step: (u32, u32),
    len: u32,
}

impl Walk {
    #[inline(always)]
    fn swapped(self) -> Self {
        Self { first: (self.first.1, self.first.0), step: (self.step.1, self.step.0), ..self }
    }

    /// The address of the first place, and the distance to the next.
    #[inline(always)]
    fn addresses(&self, side: Lines) -> (u64, u64) {
        (side.at_place(self.first), Lines { address: 0, ..side }.at_place(self.step))
    }
}

/// Indexed loads in flight at once: each needs its entry in registers too.
const INDEXED_BATCH: usize = 8;

/// Copies one tile. The whole block must make this call.
#[inline(always)]
pub(super) unsafe fn tile<W: Pod, const N: usize>(
    t: &Transfer,
    selection: &Selection,
    number: u64,
) {
    let tile = t.tiling.tile(number);
    let (lines, items) = (t.tiling.tile_lines(), t.tiling.tile_slots().get());
    let width = size_of::<W>() as u32;
    let offset = |(line, item): (u32, u32)| item * pitch(lines, width) + line * width;
    let shared = |walk: &Walk, i: u32| offset(walk.first) + i * offset(walk.step);
    let at = |offset| {
        shared_tile(&mut SharedLayout::new(), lines, items, width).skip(offset).cast::<W>()
    };
    let src = Lines { line_stride: width.into(), ..t.src };
    let dst = Lines { item_stride: width.into(), ..t.dst };

    // SAFETY: walks stay within the tile, and entries are checked. Each shared item has one
    // writer, and the barrier separates it from its reader.
    unsafe {
        let walk = Pattern::new(lines, items, block_dim_x()).walk((tile.lines, tile.slots));
        if selection.index.width != 0 {
            let src = selection.source(&src, &tile);
            let [(mut selected, other), (selected_step, other_step)] =
                [walk.first, walk.step].map(|place| selection.selected_first(place));
            let (mut origin, step) =
                (src.at_place((0, other)), u64::from(other_step) * src.item_stride);
            let mut done = 0;
            while done < walk.len {
                let entries: [_; INDEXED_BATCH] =
                    selection.entries(&tile, from_fn(|i| selected + i as u32 * selected_step));
                let mut loaded = [W::zeroed(); INDEXED_BATCH];
                for i in 0..INDEXED_BATCH {
                    if (done + (i as u32) < walk.len) & (entries[i] < selection.index.limit) {
                        loaded[i] = load(origin + entries[i] * src.line_stride);
                    }
                    origin = origin.wrapping_add(step);
                }
                for i in 0..INDEXED_BATCH {
                    if done < walk.len {
                        at(shared(&walk, done)).store(0, loaded[i]);
                    }
                    done += 1;
                }
                selected += INDEXED_BATCH as u32 * selected_step;
            }
        } else if walk.len > 0 {
            let (first, step) = walk.addresses(src.within(&tile));
            // Steps past the end of the walk repeat its last, which is cheaper than skipping them.
            let loaded: [W; N] =
                from_fn(|i| load(first + u64::from((i as u32).min(walk.len - 1)) * step));
            for i in 0..N as u32 {
                if i < walk.len {
                    at(shared(&walk, i)).store(0, loaded[i as usize]);
                }
            }
        }
        sync_threads();

        let walk =
            Pattern::new(items, lines, block_dim_x()).walk((tile.slots, tile.lines)).swapped();
        let (mut address, step) = walk.addresses(dst.within(&tile));
        for i in 0..walk.len {
            store(address, at(shared(&walk, i)).load(0));
            address = address.wrapping_add(step);
        }
    }
}
