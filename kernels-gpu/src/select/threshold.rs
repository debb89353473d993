//! A radix select across blocks: the ordinal of each row's `k`th key, a digit at a time from the top.
//!
//! For each digit, `top_k_count` counts its values among the keys that have the digits found so far, and
//! `top_k_pick` finds the value that the `k`th key has. Rows have under 2^32 keys.

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::block::{BlockHistogram, BlockReduce, pick_bin};
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{
    atomic_add, block_dim_x, block_idx_x, load, store, sync_threads, thread_idx_x,
};
use cumat_device::raw::shared::SharedLayout;
use cumat_device::{Params, Vector};

use super::{Key, Source};
use crate::element::{kernel_tables, kernels};

/// Bins that a thread of `top_k_pick` takes, in one access.
pub const THREAD_BINS: u32 = 4;

/// What is known of a row's `k`th key. It starts as zeros.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Threshold {
    /// The digits of its ordinal that have been found, in their places.
    pub ordinal: u64,
    /// The keys in which those digits are less.
    pub ahead: u64,
}

/// Parameters of both kernels. `top_k_count` has a block for each part of each row, and `top_k_pick` one
/// for each row, with a thread for every [`THREAD_BINS`] bins.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct DigitParams {
    /// The rows.
    pub src: Source,
    /// Parts in a row. None is empty.
    pub row_parts: Divisor,
    /// Keys in a part but the last: at most 2^31.
    pub part_len: u64,
    /// A [`Threshold`] for each row.
    pub thresholds: u64,
    /// `bins` `u32`s for each row, which are zero before a count and after a pick.
    pub counts: u64,
    /// The bits of the digits that have been found.
    pub found: u64,
    /// From 1 to the length of a row.
    pub k: u64,
    /// A power of two, which the digit's values are under.
    pub bins: u32,
    /// The digit's lowest bit.
    pub shift: u32,
}

impl DigitParams {
    #[inline(always)]
    fn threshold(&self, row: u64) -> u64 {
        self.thresholds + row * size_of::<Threshold>() as u64
    }

    #[inline(always)]
    fn count(&self, row: u64, bin: u32) -> u64 {
        self.counts + (row * u64::from(self.bins) + u64::from(bin)) * size_of::<u32>() as u64
    }
}

kernel_tables! { DigitParams, K in [2 4 8]:
    top_k_count = count::<K>, registers = if size_of::<K>() == 8 { 56 } else { 48 };
}

kernels! { DigitParams, registers = 32:
    top_k_pick = pick,
}

/// The shared memory of a block of either kernel.
pub const fn shared_bytes(bins: u32) -> u32 {
    let mut layout = SharedLayout::new();
    _ = shared(&mut layout, bins);
    layout.bytes()
}

#[inline(always)]
const fn shared(layout: &mut SharedLayout, bins: u32) -> (BlockReduce<u32>, BlockHistogram) {
    (BlockReduce::new(layout), BlockHistogram::new(layout, bins, 1))
}

#[inline(always)]
unsafe fn count<K: Key>(p: Params<DigitParams>) {
    /// Keys that a thread loads together.
    const BATCH: usize = 8;

    let (row, part) = p.row_parts.div_rem(block_idx_x().into());
    let part = p.src.row(row).part(part * p.part_len, p.part_len);
    let (counts, len) = (shared(&mut SharedLayout::new(), p.bins).1, part.len as u32);
    // SAFETY: barriers separate the clearing, the counting and the reading of the block's bins. The
    // row's bins are only added to, and its threshold is only read.
    unsafe {
        let known = K::truncate(load::<Threshold>(p.threshold(row)).ordinal);
        counts.clear();
        sync_threads();
        let mut first = thread_idx_x();
        while first < len {
            let keys: [K; BATCH] = part.keys(first, block_dim_x());
            for i in 0..BATCH {
                let ordinal = part.order.ordinal(keys[i]);
                if (first < len) & (ordinal & K::truncate(p.found) == known) {
                    counts.counters(0).atomic_add(ordinal.word_from(p.shift) & (p.bins - 1), 1);
                }
                first += block_dim_x();
            }
        }
        sync_threads();
        counts.for_each_total(|bin, count| _ = atomic_add(p.count(row, bin), count));
    }
}

#[inline(always)]
unsafe fn pick(p: Params<DigitParams>) {
    let (row, first_bin) = (u64::from(block_idx_x()), thread_idx_x() * THREAD_BINS);
    let reduce = shared(&mut SharedLayout::new(), p.bins).0;
    // SAFETY: each thread has bins of its own. All read the threshold before the sum's barrier, and after
    // it the one whose bin has the `k`th key writes it.
    unsafe {
        let Threshold { ordinal, ahead } = load(p.threshold(row));
        let counts: Vector = load(p.count(row, first_bin));
        store(p.count(row, first_bin), Vector::zeroed());
        let ahead = ahead + u64::from(reduce.sum_before(counts.iter().sum()));
        pick_bin(ahead, counts.map(u64::from), p.k, |i, ahead| {
            // The last digit may overlap the one before, whose bits it then repeats.
            let ordinal = ordinal | u64::from(first_bin + i) << p.shift;
            store(p.threshold(row), Threshold { ordinal, ahead });
        });
    }
}
