//! Shared memory through which a block loads and stores tiles.
//!
//! Thread `t` has the run of items `t * N..(t + 1) * N`. Each warp moves its own threads' runs, so
//! no block barrier is needed.

use crate::raw::intrinsics::{opaque, thread_idx_x};
use crate::raw::shared::{SharedLayout, SharedSlice};
use crate::raw::warp::WarpBuffer;
use crate::{VECTOR_BYTES, Vector, WARP};

/// Room for one tile.
#[derive(Clone, Copy)]
pub struct TileBuffer {
    bytes: SharedSlice<u8>,
    run_bytes: u32,
}

impl TileBuffer {
    /// Room for `threads` runs of up to `run_bytes`, which is a multiple of 16.
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout, threads: u32, run_bytes: u32) -> Self {
        let vectors = layout.slice::<Vector>(threads * (run_bytes / VECTOR_BYTES as u32));
        Self { bytes: vectors.cast(), run_bytes }
    }

    /// The part that loads and stores this warp's runs of `N` items.
    #[inline(always)]
    pub fn for_this_warp<const N: usize>(self) -> WarpBuffer<N> {
        // In a loop, each address made from this would be hoisted into a register of its own.
        let thread = opaque(thread_idx_x());
        let (warp, lane) = (thread / WARP, thread % WARP);
        WarpBuffer::new(self.bytes.skip(warp * WARP * self.run_bytes), warp, lane)
    }
}

/// Room for two tiles, so that a block can load one before it has finished the other.
#[derive(Clone, Copy)]
pub struct DoubleBuffer {
    both: TileBuffer,
    tile_bytes: u32,
    /// Zero or `tile_bytes`.
    front: u32,
}

impl DoubleBuffer {
    /// Twice what [`TileBuffer::new`] takes.
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout, threads: u32, run_bytes: u32) -> Self {
        let tile_bytes = threads * run_bytes;
        Self { both: TileBuffer::new(layout, 2 * threads, run_bytes), tile_bytes, front: 0 }
    }

    /// One of the two.
    #[inline(always)]
    pub fn front(self) -> TileBuffer {
        TileBuffer { bytes: self.both.bytes.skip(self.front), ..self.both }
    }

    /// The other.
    #[inline(always)]
    pub fn back(mut self) -> TileBuffer {
        self.swap();
        self.front()
    }

    /// Makes the front the back, and the back the front.
    #[inline(always)]
    pub fn swap(&mut self) {
        self.front = self.tile_bytes - self.front;
    }
}
