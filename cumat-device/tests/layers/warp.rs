//! Reductions, scans and votes within a warp.

use cumat_device::operator::{Add, Max, Operator};
use cumat_device::raw::intrinsics::sync_warp;
use cumat_device::raw::shared::SharedLayout;
use cumat_device::raw::warp::{self, lane_id};

use crate::support::{Compose, Memory, fold, grid, in_block, launch, thread, values};

#[test]
fn each_warp_reduces_and_scans_in_the_order_of_its_lanes() {
    fn check(operator: impl Operator<u64>) {
        let values = values(64);
        let results = in_block(64, 0, || {
            let value = values[thread()];
            // SAFETY: every thread makes both calls.
            unsafe { (warp::reduce(value, operator), warp::inclusive_scan(value, operator)) }
        });
        for (thread, result) in results.into_iter().enumerate() {
            let warp = &values[thread / 32 * 32..][..32];
            assert_eq!(result, (fold(warp, operator), fold(&warp[..=thread % 32], operator)));
        }
    }
    check(Add);
    check(Max);
    check(Compose);
}

#[test]
fn votes_name_the_lanes_that_agree() {
    let masks = [0, u32::MAX, 1 << 31, 0x1234_abcd];
    let results = in_block(128, 0, || {
        let vote = masks[thread() / 32] >> lane_id() & 1 != 0;
        // SAFETY: every thread makes every call, and the remainders have three bits.
        unsafe {
            let (lanes, peers) = (warp::ballot(vote), warp::match_byte(lane_id() % 5));
            (lanes, warp::any(vote), warp::all(vote), warp::rank(lanes), peers)
        }
    });
    for (thread, result) in results.into_iter().enumerate() {
        let (mask, lane) = (masks[thread / 32], thread % 32);
        let rank = (0..lane).filter(|other| mask >> other & 1 != 0).count() as u32;
        let peers = (0..32).filter(|other| other % 5 == lane % 5).map(|other| 1 << other).sum();
        assert_eq!(result, (mask, mask != 0, mask == u32::MAX, rank, peers));
    }
}

#[test]
fn an_atomic_increment_gives_each_taker_its_own_number() {
    let memory = Memory::new(&[0; 4]);
    let numbers = launch(1, &memory, grid(3, 64, 0), || {
        let wants = thread() >= 32 && thread().is_multiple_of(3);
        // SAFETY: every thread makes the call, and nothing else uses the counter.
        Some(unsafe { warp::atomic_increment(0, wants) }).filter(|_| wants)
    });
    let mut numbers = Vec::from_iter(numbers.into_iter().flatten());
    numbers.sort();
    assert_eq!(numbers, Vec::from_iter(0..53));
    assert_eq!(*memory.bytes.borrow(), 53u32.to_ne_bytes());
}

#[test]
fn radix_ranks_continue_from_call_to_call() {
    let digits = Vec::from_iter(values(96).into_iter().map(|value| value as u32 % 4));
    let mut layout = SharedLayout::new();
    let counters = layout.slice::<u16>(32);
    // SAFETY: the one warp makes every call, and a barrier follows the zeroing of the counters.
    let ranks: Vec<[u32; 3]> = in_block(32, layout.bytes(), || unsafe {
        counters.store(lane_id(), 0);
        sync_warp();
        std::array::from_fn(|i| warp::radix_rank(digits[32 * i + thread()], counters))
    });
    let mut counts = [0; 4];
    for (i, &digit) in digits.iter().enumerate() {
        assert_eq!(ranks[i % 32][i / 32], counts[digit as usize]);
        counts[digit as usize] += 1;
    }
}
