//! The emulator reports each kind of bug, and no false ones.

// These kernels break the conditions of intrinsics on purpose. That is sound on the emulator.
#![allow(clippy::undocumented_unsafe_blocks)]

use std::cell::RefCell;
use std::collections::BTreeSet;

use cumat_device::emulator::Scheduler;
use cumat_device::raw::intrinsics::*;
use cumat_device::raw::shared::{SharedLayout, SharedSlice};

use crate::support::{Memory, grid, in_block, launch, launch_on, thread};

fn words() -> SharedSlice<u32> {
    SharedLayout::new().slice(4)
}

/// Runs two blocks of two warps on several schedules. Only the first 8 of 16 bytes are writable.
fn run(body: &dyn Fn()) -> Vec<Result<(), String>> {
    let memory = Memory { writable: 0..8, ..Memory::new(&[0; 16]) };
    let scheduler = &mut Scheduler::new(0);
    (0..8).map(|_| launch_on(scheduler, &memory, grid(2, 64, 16), body)).collect()
}

#[track_caller]
fn assert_fails(with: &str, body: &dyn Fn()) {
    for result in run(body) {
        let fault = result.unwrap_err();
        assert!(fault.contains(with), "{fault}");
    }
}

#[test]
fn a_bad_global_access_names_the_kernel_the_block_and_the_thread() {
    let fault = "test_kernel: block 1, thread 6: out of bounds";
    assert_fails(fault, &|| _ = unsafe { load::<u8>(if thread() == 70 { 16 } else { 15 }) });
    assert_fails("misaligned", &|| _ = unsafe { load::<u32>(2) });
    assert_fails("read-only", &|| unsafe { store(8, 0u32) });
    assert_fails("read-only", &|| _ = unsafe { atomic_add(8, 0) });
}

#[test]
fn shared_memory_is_checked_against_its_slice_and_its_block() {
    let short = SharedLayout::new().slice::<u32>(2);
    assert_fails("outside its shared slice", &|| unsafe { short.store(2, 0) });
    let long = SharedLayout::new().slice::<u32>(5);
    assert_fails("out of bounds", &|| unsafe { long.store(4, 0) });
    // What an earlier block left in the same memory does not count as written.
    assert_fails("before any write", &|| unsafe {
        match thread() {
            0 => words().store(0, 1),
            64 => _ = words().load(0),
            _ => {}
        }
    });
}

#[test]
fn only_the_right_barrier_orders_two_threads() {
    type Access<'a> = &'a dyn Fn();
    let write: Access = &|| unsafe { words().store(0, 1) };
    let read: Access = &|| _ = unsafe { words().load(0) };
    let write_byte: Access = &|| unsafe { words().cast::<u8>().store(3, 1) };
    let write_other_byte: Access = &|| unsafe { words().cast::<u8>().store(2, 1) };
    let (nothing, shuffle): (Access, Access) = (&|| {}, &|| _ = unsafe { warp_shuffle_idx(0, 0) });
    let (warp, block): (Access, Access) =
        (&|| unsafe { sync_warp() }, &|| unsafe { sync_threads() });

    let is_race = |first: Access, between: Access, other_thread: u32, second: Access| {
        let only_in = |thread: u32, access: Access| (thread_idx_x() == thread).then(access);
        let results = run(&|| {
            only_in(0, write);
            block();
            only_in(0, first);
            between();
            only_in(other_thread, second);
        });
        let races = results.iter().flat_map(|result| result.as_ref().err());
        let races = races.inspect(|fault| assert!(fault.contains("races with"), "{fault}")).count();
        assert!(races == 0 || races == results.len(), "a race must not depend on the schedule");
        races != 0
    };
    for (first, second) in
        [(write, read), (read, write), (write, write), (write_byte, read), (write, write_byte)]
    {
        assert!(is_race(first, nothing, 1, second));
        assert!(is_race(first, shuffle, 1, second));
        assert!(is_race(first, warp, 32, second));
        assert!(!is_race(first, warp, 1, second));
        assert!(!is_race(first, block, 32, second));
    }
    assert!(!is_race(read, nothing, 1, read));
    assert!(!is_race(write_byte, nothing, 1, write_other_byte));
}

#[test]
fn barriers_still_order_threads_after_more_than_65536_of_them() {
    let totals = in_block(2, 16, || unsafe {
        (0..40_000).fold(0, |total: u32, round| {
            if thread_idx_x() == round % 2 {
                words().store(0, round);
            }
            sync_threads();
            let value = words().load(0);
            sync_threads();
            total + value
        })
    });
    assert_eq!(totals, [(0..40_000).sum::<u32>(); 2]);
}

#[test]
fn threads_that_can_never_meet_are_reported() {
    assert_fails("deadlock", &|| _ = (thread_idx_x() != 5).then(|| unsafe { sync_threads() }));
    assert_fails("deadlock", &|| unsafe {
        atomic_add(4, 0);
        while load_relaxed(8) == 0 {
            spin_loop();
        }
    });
    assert_fails("some lanes are at a", &|| unsafe {
        if thread_idx_x() == 5 { sync_warp() } else { _ = warp_vote_ballot(true) }
    });
    assert_fails("past the last lane", &|| _ = unsafe { warp_shuffle_idx(0, 32) });
    assert_fails("not a byte", &|| _ = unsafe { warp_match_byte(256) });
}

#[test]
fn a_panic_in_a_kernel_is_a_fault_while_other_threads_wait() {
    let body = || {
        unsafe { sync_threads() };
        assert_ne!(thread(), 70, "on purpose");
        unsafe { sync_threads() };
    };
    assert_fails(
        "block 1, thread 6: panicked: assertion `left != right` failed: on purpose",
        &body,
    );
}

#[test]
fn a_launch_that_no_gpu_accepts_is_refused() {
    for grid in [grid(0, 32, 0), grid(1, 0, 0), grid(1, 513, 0), grid(1, 32, (227 << 10) + 1)] {
        let fault = launch_on(&mut Scheduler::new(0), &Memory::new(&[]), grid, &|| {});
        assert!(fault.unwrap_err().contains("no GPU accepts"));
    }
}

#[test]
fn any_warp_of_any_block_can_be_first() {
    let first_warp = |seed| {
        let order = RefCell::new(Vec::new());
        launch(seed, &Memory::new(&[]), grid(2, 96, 0), || order.borrow_mut().push(thread() / 32));
        order.into_inner()[0]
    };
    assert_eq!(BTreeSet::from_iter((0..40).map(first_warp)), BTreeSet::from_iter(0..6));
}
