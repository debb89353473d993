//! Scatters whose order makes no difference, by atomic updates.
//!
//! Those take turns at each address. So if a sample of a tile's keys has one twice, its block first combines
//! the lines that have one key, in shared memory.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::operator::Operator;
use cumat_device::raw::intrinsics::{block_dim_x, block_idx_x, load, sync_threads};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{self, lane_id};

use super::Operands;
use super::recipe::Recipe;
use crate::WARP;
use crate::check::Checks;
use crate::duplicates::{TileKeys, hash};
use crate::index::Index;
use crate::tiling::{Tile, Tiling};

/// Items that a thread takes.
pub const ITEMS_PER_THREAD: usize = 8;

/// The most lines in a tile, for each thread.
pub const LINES_PER_THREAD: usize = 4;

/// Parameters of the kernels. Each block takes one tile.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct AtomicParams {
    /// The destination is in device memory.
    pub operands: Operands,
    /// A line for each position, and a slot for each item.
    pub tiling: Tiling,
    /// The destination line at each position.
    pub keys: Index,
    /// The base-2 logarithm of the slots in a block's [`TileKeys`].
    pub slots_log2: u64,
    /// Lists that are checked first.
    pub checks: Checks,
}

/// A block's shared memory.
pub struct AtomicShared {
    keys: TileKeys,
    /// For each item of the last line with a key, the total of the earlier lines.
    cells: SharedSlice<u32>,
    /// The size of it all.
    pub bytes: u32,
}

impl AtomicParams {
    /// For a block of `threads`, and items of type `T`.
    #[inline(always)]
    pub fn shared<T: Pod>(&self, threads: u32) -> AtomicShared {
        let mut layout = SharedLayout::new();
        let keys = TileKeys::new(&mut layout, self.tiling.tile_lines(), self.slots_log2 as u32);
        let cells = layout.slice::<T>(threads * ITEMS_PER_THREAD as u32).cast();
        AtomicShared { keys, cells, bytes: layout.bytes() }
    }
}

/// A recipe for items like `T` whose operator commutes exactly, and has zero as its identity.
pub(super) trait Atomic<T>: Recipe<Source = T, Value = T> {
    /// Combines each `term` that has a cell with that, which is one or two of the `words`.
    ///
    /// # Safety
    /// The whole block makes this call. Barriers separate it from other uses of the cells.
    unsafe fn update_shared<const N: usize>(
        words: SharedSlice<u32>,
        cells: [Option<u32>; N],
        term: impl Fn(usize) -> T,
    );

    /// Combines each total with the item at its address.
    ///
    /// # Safety
    /// The addresses are valid, and the whole grid changes those items only by this.
    unsafe fn update<const N: usize>(self, totals: [Option<(u64, T)>; N]);
}

/// The body of the kernels.
#[inline(always)]
pub(super) unsafe fn reduce<R: Atomic<T>, T: Pod>(p: Params<AtomicParams>) {
    const N: usize = ITEMS_PER_THREAD;
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    let AtomicShared { keys: table, cells, .. } = p.shared::<T>(block_dim_x());
    let (tile, recipe) = (p.tiling.tile(block_idx_x().into()), R::new(&p.operands));
    let (places, own) = (p.tiling.places::<N>(), TileKeys::own_lines::<N>());
    let src = p.operands.src.within(&tile);
    // SAFETY: the launch contract. Places are checked against the tile, and the table holds only keys in range. All
    // threads take the same way. Barriers separate clearing the cells, updating them and reading them.
    unsafe {
        let items =
            places.map(|it| if tile.contains(it) { load(src.at_place(it)) } else { T::zeroed() });
        let term = |i: usize| recipe.term(items[i], R::UNIT);
        let (keys, totals): ([u64; N], [T; N]) = if has_popular_key(&p.keys, &tile) {
            for i in 0..N {
                cells.cast().store(own[i], T::zeroed());
            }
            table.fill::<LINES_PER_THREAD>(&p.keys, tile.line, tile.lines);
            let (mut earlier, mut is_last) = ([None; N], [false; N]);
            for i in 0..N {
                let (line, slot) = p.tiling.opaque_place(i);
                if tile.contains((line, slot))
                    && let Some(last) = table.last_line(table.key(line))
                {
                    is_last[i] = last == line;
                    earlier[i] =
                        (last != line).then_some(last * p.tiling.tile_slots().get() + slot);
                }
            }
            R::update_shared::<N>(cells, earlier, term);
            sync_threads();
            let key = |i: usize| {
                if is_last[i] { table.key(p.tiling.opaque_place(i).0) } else { u64::MAX }
            };
            let totals = from_fn(|i| R::OPERATOR.combine(cells.cast().load(own[i]), term(i)));
            (from_fn(key), totals)
        } else {
            (p.keys.entries(tile.line, tile.lines, places.map(|(line, _)| line)), from_fn(term))
        };
        let mut updates = [None; N];
        for i in 0..N {
            // The places are found again, since they would not stay in registers.
            let place = p.tiling.opaque_place(i);
            let address = p.operands.dst.at(keys[i], tile.slot + u64::from(place.1));
            let is_wanted = tile.contains(place) & (keys[i] < p.keys.limit);
            updates[i] = is_wanted.then_some((address, totals[i]));
        }
        recipe.update(updates);
    }
}

/// Whether three of up to 32 evenly spaced keys of a tile seem equal to another. Two are so by chance in some tile of most
/// lists, and the slowest block sets the time. All warps get the same answer.
#[inline(always)]
unsafe fn has_popular_key(keys: &Index, tile: &Tile) -> bool {
    let line = lane_id() * (tile.lines / WARP).max(1);
    // SAFETY: lines are clamped to the tile, and the whole warp is here.
    unsafe {
        let [key] = keys.entries(tile.line, tile.lines, [line]);
        let [.., low, high] = hash(key).to_le_bytes().map(u32::from);
        let samples = warp::ballot((line < tile.lines) & (key < keys.limit));
        let peers = samples & warp::match_byte(low) & warp::match_byte(high);
        warp::ballot(peers.count_ones() > 1).count_ones() > 2
    }
}
