//! Gather and copy on the CPU.

use std::ops::Range;

use cumat_kernels::index::Index;

use crate::base::{Region, longest_rows, pointer};
use crate::indices::cpu::entry;
use crate::ops::copy::scaled::Cast;
use crate::runtime::host::cache::{Bypass, CACHE_LINE, MIN_BYPASS_BYTES, prefetch};
use crate::runtime::host::{TASK_BYTES, for_each_block};

/// The side of a block of single items, which the cache holds in both storage orders.
pub(super) const BLOCK_SIDE: u64 = 128;

/// A result this large leaves the caches before it can be read.
const UNCACHED_BYTES: u64 = 32 << 20;

/// To look a row up takes at least as long as to copy this much.
const LOOKUP_BYTES: u64 = 16;

/// How far ahead random rows are requested. The hardware only foresees the rest of a long one.
const PREFETCH_BYTES: usize = 4096;

/// A table of this size is in a cache so near that a prefetch costs more than it saves.
const NEAR_BYTES: u64 = 1 << 20;

pub(crate) unsafe fn copy(src: Region, dst: Region) {
    // SAFETY: the CPU contract.
    unsafe { copy_or_cast(None, src, dst) }
}

pub(crate) unsafe fn copy_or_cast(cast: Option<Cast>, src: Region, dst: Region) {
    let (src, dst) = longest_rows(src, dst);
    // SAFETY: the CPU contract.
    unsafe { gather_or_cast(cast, src, &Index::IDENTITY, dst) }
}

pub(crate) unsafe fn gather_or_cast(cast: Option<Cast>, src: Region, index: &Index, dst: Region) {
    // SAFETY: the CPU contract; a cast names the items.
    unsafe {
        match cast {
            Some(cast) => crate::ops::copy::scaled::cpu::gather(cast, src, index, dst),
            None => gather(src, index, dst),
        }
    }
}

/// Row `i` of `dst` gets row `index[i]` of `src`, or zeros if there is none. `src` may be empty.
pub(crate) unsafe fn gather(src: Region, index: &Index, dst: Region) {
    // SAFETY: the CPU contract.
    unsafe { gather_with(src, index, dst, dst.rows * dst.row_bytes() >= UNCACHED_BYTES) }
}

/// Like [`gather`], into memory that a GPU reads next.
pub(crate) unsafe fn gather_for_device(src: Region, index: &Index, dst: Region) {
    // SAFETY: the CPU contract.
    unsafe { gather_with(src, index, dst, true) }
}

unsafe fn gather_with(src: Region, index: &Index, dst: Region, bypasses_cache: bool) {
    let is_dense = src.has_dense_rows() && dst.has_dense_rows();
    let blocks = if is_dense {
        let least = if index.width == 0 { 1 } else { LOOKUP_BYTES };
        dst.chunks(TASK_BYTES * dst.row_bytes().clamp(1, least) / least)
    } else {
        let area = BLOCK_SIDE * BLOCK_SIDE;
        let cols = (area / dst.rows.min(BLOCK_SIDE)).min(dst.cols);
        dst.blocks((area / cols, cols))
    };
    if let Some(gather) = gather_of_words(dst.row_bytes(), index.width).filter(|_| is_dense) {
        // SAFETY: the CPU contract; blocks are disjoint, and have whole rows of that size.
        return for_each_block(blocks, |rows, _| unsafe { gather(src, *index, dst, rows) });
    }
    for_each_block(blocks, |rows, cols| {
        let (piece, cols) = match is_dense {
            true => ((cols.end - cols.start) * dst.item_bytes, cols.start..cols.start + 1),
            false => (dst.item_bytes, cols),
        };
        let bypass = (bypasses_cache && piece >= MIN_BYPASS_BYTES as u64).then(|| Bypass);
        // SAFETY: the CPU contract; blocks are disjoint, and each piece is written once.
        let copy = |piece: u64| unsafe {
            copy_pieces(src, index, dst, rows, cols, piece as usize, bypass.as_ref());
        };
        // A constant size turns a call to memcpy into a move.
        match piece {
            1 => copy(1),
            2 => copy(2),
            4 => copy(4),
            8 => copy(8),
            _ => copy(piece),
        }
    });
}

type GatherWords = unsafe fn(Region, Index, Region, Range<u64>);

/// The loop for a list of indices of some width, if dense rows of this size are one word each.
fn gather_of_words(row_bytes: u64, width: u64) -> Option<GatherWords> {
    Some(match (row_bytes, width) {
        (4, 4) => gather_words::<u32, 4>,
        (4, 8) => gather_words::<u32, 8>,
        (8, 4) => gather_words::<u64, 4>,
        (8, 8) => gather_words::<u64, 8>,
        _ => return None,
    })
}

/// Gathers some rows that are one `T` each. The general loop would take three times the instructions.
unsafe fn gather_words<T: Default, const WIDTH: u64>(
    src: Region,
    index: Index,
    dst: Region,
    rows: Range<u64>,
) {
    let index = Index { width: WIDTH, ..index };
    let (ahead, is_far) =
        ((PREFETCH_BYTES / CACHE_LINE) as u64, src.span().end - src.span().start > NEAR_BYTES);
    for row in rows.clone() {
        // SAFETY: the CPU contract; the entry is checked against the source.
        unsafe {
            if is_far && row + ahead < rows.end {
                prefetch(src.at(entry(&index, row + ahead), 0), size_of::<T>());
            }
            let word = match entry(&index, row) {
                source if source < index.limit => pointer::<T>(src.at(source, 0)).read_unaligned(),
                _ => T::default(),
            };
            pointer::<T>(dst.at(row, 0)).write_unaligned(word);
        }
    }
}

/// Copies `piece` bytes at each of these rows and columns of `dst`.
#[inline(always)]
unsafe fn copy_pieces(
    src: Region,
    index: &Index,
    dst: Region,
    rows: Range<u64>,
    cols: Range<u64>,
    piece: usize,
    bypass: Option<&Bypass>,
) {
    let ahead = PREFETCH_BYTES.div_ceil(piece.max(CACHE_LINE)) as u64;
    for row in rows.clone() {
        // SAFETY: the CPU contract; the entry is checked against the source.
        unsafe {
            if index.width != 0 && piece <= 2 * PREFETCH_BYTES && row + ahead < rows.end {
                prefetch(src.at(entry(index, row + ahead), cols.start), piece);
            }
            let source = entry(index, row);
            for col in cols.clone() {
                let target = pointer::<u8>(dst.at(row, col));
                let origin = pointer(src.at(source, col));
                match bypass {
                    _ if source >= index.limit => target.write_bytes(0, piece),
                    Some(bypass) => bypass.copy(origin, target, piece),
                    None => target.copy_from_nonoverlapping(origin, piece),
                }
            }
        }
    }
}
