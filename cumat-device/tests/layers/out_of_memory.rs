//! The emulator goes on when the host has no memory for the stacks of threads.

use std::cell::Cell;
use std::process::Command;

use cumat_device::emulator::Scheduler;
use cumat_device::raw::intrinsics::sync_threads;

use crate::support::{Memory, grid, launch_on};

const IS_LIMITED: &str = "CUMAT_TEST_IS_LIMITED";

/// The stacks of a block of 512 threads take 128 MiB of address space.
const PIECE_BYTES: usize = 64 << 20;

#[test]
fn a_shortage_of_stacks_is_an_error_or_fewer_blocks() {
    // The limit would fail the other tests, so this one runs again in a process of its own.
    if std::env::var_os(IS_LIMITED).is_none() {
        let output = Command::new("sh")
            .args(["-c", r#"ulimit -v 1048576 && exec "$0" a_shortage_of_stacks"#])
            .arg(std::env::current_exe().unwrap())
            .env(IS_LIMITED, "1")
            .output()
            .unwrap();
        return assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    }

    let mut ballast = Vec::with_capacity(16);
    ballast.extend(std::iter::from_fn(|| {
        let mut piece = Vec::<u8>::new();
        piece.try_reserve_exact(PIECE_BYTES).is_ok().then_some(piece)
    }));
    let scheduler = &mut Scheduler::new(0);
    assert_eq!(scheduler.reserve(512).unwrap_err().bytes, 2 * PIECE_BYTES);

    // Room for one block, and not for two.
    ballast.truncate(ballast.len() - 3);
    scheduler.reserve(512).unwrap();
    let finished = Cell::new(0);
    for _ in 0..4 {
        let body = || {
            // SAFETY: every thread makes the call.
            unsafe { sync_threads() };
            finished.set(finished.get() + 1);
        };
        launch_on(scheduler, &Memory::new(&[]), grid(5, 512, 0), &body).unwrap();
    }
    assert_eq!(finished.get(), 4 * 5 * 512);
    std::hint::black_box(ballast);
}
