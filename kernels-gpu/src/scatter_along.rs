//! Scatters single items within their lines, each by an index of its own. Among equal entries the last wins.
//!
//! A block takes whole lines, a tile at a time, and finds each tile's duplicates by hashing. `scatter_along_W`
//! moves an item in pieces of `W` bytes, and needs both matrices aligned to that.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{block_dim_x, block_idx_x, load, opaque, store, sync_threads};
use cumat_device::raw::shared::SharedLayout;

use crate::check::Note;
use crate::duplicates::TileKeys;
use crate::element::kernel_tables;
use crate::index::load_integers;
use crate::lines::Lines;

/// Items that a thread moves at once.
pub const ITEMS_PER_THREAD: usize = 4;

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
    scatter_along = scatter_lines::<W>, registers = 64;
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

    let ((table, _), own) = (shared_table(block_dim_x()), TileKeys::own_lines::<N>());
    let first_line = u64::from(block_idx_x()) * p.tile_lines;
    let (lines, mut first) = (p.tile_lines.min(p.lines - first_line), 0);
    while first < p.items {
        let len = (lines * p.tile_items.get().min(p.items - first)) as u32;
        let place = |i: usize| {
            let (line, item) = p.tile_items.div_rem_u32(own[i].min(len - 1));
            (first_line + u64::from(line), first + u64::from(item))
        };
        // SAFETY: places are clamped to the tile, and entries are checked. All threads take each turn. Within
        // one, only the last of equal targets is written, and a barrier separates it from the next.
        unsafe {
            let mut targets = [0; N];
            for i in 0..N {
                targets[i] = p.entries.at(place(i).0, place(i).1);
            }
            targets = load_integers(targets, p.entry_width);
            for i in 0..N {
                let ((line, item), entry) = (place(i), targets[i]);
                if entry >= p.limit {
                    p.note.report(line * p.items + item, entry);
                }
                targets[i] = if (own[i] < len) & (entry < p.limit) {
                    p.dst.at(line, entry)
                } else {
                    SKIPPED
                };
            }
            if p.items > 1 {
                table.fill_with(targets, len, SKIPPED);
                for i in 0..N {
                    if (targets[i] != SKIPPED) && table.last_line(targets[i]) != Some(own[i]) {
                        targets[i] = SKIPPED;
                    }
                }
            }
            let mut piece = 0;
            while piece < p.item_bytes {
                let mut pieces = [W::zeroed(); N];
                for i in 0..N {
                    pieces[i] = load(p.src.at(place(i).0, place(i).1) + piece);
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
