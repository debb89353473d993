//! Gathers items from a copy of a few whole lines in shared memory.
//!
//! A warp's scattered loads take a turn for each cache line in global memory, but only one for each clash
//! of banks here.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::divisor::TileDivisor;
use cumat_device::raw::intrinsics::{
    block_dim_x, block_idx_x, load, store, sync_threads, thread_idx_x,
};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{lane_id, warp_id};
use cumat_device::{Params, VECTOR_BYTES, Vector, WARP};

use crate::check::Checks;
use crate::element::kernel_tables;
use crate::index::Index;
use crate::lines::Lines;
use crate::tiling::Tiling;

/// Vectors, or entries, that a thread loads at once.
const BATCH: usize = 4;

const VECTOR: u32 = VECTOR_BYTES as u32;

/// Parameters of `gather_columns_staged_W`, which moves items of `W` bytes. A block of whole warps takes
/// each tile.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct StagedParams {
    /// What is read: dense lines of at least a vector's length.
    pub src: Lines,
    /// Bytes in one of them.
    pub line_bytes: u64,
    /// An entry for each item of a line of `dst`.
    pub index: Index,
    /// What is written: dense lines.
    pub dst: Lines,
    /// Its lines and their items.
    pub tiling: Tiling,
    /// The vectors of shared memory for each line of a tile: [`pitch`].
    pub pitch: TileDivisor,
    /// Lists that are checked first.
    pub checks: Checks,
}

/// The vectors that hold a line, which starts as far into the first as it does in global memory.
pub const fn pitch(line_bytes: u64) -> u64 {
    line_bytes.div_ceil(VECTOR_BYTES) + 1
}

kernel_tables! { StagedParams, W in [1 2 4 8]:
    gather_columns_staged = gather::<W>, registers = 48;
}

#[inline(always)]
unsafe fn gather<W: Pod>(p: Params<StagedParams>) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    let (tile, size) = (p.tiling.tile(block_idx_x().into()), size_of::<W>() as u32);
    let copies = Copies {
        src: p.src.skip(tile.line, 0),
        lines: tile.lines,
        line_bytes: p.line_bytes as u32,
        pitch: p.pitch,
        vectors: SharedLayout::new().slice(tile.lines * p.pitch.get()),
    };
    // SAFETY: a barrier separates making the copies from reading them. Entries are checked, and no other
    // thread has these items of the tile.
    unsafe {
        copies.load_ends::<W>();
        copies.load_vectors();
        sync_threads();
        let mut first = thread_idx_x();
        while first < tile.slots {
            let items: [u32; BATCH] = from_fn(|i| first + i as u32 * block_dim_x());
            let entries = p.index.entries(tile.slot, tile.slots, items);
            let (mut dst, mut line) = (p.dst.within(&tile).address, 0);
            while line < tile.lines {
                let copy = copies.items::<W>(line);
                for i in 0..BATCH {
                    let is_in_range = entries[i] < p.index.limit;
                    let item = if is_in_range { copy.load(entries[i] as u32) } else { W::zeroed() };
                    if items[i] < tile.slots {
                        store(dst + u64::from(items[i] * size), item);
                    }
                }
                (dst, line) = (dst.wrapping_add(p.dst.line_stride), line + 1);
            }
            first += BATCH as u32 * block_dim_x();
        }
    }
}

/// The source lines of a tile, and their copies. The whole block makes each load.
struct Copies {
    src: Lines,
    lines: u32,
    line_bytes: u32,
    pitch: TileDivisor,
    vectors: SharedSlice<Vector>,
}

impl Copies {
    /// How far a line starts into a vector.
    #[inline(always)]
    fn skew(&self, line: u32) -> u32 {
        self.src.at(line.into(), 0) as u32 % VECTOR
    }

    #[inline(always)]
    fn items<W: Pod>(&self, line: u32) -> SharedSlice<W> {
        self.vectors.skip(line * self.pitch.get()).cast::<u8>().skip(self.skew(line)).cast()
    }

    /// Copies the vectors that lie wholly within the lines.
    #[inline(always)]
    unsafe fn load_vectors(&self) {
        let mut first = thread_idx_x();
        while first < self.lines * self.pitch.get() {
            let (mut vectors, mut is_whole) = ([Vector::zeroed(); BATCH], [false; BATCH]);
            for i in 0..BATCH {
                let (line, vector) = self.pitch.div_rem(first + i as u32 * block_dim_x());
                let offset = (vector * VECTOR).wrapping_sub(self.skew(line));
                is_whole[i] = (line < self.lines) & (offset <= self.line_bytes - VECTOR);
                if is_whole[i] {
                    // SAFETY: the vector is aligned, and within the line.
                    vectors[i] = unsafe { load(self.src.at(line.into(), 0) + u64::from(offset)) };
                }
            }
            for i in 0..BATCH {
                if is_whole[i] {
                    // SAFETY: the line has room for this vector, which is this thread's alone.
                    unsafe { self.vectors.store(first + i as u32 * block_dim_x(), vectors[i]) };
                }
            }
            first += BATCH as u32 * block_dim_x();
        }
    }

    /// Copies the items before those vectors and after them. Half of a warp takes each end of a line.
    #[inline(always)]
    unsafe fn load_ends<W: Pod>(&self) {
        let (mut line, size) = (warp_id(), size_of::<W>() as u32);
        while line < self.lines {
            let head = (VECTOR - self.skew(line)) % VECTOR;
            let tail = self.line_bytes - (self.line_bytes - head) % VECTOR;
            let (start, end) = if lane_id() < VECTOR { (0, head) } else { (tail, self.line_bytes) };
            let offset = start + lane_id() % VECTOR * size;
            if offset < end {
                // SAFETY: the line has this item, and no vector and no other lane holds it.
                unsafe {
                    let item = load(self.src.at(line.into(), 0) + u64::from(offset));
                    self.items::<W>(line).store(offset / size, item);
                }
            }
            line += block_dim_x() / WARP;
        }
    }
}
