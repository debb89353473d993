//! Wide accesses for contiguous lines that start anywhere.
//!
//! A slot is an aligned 16-byte *chunk* of the destination. Its bytes are loaded as aligned 4-byte
//! words, which the L1 cache merges, shifted into place, and stored at once. Nothing outside the
//! line is read or written: a chunk at either end stores only its whole words, and the few bytes
//! beyond them are copied one by one.

use core::array::from_fn;

use bytemuck::Pod;
use cumat_device::intrinsics::{block_dim_x, load, store, thread_idx_x};

use super::pieces::copy;
use crate::index::Index;
use crate::tiling::Tile;
use crate::transfer::Transfer;
use crate::{VECTOR_BYTES, Vector};

/// Chunks that a thread moves at once.
pub const CHUNKS_PER_THREAD: usize = 4;

/// The most chunks that a line overlaps, if it starts at a multiple of `align` bytes.
pub const fn chunks_per_line(line_bytes: u64, align: u64) -> u64 {
    (line_bytes + VECTOR_BYTES - align).div_ceil(VECTOR_BYTES)
}

/// Up to three bytes precede the source's first whole word, and three more the destination's.
const MAX_FRINGE: usize = 6;

/// The bytes at the start and at the end of a line that are not in a whole destination word made
/// from whole source words. Only the low bits of the addresses matter.
#[inline(always)]
fn fringes<W>(src: u64, dst: u64, len: u64) -> (u32, u32) {
    if size_of::<W>() >= 4 {
        return (0, 0);
    }
    let fringe = |src: u32, dst: u32| src % 4 + dst.wrapping_sub(src) % 4;
    let short_len = len.min(2 * MAX_FRINGE as u64) as u32;
    let head = fringe((src as u32).wrapping_neg(), (dst as u32).wrapping_neg()).min(short_len);
    let tail = fringe(src.wrapping_add(len) as u32, dst.wrapping_add(len) as u32);
    (head, tail.min(short_len - head))
}

/// Where a line starts and ends, in bytes from the tile's first slot; clamped if that is far off.
#[inline(always)]
pub(crate) fn line_ends(tile: &Tile, line_bytes: u64) -> (i32, i32) {
    let near = |bytes: i64| bytes.clamp(-1 << 24, 1 << 24) as i32;
    let skipped = (tile.slot * VECTOR_BYTES) as i64;
    (near(-skipped), near(line_bytes as i64 - skipped))
}

/// Where chunk `slot` starts, in bytes from `dst`. The first may start before it.
#[inline(always)]
pub(crate) fn chunk_offset(dst: u64, slot: u32) -> i32 {
    (slot * VECTOR_BYTES as u32) as i32 - (dst % VECTOR_BYTES) as i32
}

/// Bit `i` is set if word `i` of a chunk lies wholly within its bytes `begin..end`.
#[inline(always)]
pub(crate) fn word_mask(begin: i32, end: i32) -> u32 {
    let below = |bytes: i32| !(u32::MAX << (bytes.clamp(0, 16) >> 2));
    below(end) & !below(begin + 3)
}

/// Stores the words of an aligned `vector` that are in `mask`.
#[inline(always)]
pub(crate) unsafe fn store_words(address: u64, vector: Vector, mask: u32) {
    // SAFETY: the caller vouches for the words in the mask.
    unsafe {
        if mask == 0b1111 {
            return store(address, vector);
        }
        for i in 0..4 {
            if mask >> i & 1 != 0 {
                store(address + 4 * i as u64, vector[i]);
            }
        }
    }
}

/// A chunk between its loads and its stores.
struct Chunk {
    dst: u64,
    /// The words to store.
    mask: u32,
    /// How far into `words` the chunk starts, in bytes.
    skew: u32,
    words: [u32; 5],
}

impl Chunk {
    #[inline(always)]
    fn vector(&self) -> Vector {
        from_fn(|i| {
            let pair = u64::from(self.words[i + 1]) << 32 | u64::from(self.words[i]);
            (pair >> (8 * self.skew)) as u32
        })
    }
}

/// Copies one tile of lines whose addresses and length are multiples of the size of `W`.
#[inline(always)]
pub(crate) unsafe fn tile<W: Pod>(t: &Transfer, index: &Index, number: u64) {
    let tile = t.tiling.tile(number);
    let (begin, end) = line_ends(&tile, t.line_bytes);
    let skipped = tile.slot * VECTOR_BYTES;
    let (src, dst) = (t.src.address + skipped, t.dst.at(tile.line, 0) + skipped);
    let places: [_; CHUNKS_PER_THREAD] = from_fn(|i| t.tiling.place(i));

    // SAFETY: the mask holds only words of the tile that are clear of the fringes, so their source
    // words are within the line too. Entries are checked against the source.
    unsafe {
        let entries = index.entries(tile.line, tile.lines, places.map(|(line, _)| line));
        let chunks: [_; CHUNKS_PER_THREAD] = from_fn(|i| {
            let (line, slot) = places[i];
            let src = src.wrapping_add(entries[i].wrapping_mul(t.src.line_stride));
            let dst = dst.wrapping_add(u64::from(line).wrapping_mul(t.dst.line_stride));
            let (head, tail) = fringes::<W>(src, dst, t.line_bytes);
            let offset = chunk_offset(dst, slot);
            let mask = word_mask(begin + head as i32 - offset, end - tail as i32 - offset);
            let mask = if tile.contains(places[i]) { mask } else { 0 };

            let src = src.wrapping_add_signed(offset.into());
            let skew = if size_of::<W>() >= 4 { 0 } else { src as u32 % 4 };
            let needed = if skew == 0 { mask } else { mask | mask << 1 };
            let needed = if entries[i] < index.limit { needed } else { 0 };
            let words = from_fn(|word| match needed >> word & 1 {
                0 => 0,
                _ => load(src - u64::from(skew) + 4 * word as u64),
            });
            Chunk { dst: dst.wrapping_add_signed(offset.into()), mask, skew, words }
        });
        for i in 0..CHUNKS_PER_THREAD {
            store_words(chunks[i].dst, chunks[i].vector(), chunks[i].mask);
        }

        // The fringes come last, when the loads above have brought them into the cache.
        if size_of::<W>() < 4 {
            copy_fringes(t, index, &tile);
        }
    }
}

/// Copies the fringes at the ends of the tile's lines, with a thread for each.
#[inline(always)]
unsafe fn copy_fringes(t: &Transfer, index: &Index, tile: &Tile) {
    let has_heads = tile.slot == 0;
    let has_tails = tile.slot + u64::from(tile.slots) == t.tiling.slots();
    let mut fringe = thread_idx_x();
    while fringe < 2 * tile.lines && (has_heads || has_tails) {
        let line = fringe / 2;
        // SAFETY: the line is in the tile, its entry is checked, and fringes lie within a line.
        unsafe {
            let [entry] = index.entries(tile.line, tile.lines, [line]);
            let (src, dst) = (t.src.at(entry, 0), t.dst.at(tile.line + u64::from(line), 0));
            let (head, tail) = fringes::<u8>(src, dst, t.line_bytes);
            let (offset, len) = match fringe % 2 {
                0 => (0, head * u32::from(has_heads)),
                _ => (t.line_bytes - u64::from(tail), tail * u32::from(has_tails)),
            };
            let byte = |i: usize| ((i as u32) < len).then_some(offset + i as u64);
            copy::<u8, MAX_FRINGE>(
                |i| byte(i).filter(|_| entry < index.limit).map(|byte| src + byte),
                |i| Some(dst + byte(i)?),
            );
        }
        fringe += block_dim_x();
    }
}
