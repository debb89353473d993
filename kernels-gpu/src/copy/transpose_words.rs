//! Transposes of narrow items that load and store whole words, and store whole sectors.
//!
//! The source is contiguous from line to line, and the destination from item to item. For each item
//! of a tile, a warp loads the 32 aligned words around its lines into a *row* of shared memory. For
//! each line, a warp then builds words from the items of neighbouring rows.
//!
//! A store to part of a sector is slow, so each line's stretch of the tile is moved back to the
//! start of a sector. A tile therefore also loads up to a sector's worth of the items before it.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::intrinsics::{block_idx_x, load, store, sync_threads, thread_idx_x};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{lane_id, warp_id};

use crate::element::kernel_tables;
use crate::lines::Lines;
use crate::tiling::Tiling;
use crate::{SECTOR_BYTES, WARP};

/// A multiple of four, so that all the rows or lines of one warp start alike within a word.
const WARPS: u32 = 8;
/// Threads in a block, which takes one tile.
pub const THREADS: u32 = WARPS * WARP;
/// Items in a line of a tile.
pub const TILE_ITEMS: u32 = 256;
/// Bytes that a tile loads for each item. Any before its first line are wasted.
pub const ROW_BYTES: u32 = WARP * WORD;
const WORD: u32 = 4;

/// Parameters of the kernels.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct TransposeParams {
    /// What is read.
    pub src: Lines,
    /// What is written.
    pub dst: Lines,
    /// Lines in both.
    pub lines: u64,
    /// Items in a line.
    pub items: u64,
    /// The lines, each with `lead` more slots than it has items. It is turned, so that neighbouring
    /// blocks read neighbouring bytes.
    pub tiling: Tiling,
    /// The most items by which a line of the destination starts after a sector does.
    pub lead: u32,
    /// Unused.
    pub padding: u32,
}

// A cap of 65 still gives 64 registers on an H100, and keeps sm_120 from spilling.
kernel_tables! { TransposeParams, W in [1 2 4]:
    transpose_words = transpose::<W, { 4 / size_of::<W>() }, { loads(size_of::<W>() as u32) }>,
        registers = if size_of::<W>() == 1 { 65 } else { 64 };
}

/// Rows before those of the tile's own items.
const fn early_rows(width: u32) -> u32 {
    SECTOR_BYTES as u32 / width
}

/// Words that a thread loads.
const fn loads(width: u32) -> usize {
    ((early_rows(width) + TILE_ITEMS) / WARPS) as usize
}

/// Where a row starts. A word of padding after the rows of each stored word gives each lane a bank.
#[inline(always)]
const fn row_offset(row: u32, width: u32) -> u32 {
    row * ROW_BYTES + row / (WORD / width) * WORD
}

/// Shared memory for a tile of items of `width` bytes.
pub const fn shared_bytes(width: u32) -> u32 {
    row_offset(early_rows(width) + TILE_ITEMS, width)
}

/// The rows of one tile, where a word has `G` items.
struct Rows<const G: usize> {
    shared: SharedSlice<u8>,
    /// The source of the tile's first line in row 0, which need not exist.
    address: u64,
    stride: u64,
    /// The first row that is needed and exists, and the one after the last.
    range: (u32, u32),
    /// Bytes of the source on either side of the start of the tile's first line, up to a row's.
    before: u32,
    after: u32,
}

impl<const G: usize> Rows<G> {
    const WIDTH: u32 = WORD / G as u32;

    #[inline(always)]
    fn has(&self, row: u32) -> bool {
        (row >= self.range.0) & (row < self.range.1)
    }

    /// Bytes of a row before the tile's first line.
    #[inline(always)]
    fn skew(&self, row: u32) -> u32 {
        let address = (self.address as u32).wrapping_add(row.wrapping_mul(self.stride as u32));
        address & (WORD - Self::WIDTH)
    }

    /// Whether the source has these bytes of a row.
    #[inline(always)]
    fn has_bytes(&self, row: u32, first: u32, len: u32) -> bool {
        (first + self.before >= self.skew(row)) & (first + len <= self.after + self.skew(row))
    }

    #[inline(always)]
    fn source(&self, row: u32, byte: u32) -> u64 {
        let line = self.address.wrapping_add(u64::from(row).wrapping_mul(self.stride));
        line.wrapping_sub(self.skew(row).into()).wrapping_add(byte.into())
    }

    #[inline(always)]
    fn place<T: Pod>(&self, row: u32, byte: u32) -> SharedSlice<T> {
        self.shared.skip(row_offset(row, Self::WIDTH) + byte).cast()
    }

    /// Fills the rows. The whole block must make this call, and then pass a barrier.
    #[inline(always)]
    unsafe fn load<W: Pod, const N: usize>(&self) {
        let (first, byte) = (warp_id(), lane_id() * WORD);
        let is_whole = self.has_bytes(first, byte, WORD);
        let (mut words, mut address) = ([0u32; N], self.source(first, byte));
        // SAFETY: the source has each word that is loaded, and each place has one writer.
        unsafe {
            for i in 0..N {
                if is_whole & self.has(first + i as u32 * WARPS) {
                    words[i] = load(address);
                }
                address = address.wrapping_add(self.stride.wrapping_mul(WARPS.into()));
            }
            if G > 1 && (self.before == 0 || self.after < ROW_BYTES) {
                self.load_ends::<W>();
            }
            if is_whole {
                let place = self.place::<u8>(first, byte);
                for i in 0..N {
                    place.skip(row_offset(i as u32 * WARPS, Self::WIDTH)).cast().store(0, words[i]);
                }
            }
        }
    }

    /// Fills in the words that the source has only a part of: a row's first, and its last.
    #[inline(always)]
    unsafe fn load_ends<W: Pod>(&self) {
        let mut row = self.range.0 + thread_idx_x();
        while row < self.range.1 {
            let last = (self.after + self.skew(row)) / WORD * WORD;
            let words = [(0, true), (last, (last != 0) & (last < ROW_BYTES))];
            let places = words.map(|(word, is_new)| {
                let is_part = is_new & !self.has_bytes(row, word, WORD);
                let bytes: [_; G] = from_fn(|i| word + i as u32 * Self::WIDTH);
                bytes.map(|byte| (byte, is_part & self.has_bytes(row, byte, Self::WIDTH)))
            });
            let mut items = [[W::zeroed(); G]; 2];
            for i in 0..2 * G {
                if let (byte, true) = places[i / G][i % G] {
                    // SAFETY: the source has the item.
                    items[i / G][i % G] = unsafe { load(self.source(row, byte)) };
                }
            }
            for i in 0..2 * G {
                if let (byte, true) = places[i / G][i % G] {
                    // SAFETY: the place is in this thread's row, and not in a whole word.
                    unsafe { self.place(row, byte).store(0, items[i / G][i % G]) };
                }
            }
            row += THREADS;
        }
    }

    /// Stores this warp's share of `lines` lines, where `dst` starts at the tile's first item.
    #[inline(always)]
    unsafe fn store<W: Pod>(&self, dst: Lines, lines: u32) {
        let first_row = |address: u64| {
            early_rows(Self::WIDTH) - (address % SECTOR_BYTES) as u32 / Self::WIDTH
                + lane_id() * G as u32
        };
        let (mut line, mut address) = (warp_id(), dst.at(warp_id().into(), 0));
        let phase = first_row(address) % G as u32;
        let places: [SharedSlice<u8>; G] =
            from_fn(|i| self.place(phase + i as u32, self.skew(phase + i as u32)));
        while line < lines {
            let (row, sector) = (first_row(address), address - address % SECTOR_BYTES);
            let origin = row_offset(row / G as u32 * G as u32, Self::WIDTH) + line * Self::WIDTH;
            for part in 0..TILE_ITEMS / WARP / G as u32 {
                let skipped = part * WARP * G as u32;
                let (row, origin) = (row + skipped, origin + row_offset(skipped, Self::WIDTH));
                let word = sector + u64::from(lane_id() * WORD) + u64::from(part * ROW_BYTES);
                // SAFETY: a row in range has been filled, and the destination has its item.
                unsafe {
                    let item = |i: usize| places[i].skip(origin).cast::<W>().load(0);
                    if self.has(row) & self.has(row + G as u32 - 1) {
                        store::<u32>(word, bytemuck::cast::<[W; G], _>(from_fn(item)));
                    } else if G > 1 {
                        for i in 0..G {
                            if self.has(row + i as u32) {
                                store(word + (i * size_of::<W>()) as u64, item(i));
                            }
                        }
                    }
                }
            }
            line += WARPS;
            address = address.wrapping_add(dst.line_stride.wrapping_mul(WARPS.into()));
        }
    }
}

#[inline(always)]
unsafe fn transpose<W: Pod, const G: usize, const N: usize>(p: Params<TransposeParams>) {
    let tile = p.tiling.tile(block_idx_x().into()).turned_if(true);
    let width = size_of::<W>() as u32;
    let early = early_rows(width);
    let row_bytes = |lines: u64| (lines * u64::from(width)).min(ROW_BYTES.into()) as u32;
    let rows = Rows::<G> {
        shared: SharedLayout::new().slice(shared_bytes(width)),
        address: p.src.at(tile.line, tile.slot.wrapping_sub(early.into())),
        stride: p.src.item_stride,
        range: (
            if tile.slot == 0 { early } else { early - p.lead },
            (p.items + u64::from(early) - tile.slot).min((early + TILE_ITEMS).into()) as u32,
        ),
        before: row_bytes(tile.line),
        after: row_bytes(p.lines - tile.line),
    };
    // SAFETY: the launch contract. The barrier separates the rows' writers from their readers.
    unsafe {
        rows.load::<W, N>();
        sync_threads();
        rows.store::<W>(p.dst.within(&tile), tile.lines);
    }
}
