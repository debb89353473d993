//! The tile copier.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::intrinsics::{load, store};

use super::Transfer;
use crate::index::Index;
use crate::tiling::Tile;

/// Where one line is read and written.
#[derive(Clone, Copy)]
pub(super) struct LinePair {
    pub src: u64,
    pub dst: u64,
    /// If not, `src` is arbitrary, and the destination gets zeros.
    pub has_source: bool,
    /// If not, both addresses are arbitrary, and nothing is touched.
    pub is_written: bool,
}

/// Finds the sources and destinations of `N` lines. It does both, so that the loads of their indices
/// are in flight together.
pub(super) trait Lookup<const N: usize> {
    /// The pairs for these lines of the tile, from `skipped` bytes into the source and into the
    /// destination. A line past the end of the tile gets an arbitrary pair.
    ///
    /// # Safety
    /// Each index has an entry for every line of the tile.
    unsafe fn find(
        &self,
        t: &Transfer,
        skipped: [u64; 2],
        tile: &Tile,
        lines: [u32; N],
    ) -> [LinePair; N];
}

/// Loads and stores the slots of one tile.
pub(super) trait Mover {
    /// A slot between its loads and its stores.
    type Loaded: Zeroable;

    /// The bytes before the tile in a source line and in a destination line, which the addresses
    /// that it is given have skipped.
    fn skipped(&self) -> [u64; 2];

    /// # Safety
    /// The pair is right, and if it is written, the slot is in the tile.
    unsafe fn load(&self, pair: LinePair, slot: u32) -> Self::Loaded;

    /// # Safety
    /// `loaded` is from [`Mover::load`] with the same pair and slot.
    unsafe fn store(&self, pair: LinePair, slot: u32, loaded: &Self::Loaded);

    /// Goes on to the next piece of each slot, if a slot is moved in several.
    #[inline(always)]
    fn next_piece(&mut self) -> bool {
        false
    }
}

/// Copies this thread's slots of a tile, which are at `places`. All lookups come before all loads,
/// and those before all stores, so that the thread waits for memory once for each.
///
/// The emulator shares one copy among the kernels that use it, which keeps its build short.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn copy_tile<const N: usize>(
    t: &Transfer,
    tile: &Tile,
    places: [(u32, u32); N],
    lookup: &impl Lookup<N>,
    mut mover: impl Mover,
) {
    // SAFETY: by the launch contract, the indices span the lines. The lookup checks their entries,
    // and places outside the tile are not written.
    unsafe {
        let mut pairs = lookup.find(t, mover.skipped(), tile, places.map(|(line, _)| line));
        for i in 0..N {
            pairs[i].is_written &= tile.contains(places[i]);
        }
        loop {
            let mut loaded: [_; N] = Zeroable::zeroed();
            for i in 0..N {
                loaded[i] = mover.load(pairs[i], places[i].1);
            }
            for i in 0..N {
                mover.store(pairs[i], places[i].1, &loaded[i]);
            }
            if !mover.next_piece() {
                return;
            }
        }
    }
}

/// The lookup of a gather: destination line `i` gets the source line that entry `i` names.
impl<const N: usize> Lookup<N> for Index {
    #[inline(always)]
    unsafe fn find(
        &self,
        t: &Transfer,
        skipped: [u64; 2],
        tile: &Tile,
        lines: [u32; N],
    ) -> [LinePair; N] {
        let (src, dst) = (t.src.skip(0, skipped[0]), t.dst.skip(tile.line, skipped[1]));
        // SAFETY: the index has an entry for every line of the tile.
        let entries = unsafe { self.entries(tile.line, tile.lines, lines) };
        from_fn(|i| LinePair {
            src: src.at(entries[i], 0),
            dst: dst.at(lines[i].into(), 0),
            has_source: entries[i] < self.limit,
            is_written: true,
        })
    }
}

/// Issues all loads, then all stores. A piece with no source is zero.
#[inline(always)]
pub(super) unsafe fn copy_pieces<W: Pod, const N: usize>(
    src: impl Fn(usize) -> Option<u64>,
    dst: impl Fn(usize) -> Option<u64>,
) {
    let mut pieces = [W::zeroed(); N];
    for i in 0..N {
        if let Some(address) = src(i) {
            // SAFETY: the caller returns only addresses that are valid for a `W`.
            pieces[i] = unsafe { load(address) };
        }
    }
    for i in 0..N {
        if let Some(address) = dst(i) {
            // SAFETY: as above.
            unsafe { store(address, pieces[i]) };
        }
    }
}

/// Stores item `i` if bit `i` of `mask` is set: all at once if it can, which needs an address that
/// `is_aligned` to their whole size.
#[inline(always)]
pub(super) unsafe fn store_items<T: Pod, const V: usize>(
    address: u64,
    is_aligned: bool,
    items: [T; V],
    mask: u32,
) {
    let all = (1 << V) - 1;
    // SAFETY: the caller's mask holds only items that it may write.
    unsafe {
        if (mask & all == all) & (is_aligned || V == 1) {
            return store(address, items);
        }
        for i in 0..V {
            if V > 1 && mask >> i & 1 != 0 {
                store(address.wrapping_add((i * size_of::<T>()) as u64), items[i]);
            }
        }
    }
}
