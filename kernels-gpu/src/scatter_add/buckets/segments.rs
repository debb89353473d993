//! Finding a bucket's entries among the tiles. They are numbered through its segments, from zero.

use core::array::from_fn;

use cumat_device::raw::block::BlockReduce;
use cumat_device::raw::intrinsics::{opaque, sync_threads, thread_idx_x};
use cumat_device::raw::search::bisect;
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{self, lane_id};

use super::Partitioned;
use crate::WARP;

/// The most tiles that a list has, for each thread of a block.
pub const TILES_PER_THREAD: usize = 4;

/// Where one bucket's segments are, in shared memory.
pub(super) struct Segments {
    /// For each tile and at the end, the bucket's entries in earlier tiles.
    earlier: SharedSlice<u32>,
    /// For each tile, what turns an entry's number into its place in the list.
    shifts: SharedSlice<u32>,
    sums: BlockReduce<u32>,
    tiles: u32,
}

impl Segments {
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout, tiles: u32) -> Self {
        let (earlier, shifts) = (layout.slice(tiles + 1), layout.slice(tiles));
        Self { earlier, shifts, sums: BlockReduce::new(layout), tiles }
    }

    /// Notes a bucket's segments, and returns their total length. It runs `meanwhile` as they load, and ends with a
    /// barrier.
    ///
    /// # Safety
    /// The whole block makes this call, once, and before any of the others.
    #[inline(always)]
    pub unsafe fn fill(&self, list: &Partitioned, bucket: u32, meanwhile: impl Fn()) -> u32 {
        const N: usize = TILES_PER_THREAD;
        let first = thread_idx_x() * N as u32;
        // SAFETY: tiles are clamped to the list's, and each thread writes the words of tiles of its own.
        unsafe {
            let mut segments = [(0, 0); N];
            if first < self.tiles {
                segments = from_fn(|i| {
                    let tile = first + i as u32;
                    let (start, len) = list.segment(tile.min(self.tiles - 1), bucket);
                    (start, if tile < self.tiles { len } else { 0 })
                });
            }
            meanwhile();
            let (mut earlier, all) = self.sums.sums((0..N).map(|i| segments[i].1).sum());
            for i in 0..N {
                let (tile, (start, len)) = (first + i as u32, segments[i]);
                if tile < self.tiles {
                    self.earlier.store(tile, earlier);
                    self.shifts.store(tile, (tile * list.tile_len + start).wrapping_sub(earlier));
                }
                earlier += len;
            }
            if thread_idx_x() == 0 {
                self.earlier.store(self.tiles, all);
            }
            sync_threads();
            all
        }
    }

    #[inline(always)]
    unsafe fn tile_of(&self, entry: u32) -> u32 {
        // SAFETY: the search stays among the tiles.
        let [tile] = bisect(0, self.tiles, |_, tile| unsafe { self.earlier.load(tile) } <= entry);
        tile
    }

    /// The first entry of the segment that has this one.
    #[inline(always)]
    pub unsafe fn first_of(&self, entry: u32) -> u32 {
        // SAFETY: the search gives a tile.
        unsafe { self.earlier.load(self.tile_of(entry)) }
    }

    /// For `K` rounds of a warp, the tile of each lane's entry, and its place in the list.
    ///
    /// # Safety
    /// The whole warp makes this call. `entry_at(32 * round + lane)` is an entry of the bucket, and never decreases.
    #[inline(always)]
    pub unsafe fn find<const K: usize>(&self, entry_at: impl Fn(u32) -> u32) -> [(u32, u32); K] {
        let entries: [u32; K] = from_fn(|k| entry_at(k as u32 * WARP + lane_id()));
        // SAFETY: the whole warp is here, and tiles are clamped to the list's. No entry lies past the last.
        unsafe {
            // One full search finds the first tile of each round. Each entry is then a step or two from there.
            let round = lane_id().min(K as u32);
            let bound = self.tile_of(entry_at(round * WARP));
            let span = warp::shuffle(bound, (round + 1).min(K as u32)) - bound;
            let mut reach = 1;
            while warp::any(span >= reach) {
                reach *= 2;
            }
            let mut tiles: [u32; K] = from_fn(|k| warp::shuffle(bound, k as u32));
            while reach > 1 {
                reach = opaque(reach / 2);
                for k in 0..K {
                    let next = (tiles[k] + reach).min(self.tiles);
                    if self.earlier.load(next) <= entries[k] {
                        tiles[k] = next;
                    }
                }
            }
            from_fn(|k| (tiles[k], entries[k].wrapping_add(self.shifts.load(tiles[k]))))
        }
    }
}
