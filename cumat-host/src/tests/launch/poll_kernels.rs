//! Kernels that poll, in several ways, and one that only seems to.

use cumat_device::prelude::*;

/// By atomics on a view.
pub const GLOBAL_ATOMIC: u32 = 0;
/// By atomics on shared memory.
pub const SHARED_ATOMIC: u32 = 1;
/// With the whole block in the loop.
pub const WHOLE_BLOCK: u32 = 2;
/// By loads, which race with whatever sets the flag.
pub const PLAIN_LOAD: u32 = 3;

/// Thread 0 polls a flag in one of those ways, which thread 40 may set.
#[kernel]
pub fn wait(way: u32, is_set: u32, flags: ViewMut<u32>, shared: Shared<u32>) {
    let own = thread::thread_idx_x();
    if own == 0 {
        shared.store(0, 0);
    }
    thread::sync_threads();
    if own == 40 && is_set != 0 {
        flags.atomic_add(0, 0, 1);
        shared.atomic_add(0, 1);
    }
    let is_unset = || match way {
        WHOLE_BLOCK => {
            block::reduce(if own == 0 { flags.atomic_cas(0, 0, 7, 7) } else { 0 }, Max) == 0
        }
        _ if own != 0 => false,
        GLOBAL_ATOMIC => flags.atomic_add(0, 0, 0) == 0,
        SHARED_ATOMIC => shared.atomic_max(0, 0) == 0,
        _ => flags.load(0, 0) == 0,
    };
    while is_unset() {}
}

/// Atomics that change nothing, more often than any poll may, but each with an operand of its own.
#[kernel]
pub fn find_no_larger(flags: ViewMut<u32>) {
    if thread::thread_idx_x() == 0 {
        (0..9_000_000).rev().for_each(|value| _ = flags.atomic_max(0, 0, value));
    }
}
