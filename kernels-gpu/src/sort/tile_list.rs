//! The tiles of a long sort whose lines only the device knows: ranges of one list of keys.

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::intrinsics::{load, store};

/// Tiles in scratch memory. Those of one line are adjacent, and in order.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct TileList {
    /// The address of the [`ListedTile`]s.
    pub tiles: u64,
    /// The address of a `u32`, which is their number.
    pub count: u64,
}

/// One of them.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ListedTile {
    /// The position of its first key.
    pub start: u64,
    /// Keys from there to the end of its line.
    pub left: u64,
    /// The number of its line.
    pub line: u32,
    /// Its number among the tiles of that line.
    pub in_line: u32,
}

impl TileList {
    /// No list.
    pub const NONE: Self = Self { tiles: 0, count: 0 };

    /// Whether it is not [`TileList::NONE`].
    #[inline(always)]
    pub fn exists(&self) -> bool {
        self.tiles != 0
    }

    #[inline(always)]
    pub(super) unsafe fn len(&self) -> u32 {
        // SAFETY: the list exists, and an earlier launch has finished it.
        unsafe { load(self.count) }
    }

    #[inline(always)]
    fn at(&self, number: u32) -> u64 {
        self.tiles + u64::from(number) * size_of::<ListedTile>() as u64
    }

    #[inline(always)]
    pub(super) unsafe fn get(&self, number: u32) -> ListedTile {
        let at = self.at(number);
        // SAFETY: an earlier launch has written this tile.
        unsafe { bytemuck::cast([load::<u64>(at), load(at + 8), load(at + 16)]) }
    }

    #[inline(always)]
    pub(super) unsafe fn set(&self, number: u32, tile: ListedTile) {
        let words: [u64; 3] = bytemuck::cast(tile);
        for i in 0..words.len() {
            // SAFETY: the list has room for this tile, which only this thread writes.
            unsafe { store(self.at(number) + 8 * i as u64, words[i]) }
        }
    }
}
