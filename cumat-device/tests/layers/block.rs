//! Reductions, scans, votes and ranks within a block.

use std::array::from_fn;

use cumat_device::operator::{Add, Max, Operator};
use cumat_device::raw::block::{BlockRadixRank, BlockReduce, BlockScan, Run};
use cumat_device::raw::divisor::TileDivisor;
use cumat_device::raw::intrinsics::sync_threads;
use cumat_device::raw::shared::SharedLayout;
use cumat_device::raw::warp::warp_id;

use crate::support::{Compose, fold, in_block, thread, values};

#[test]
fn a_block_reduces_and_scans_in_the_order_of_its_threads() {
    fn check(threads: u32, operator: impl Operator<u64>) {
        let (values, mut layout) = (values(threads), SharedLayout::new());
        let (reduce, scan) = (BlockReduce::new(&mut layout), BlockScan::new(&mut layout));
        let results = in_block(threads, layout.bytes(), || {
            let value = values[thread()];
            // SAFETY: every thread makes both calls.
            unsafe { (reduce.reduce(value, operator), scan.inclusive(value, operator)) }
        });
        for (thread, result) in results.into_iter().enumerate() {
            assert_eq!(result, (fold(&values, operator), fold(&values[..=thread], operator)));
        }
    }
    for threads in [32, 96, 512] {
        check(threads, Max);
        check(threads, Compose);
    }
}

#[test]
fn runs_are_scanned_afresh_in_each_segment() {
    const N: usize = 4;

    fn check<O: Operator<u64>>(segment: Option<usize>, exclusive: bool, operator: O) {
        let (values, mut layout) = (values(96 * N as u32), SharedLayout::new());
        let scan = BlockScan::new(&mut layout);
        let results = in_block(96, layout.bytes(), || {
            let run = segment.map_or_else(Run::<N>::unsegmented, |len| {
                let starts = (0..32).step_by(len).map(|start| 1 << start).sum();
                Run::in_segments(TileDivisor::new(len as u32), starts)
            });
            let items: [_; N] = from_fn(|i| values[thread() * N + i]);
            // SAFETY: every thread takes the steps in order.
            unsafe {
                let mut prefix = scan.scan_warps(&run, items, operator);
                sync_threads();
                scan.join_warps(&run, &mut prefix, operator);
                let results = run.scan(items, &prefix, exclusive, [O::IDENTITY; 2], operator);
                (results, scan.total_through(warp_id(), &prefix, operator))
            }
        });
        for (i, result) in results.iter().flat_map(|(results, _)| results).enumerate() {
            let start = segment.map_or(0, |len| i / len * len);
            let expected = fold(&values[start..i + usize::from(!exclusive)], operator);
            assert_eq!(*result, expected, "item {i} in segments of {segment:?}");
        }
        if segment.is_none() {
            assert_eq!(results[95].1, fold(&values, operator));
        }
    }
    for segment in [None, Some(1), Some(3), Some(4), Some(37), Some(128), Some(300)] {
        for exclusive in [false, true] {
            check(segment, exclusive, Max);
            check(segment, exclusive, Compose);
        }
    }
}

#[test]
fn a_float_scan_never_decreases_and_a_zero_repeats_the_last_sum() {
    let weights = values(512).into_iter().map(|v| (v % 3 * (v >> 40)) as f32 * 1e-3);
    let (weights, mut layout) = (Vec::from_iter(weights), SharedLayout::new());
    let scan = BlockScan::new(&mut layout);
    // SAFETY: every thread makes the call.
    let sums = in_block(512, layout.bytes(), || unsafe { scan.inclusive(weights[thread()], Add) });
    for (pair, weight) in sums.windows(2).zip(&weights[1..]) {
        assert!(if *weight == 0.0 { pair[0] == pair[1] } else { pair[0] <= pair[1] });
    }
}

#[test]
fn radix_ranks_are_those_of_a_stable_sort() {
    for (threads, distinct) in [(32, 256), (96, 1), (96, 5), (512, 256)] {
        let digits = Vec::from_iter(values(3 * threads).into_iter().map(|v| v as u32 % distinct));
        let mut layout = SharedLayout::new();
        let rank = BlockRadixRank::new(&mut layout, threads);
        let position = |thread: usize, i: usize| thread / 32 * 96 + 32 * i + thread % 32;
        // SAFETY: every thread takes the steps in order, and the digits are bytes.
        let results = in_block(threads, layout.bytes(), || unsafe {
            rank.clear();
            let counted: [_; 3] = from_fn(|i| rank.count(digits[position(thread(), i)]));
            rank.scan();
            (rank.start(thread() as u32 % 256), counted.map(|key| rank.place(key)))
        });

        let mut sorted = Vec::from_iter(0..digits.len());
        sorted.sort_by_key(|&position| digits[position]);
        for (thread, (start, places)) in results.into_iter().enumerate() {
            let below = digits.iter().filter(|&&digit| digit < thread as u32 % 256).count();
            assert_eq!(start as usize, below);
            assert_eq!(places.map(|it| sorted[it as usize]), from_fn(|i| position(thread, i)));
        }
    }
}

#[test]
fn one_thread_wins_a_compare_and_swap_and_all_others_see_it() {
    let word = SharedLayout::new().slice::<u32>(1);
    // SAFETY: a barrier separates the store from the atomic updates.
    let seen = in_block(96, 4, || unsafe {
        if thread() == 0 {
            word.store(0, u32::MAX);
        }
        sync_threads();
        word.atomic_cas(0, u32::MAX, thread() as u32)
    });
    let winner = seen.iter().position(|&old| old == u32::MAX).unwrap();
    assert_eq!(seen.iter().filter(|&&old| old as usize == winner).count(), 95);
}
