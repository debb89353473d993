//! Counting keys on the CPU.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::base::{Region, pointer};
use crate::indices::cpu::read_integer;
use crate::ops::copy::fill;
use crate::runtime::host::{TASK_BYTES, for_each_block};

/// A task keeps the latest bin of each residue modulo this to itself. Threads that added each key to
/// the shared counts would fight over the cache lines of the frequent ones.
const PENDING_BINS: usize = 1024;

pub(super) unsafe fn bincount(keys: Region, limit: u32, counts: Region) {
    let width = counts.item_bytes as usize;
    // SAFETY: the CPU contract; the value is one item.
    unsafe { fill::cpu::fill(counts, &[0; 8][..width]) };
    if keys.is_empty() {
        return;
    }
    let add = |(bin, amount): (u32, u32)| {
        let count = counts.at(0, bin.into());
        // SAFETY: the CPU contract; the bin is in range, and its count is only accessed atomically.
        unsafe {
            match (amount, width) {
                (0, _) => {}
                (_, 4) => _ = AtomicU32::from_ptr(pointer(count)).fetch_add(amount, Relaxed),
                _ => _ = AtomicU64::from_ptr(pointer(count)).fetch_add(amount.into(), Relaxed),
            }
        }
    };
    for_each_block(keys.chunks(TASK_BYTES), |rows, cols| {
        let mut pending = [(0, 0); PENDING_BINS];
        for row in rows {
            for col in cols.clone() {
                // SAFETY: the CPU contract; the key is in the block.
                let key = unsafe { read_integer(keys.at(row, col), keys.item_bytes) };
                if key < limit.into() {
                    let entry = &mut pending[key as usize % PENDING_BINS];
                    if entry.0 != key as u32 {
                        add(std::mem::replace(entry, (key as u32, 0)));
                    }
                    entry.1 += 1;
                }
            }
        }
        pending.into_iter().for_each(add);
    });
}
