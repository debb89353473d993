//! Kernels whose blocks hand data to one another. Each can leave out one step that makes that right.

use cumat_device::prelude::*;

/// Each block writes the sum of the row before, reversed, and a much earlier one. `flags` starts as zeros.
#[kernel]
pub fn relay(omitted: u32, rows: ViewMut<u32>, flags: ViewMut<u64>, ticket: Shared<u32>) {
    let col = thread::thread_idx_x() as usize;
    if col == 0 {
        let own = flags.atomic_add(0, 0, 1) as usize;
        ticket.store(0, own as u32);
        let flag =
            || if omitted == 1 { flags.atomic_add(0, own, 0) } else { flags.load_acquire(0, own) };
        while own > 0 && flag() == 0 {}
    }
    thread::sync_threads();
    let own = ticket.load(0) as usize;
    // Only a chain of releases orders this load.
    let earlier = rows.load(own / 2, col);
    rows.store(own + 1, col, rows.load(own, rows.ncols() - 1 - col).wrapping_add(earlier));
    if omitted != 2 {
        thread::sync_threads();
    }
    match (col, omitted) {
        (0, 3) => _ = flags.atomic_add(0, own + 1, 1),
        (0, _) => flags.store_release(0, own + 1, 1),
        _ => {}
    }
}

/// Each block writes a row, and the last to finish sums the columns into the first row and clears the count.
#[kernel]
pub fn last_block_sums(omitted: u32, rows: ViewMut<u32>, finished: ViewMut<u32>) {
    let (row, col) = (thread::block_idx_x() as usize, thread::thread_idx_x() as usize);
    if omitted == 3 {
        thread::device_fence();
    }
    rows.store(row, col, (row * col) as u32);
    thread::sync_threads();
    let mut is_last = false;
    if col == 0 {
        if omitted != 1 && omitted != 3 {
            thread::device_fence();
        }
        is_last = finished.atomic_add(0, 0, 1) + 1 == thread::grid_dim_x();
        if omitted != 2 {
            thread::device_fence();
        }
    }
    if block::reduce(u32::from(is_last), Max) == 1 {
        rows.store(0, col, (0..rows.nrows()).map(|row| rows.load(row, col)).sum());
        if col == 1 {
            finished.store(0, 0, 0);
        }
    }
}
