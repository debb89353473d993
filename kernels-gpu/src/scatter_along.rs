//! Scatters single items within their lines, each by an index of its own. Among equal entries the last wins.
//!
//! A block takes whole lines, a tile at a time, and finds each tile's duplicates in shared memory. `scatter_along_W`
//! moves an item in pieces of `W` bytes, and needs both matrices aligned to that.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{
    block_dim_x, block_idx_x, load, opaque, store, sync_threads, thread_idx_x,
};
use cumat_device::raw::shared::SharedLayout;

use crate::check::Note;
use crate::duplicates::TileKeys;
use crate::element::kernel_tables;
use crate::index::load_integers;
use crate::lines::Lines;

/// Items that a thread moves at once.
pub const ITEMS_PER_THREAD: usize = 4;

/// In lines of up to this many items, comparing each with those after it takes fewer instructions than hashing.
const MOST_COMPARED: u32 = 24;

/// Parameters of every kernel. A block's threads are a power of two.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ScatterAlongParams {
    /// The items.
    pub src: Lines,
    /// An entry for each, read as unsigned.
    pub entries: Lines,
    /// Bytes in an entry: 4 or 8.
    pub entry_width: u64,
    /// Entries from here up are out of range, and are skipped.
    pub limit: u64,
    /// What is written.
    pub dst: Lines,
    /// The lines of all three.
    pub lines: u64,
    /// The items in a line of `src`.
    pub items: u64,
    /// The lines of a tile.
    pub tile_lines: u64,
    /// Its items of each. If that is not all, it has one line.
    pub tile_items: Divisor,
    /// The size of an item.
    pub item_bytes: u64,
    /// Receives the first entry that is out of range.
    pub note: Note,
}

kernel_tables! { ScatterAlongParams, W in [1 2 4 8 16]:
    scatter_along = scatter_lines::<W>, registers = match size_of::<W>() { 16 => 88, 8 => 80, _ => 64 };
}

/// The table of a block of this many threads, and its size.
#[inline(always)]
pub const fn shared_table(threads: u32) -> (TileKeys, u32) {
    let (mut layout, items) = (SharedLayout::new(), threads * ITEMS_PER_THREAD as u32);
    (TileKeys::new(&mut layout, items, items.trailing_zeros() + 2), layout.bytes())
}

#[inline(always)]
unsafe fn scatter_lines<W: Pod>(p: Params<ScatterAlongParams>) {
    const N: usize = ITEMS_PER_THREAD;
    const SKIPPED: u64 = u64::MAX;

    let ((table, _), mut first) = (shared_table(block_dim_x()), 0);
    while first < p.items {
        let line = u64::from(opaque(block_idx_x())) * p.tile_lines;
        let len =
            (p.tile_lines.min(p.lines - line) * p.tile_items.get().min(p.items - first)) as u32;
        // Each call finds the places anew, or they would all be held in registers.
        let places = || {
            let (thread, mut places) = (opaque(thread_idx_x()), [(0, 0); N]);
            for i in 0..N {
                places[i] =
                    p.tile_items.div_rem_u32((thread + i as u32 * block_dim_x()).min(len - 1));
            }
            places
        };
        let tile_of = |lines: Lines| Lines { address: lines.at(line, first), ..lines };
        // SAFETY: places are clamped to the tile, and entries are checked. All threads take each turn. Within
        // one, only the last of equal targets is written, and a barrier separates it from the next.
        unsafe {
            let (own, found) = (TileKeys::own_lines::<N>(), places());
            let mut targets =
                load_integers(found.map(|it| tile_of(p.entries).at_place(it)), p.entry_width);
            // If the tile's lines of the destination are short, the table has a slot for each of their items.
            let line_slots = opaque(p.limit.min(table.slots() as u64 + 1) as u32);
            let is_direct = p.tile_lines as u32 * line_slots <= table.slots();
            let (mut superseded, mut first_bad) = (0, None);
            if is_direct {
                superseded = table.superseded::<N>(from_fn(|i| {
                    match (own[i] < len) & (targets[i] < p.limit) {
                        true => found[i].0 * line_slots + targets[i] as u32,
                        false => u32::MAX,
                    }
                }));
            }
            for i in (0..N).rev() {
                let (entry, is_inside) = (targets[i], own[i] < len);
                first_bad =
                    if is_inside & (entry >= p.limit) { Some((own[i], entry)) } else { first_bad };
                let target = p.dst.at(line + u64::from(found[i].0), entry);
                let is_written = is_inside & (entry < p.limit) & (superseded >> i & 1 == 0);
                targets[i] = if is_written { target } else { SKIPPED };
            }
            if let Some((place, entry)) = first_bad {
                p.note.report(line * p.items + first + u64::from(place), entry);
            }
            let rivals = if is_direct { 0 } else { opaque(p.tile_items.get() as u32) - 1 };
            if (1..MOST_COMPARED).contains(&rivals) {
                table.list(targets, len);
                let mut step = opaque(1);
                while step <= rivals {
                    for i in 0..N {
                        let later = opaque(thread_idx_x()) + step + i as u32 * block_dim_x();
                        if (later < len) & (table.key(later.min(len - 1)) == targets[i]) {
                            targets[i] = SKIPPED;
                        }
                    }
                    step = opaque(step + 1);
                }
            } else if rivals != 0 {
                table.fill_with(targets, len, SKIPPED);
                for i in 0..N {
                    if (targets[i] != SKIPPED) && table.last_line(targets[i]) != Some(own[i]) {
                        targets[i] = SKIPPED;
                    }
                }
            }
            let (sources, mut piece) = (places().map(|it| tile_of(p.src).at_place(it)), 0);
            while piece < p.item_bytes {
                let mut pieces = [W::zeroed(); N];
                for i in 0..N {
                    pieces[i] = load(sources[i] + piece);
                }
                for i in 0..N {
                    if targets[i] != SKIPPED {
                        store(targets[i] + piece, pieces[i]);
                    }
                }
                piece += u64::from(opaque(size_of::<W>() as u32));
            }
            sync_threads();
        }
        first += p.tile_items.get();
    }
}
