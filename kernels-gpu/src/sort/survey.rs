//! Tells from a sample whether the low bytes of a line's keys can be left to a sort of [runs](super::runs).
//!
//! If the mean key shares its run with `c` of the line's `n`, two random keys share a run with a probability of
//! `c / n`. So a block hashes a few thousand at a time, and counts the pairs that agree. It does the same for buckets.
//! The estimates choose how the line is sorted, and never change the result.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::operator::Add;
use cumat_device::raw::block::{BlockHistogram, BlockReduce};
use cumat_device::raw::intrinsics::{
    block_dim_x, block_idx_x, load, opaque, sync_threads, thread_idx_x,
};
use cumat_device::raw::shared::SharedLayout;

use super::findings::Findings;
use super::histogram::{HISTOGRAM_BATCH, HistogramParams};
use super::runs::{FEWEST_LOW_BYTES, bucket_in_run, share_of};
use crate::duplicates::hash;
use crate::key::Bits;

/// Twice the most keys of a sample.
const SLOTS: u32 = 1 << 13;

/// A slot has part of a hash, and under it the number of keys with that hash.
const COUNT: u32 = 0xffff;

/// The work of the first blocks of a histogram's grid.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Survey {
    /// How many they are. The first tries [`FEWEST_LOW_BYTES`], and each other one more. Unless
    /// there are none, there is one line, of under 2^32 keys.
    pub blocks: u32,
    /// With more pairs than this in one sample, of [`HISTOGRAM_BATCH`] keys for each thread, runs would be too long.
    pub most_in_runs: u32,
    /// What 256 of those pairs add to the mean run's length.
    pub run_keys: u32,
    /// The further samples that a block takes.
    pub samples: u32,
    /// With more pairs than this in all of those, buckets would be too full.
    pub most_in_buckets: u64,
}

impl Survey {
    #[inline(always)]
    const fn shared() -> (BlockHistogram, BlockReduce<u32>, u32) {
        let mut layout = SharedLayout::new();
        (BlockHistogram::new(&mut layout, SLOTS, 1), BlockReduce::new(&mut layout), layout.bytes())
    }

    /// The shared memory of a block.
    pub const SHARED_BYTES: u32 = Self::shared().2;
}

/// The whole block must make this call.
#[inline(always)]
pub(super) unsafe fn survey<K: Bits>(p: &HistogramParams) {
    let low_bytes = FEWEST_LOW_BYTES + block_idx_x();
    // The first sample takes each run for one bucket.
    let (mut sample, mut run_len, mut pairs) = (0, 0, 0);
    while sample <= p.survey.samples {
        // SAFETY: all threads get the same counts.
        let found = unsafe { count_pairs::<K>(p, sample, 8 * low_bytes, run_len) };
        let is_too_many = if sample == 0 {
            run_len = found.wrapping_mul(p.survey.run_keys) >> 8;
            found > p.survey.most_in_runs
        } else {
            pairs += found;
            u64::from(pairs) > p.survey.most_in_buckets
        };
        if is_too_many {
            return;
        }
        sample = opaque(sample + 1);
    }
    if thread_idx_x() == 0 {
        // SAFETY: the launch contract.
        unsafe { Findings::of_low_bytes(low_bytes).add_to(p.findings) }
    }
}

/// The pairs in a sample that would share a bucket, if all runs had this length. The whole block must make this call.
#[inline(always)]
unsafe fn count_pairs<K: Bits>(
    p: &HistogramParams,
    sample: u32,
    low_bits: u32,
    run_len: u32,
) -> u32 {
    let (table, reduce, _) = Survey::shared();
    let (slots, first) =
        (table.counters(0), (sample * block_dim_x() + thread_idx_x()) * HISTOGRAM_BATCH as u32);
    let position = |i: usize| (u64::from(hash((first + i as u32).into())) * p.len) >> 32;
    // SAFETY: positions are in the line. Barriers separate the table's clearing from its atomic updates.
    unsafe {
        let keys: [K; HISTOGRAM_BATCH] = from_fn(|i| load(p.src.at(0, position(i))));
        table.clear();
        sync_threads();
        let mut found = 0;
        for i in 0..HISTOGRAM_BATCH {
            let ordinal = p.order.ordinal(keys[i]);
            let bucket = bucket_in_run(share_of(ordinal, low_bits), run_len);
            let hash = hash(ordinal.into() >> low_bits << 16 ^ u64::from(bucket));
            let (slot, mark) = (hash >> (u32::BITS - SLOTS.ilog2()), hash << 16);
            // A key whose slot has another hash is left out, which loses one pair in seven.
            let holder = slots.atomic_cas(slot, 0, mark | 1);
            if (holder != 0) & (holder & !COUNT == mark) {
                found += slots.atomic_add(slot, 1) & COUNT;
            }
        }
        reduce.reduce(found, Add)
    }
}
