//! The first step of a long sort: one read of the keys finds where each digit of each pass starts.
//!
//! The grid has the same number of blocks for each line, and they take its tiles in turn. Before them come
//! those of the [`Survey`]. The blocks of `sort_histogram_listed` take equal parts of a [`TileList`].

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::operator::{Add, Or};
use cumat_device::raw::block::BlockHistogram;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{
    atomic_add_u64, block_dim_x, block_idx_x, grid_dim_x, load, opaque, store, sync_threads,
    thread_idx_x,
};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{self, lane_id, warp_id};
use cumat_device::{Params, WARP};

use super::findings::Findings;
use super::survey::survey;
use super::{DIGITS, DigitLookBack, ListedTile, Survey, TileList, nonzero_bytes};
use crate::element::{kernel_tables, kernels};
use crate::key::{Bits, KeyOrder};
use crate::lines::Lines;

/// Keys that a thread loads at a time.
pub const HISTOGRAM_BATCH: usize = 8;

/// Parameters of the kernels.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct HistogramParams {
    /// How the keys compare.
    pub order: KeyOrder,
    /// The keys.
    pub src: Lines,
    /// Receives a copy of them, unless its address is zero. `sort_histogram_narrow` writes ordinals.
    pub copy: Lines,
    /// How many lines there are.
    pub lines: Divisor,
    /// Keys in a line.
    pub len: u64,
    /// Blocks for each line. None of them has 2^32 keys.
    pub line_blocks: u64,
    /// For each line, byte and digit, a `u64` that is zero at launch. It receives the number of keys
    /// with a lower digit.
    pub starts: u64,
    /// A `u32`, zero at launch. It learns which bytes vary, and what the survey finds.
    pub findings: u64,
    /// Low bits of the ordinals that are ignored.
    pub first_bit: u64,
    /// Only `sort_histogram` has one, for keys of 4 or 8 bytes.
    pub survey: Survey,
}

kernel_tables! { HistogramParams, K in [2 4 8]:
    sort_histogram = histogram::<K, K>, registers = if size_of::<K>() == 8 { 64 } else { 40 };
}

kernels! { HistogramParams, registers = 64:
    sort_histogram_narrow = histogram::<u64, u32>,
}

/// Parameters of the kernels for listed tiles. No block's part has 2^32 keys.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ListedHistogramParams {
    /// How the keys compare.
    pub order: KeyOrder,
    /// The address of the keys, which are dense.
    pub src: u64,
    /// The tiles.
    pub list: TileList,
    /// Keys in each but the last of a line.
    pub tile_len: u64,
    /// As in [`HistogramParams`], but the numbers are added to what it holds.
    pub starts: u64,
    /// As in [`HistogramParams`].
    pub findings: u64,
    /// Its cells of those tiles are cleared.
    pub look_back: DigitLookBack,
}

kernel_tables! { ListedHistogramParams, K in [2 4 8]:
    sort_histogram_listed = listed::<K>, registers = 64;
}

/// A block's shared memory.
pub struct HistogramShared {
    /// For each digit, a bin for each byte, whose copies together have a counter in each bank. Lanes take
    /// the bytes in different orders, so that no two ever meet in a bank.
    histogram: BlockHistogram,
    /// For each byte, for each digit.
    totals: SharedSlice<u32>,
    /// The size of all of it.
    pub bytes: u32,
}

impl HistogramShared {
    /// Keeps the totals of different bytes in different banks.
    const TOTALS_STRIDE: u32 = DIGITS + 4;

    /// For keys of `key_bytes`.
    #[inline(always)]
    pub const fn new(key_bytes: u32) -> Self {
        let mut layout = SharedLayout::new();
        let histogram = BlockHistogram::new(&mut layout, DIGITS * key_bytes, WARP / key_bytes);
        let totals = layout.slice(key_bytes * Self::TOTALS_STRIDE);
        Self { histogram, totals, bytes: layout.bytes() }
    }
}

#[inline(always)]
unsafe fn histogram<S: Bits, K: Bits>(p: Params<HistogramParams>) {
    let has_survey = size_of::<S>() == size_of::<K>() && size_of::<K>() >= 4;
    if has_survey && block_idx_x() < p.survey.blocks {
        // SAFETY: the launch contract.
        return unsafe { survey::<K>(&p) };
    }
    let (block, line) = p.lines.div_rem((block_idx_x() - p.survey.blocks).into());
    let start = block * u64::from(block_dim_x()) * HISTOGRAM_BATCH as u64;
    // SAFETY: the launch contract.
    unsafe { count::<S, K>(&p, line, 0, start) }
}

#[inline(always)]
unsafe fn listed<K: Bits>(p: Params<ListedHistogramParams>) {
    let ListedHistogramParams { order, src, list, tile_len, starts, findings, look_back } = *p;
    let src = Lines { address: src, line_stride: 0, item_stride: size_of::<K>() as u64 };
    // SAFETY: the tiles are listed, and all threads take the same ones. A line's follow one another.
    unsafe {
        let part = list.len().div_ceil(grid_dim_x().max(1));
        let mut number = block_idx_x() * part;
        let end = list.len().min(number + part);
        look_back.clear(number..end);
        while number < end {
            let ListedTile { start, left, line, in_line } = list.get(number);
            let len = left.min(u64::from(end - number) * tile_len) as u32;
            let stretch = HistogramParams {
                order,
                src,
                len: start + u64::from(len),
                line_blocks: 1,
                starts,
                findings,
                ..Zeroable::zeroed()
            };
            count::<K, K>(&stretch, line.into(), start - u64::from(in_line) * tile_len, start);
            number += len.div_ceil((tile_len as u32).max(1));
        }
    }
}

/// Counts a block's keys of a line, from `start` on. They are `S`s, whose ordinals fit a `K`. A byte varies if it
/// differs from that of the key at `origin`.
#[inline(always)]
unsafe fn count<S: Bits, K: Bits>(p: &HistogramParams, line: u64, origin: u64, mut start: u64) {
    let (bytes, threads) = (size_of::<K>() as u32, block_dim_x());
    let (shared, copies) = (HistogramShared::new(bytes), WARP / bytes);
    let ordinal = |key: S| {
        K::truncate(
            p.order.ordinal(key).into() >> (p.first_bit as u32 % (8 * size_of::<S>() as u32)),
        )
    };
    let tile_len = u64::from(threads) * HISTOGRAM_BATCH as u64;
    // SAFETY: places are clamped to the line for a load, and checked for a store. The counters are
    // only added to between the barriers, which all threads reach.
    unsafe {
        shared.histogram.clear();
        let (first, mut differences) = (ordinal(load(p.src.at(line, origin))), K::zeroed());
        sync_threads();

        while start < p.len {
            let (src, len) = (p.src.at(line, start), (p.len - start).min(tile_len) as u32);
            let place = |i: usize| thread_idx_x() + i as u32 * threads;
            let keys: [S; HISTOGRAM_BATCH] =
                from_fn(|i| load(src + u64::from(place(i).min(len - 1)) * p.src.item_stride));
            for i in 0..HISTOGRAM_BATCH {
                differences = differences | ordinal(keys[i]) ^ first;
                let turned = ordinal(keys[i]).rotated(lane_id() / copies * 8);
                for step in 0..bytes {
                    let bank = (lane_id() + step * copies) % WARP;
                    let counters =
                        shared.histogram.counters(bank % copies).skip(bank / copies).step_by(bytes);
                    counters.atomic_add(
                        opaque(turned.word_from(8 * step) & 0xff),
                        (place(i) < len).into(),
                    );
                }
            }
            if p.copy.address != 0 {
                for i in 0..HISTOGRAM_BATCH {
                    let is_narrowed = size_of::<K>() < size_of::<S>();
                    let key = if is_narrowed { p.order.ordinal(keys[i]) } else { keys[i] };
                    if place(i) < len {
                        let place = start + u64::from(place(i));
                        store(p.copy.at(line, place), K::truncate(key.into()));
                    }
                }
            }
            start += p.line_blocks * tile_len;
        }
        let varying = warp::reduce(nonzero_bytes(differences), Or);
        if (lane_id() == 0) & (varying != 0) {
            Findings::of_varying(varying).add_to(p.findings);
        }
        sync_threads();
        add_starts(&shared, bytes, p.starts + 8 * line * u64::from(bytes * DIGITS));
    }
}

/// Adds the block's share to `starts`. A sum of scans is the scan of the sums, so no later step has
/// to scan them.
#[inline(always)]
unsafe fn add_starts(shared: &HistogramShared, bytes: u32, starts: u64) {
    let stride = HistogramShared::TOTALS_STRIDE;
    // SAFETY: a barrier has followed the counting, and another separates the totals' writes from their
    // reads. Each warp scans whole bytes, and `starts` has a word for each of their digits.
    unsafe {
        let mut bin = thread_idx_x();
        while bin < bytes * DIGITS {
            shared.totals.store(bin % bytes * stride + bin / bytes, shared.histogram.total(bin));
            bin += block_dim_x();
        }
        sync_threads();
        let mut byte = warp_id();
        while byte < bytes {
            let mut carry = 0;
            for chunk in 0..DIGITS / WARP {
                let digit = chunk * WARP + lane_id();
                let count = shared.totals.load(byte * stride + digit);
                let through = carry + warp::inclusive_scan(count, Add);
                let start = starts + 8 * u64::from(byte * DIGITS + digit);
                atomic_add_u64(start, (through - count).into());
                carry = warp::shuffle(through, WARP - 1);
            }
            byte += block_dim_x() / WARP;
        }
    }
}
