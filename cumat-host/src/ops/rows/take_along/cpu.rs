//! Gather of elements on the CPU.

use super::Take;
use crate::base::pointer;
use crate::indices::cpu::read_integer;
use crate::runtime::host::{TASK_BYTES, for_each_block};

pub(super) unsafe fn take(take: &Take) {
    // SAFETY: the CPU contract. A constant size turns a call to memcpy into a move.
    unsafe {
        match take.dst.item_bytes {
            2 => take_items(take, || 2),
            4 => take_items(take, || 4),
            8 => take_items(take, || 8),
            bytes => take_items(take, || bytes as usize),
        }
    }
}

unsafe fn take_items(take: &Take, item_bytes: impl Fn() -> usize + Sync) {
    let Take { src, entries, limit, dst } = *take;
    for_each_block(dst.chunks(TASK_BYTES), |rows, cols| {
        for row in rows {
            for col in cols.clone() {
                let target = pointer::<u8>(dst.at(row, col));
                // SAFETY: the CPU contract; the entry is checked, and each element has one task.
                unsafe {
                    match read_integer(entries.at(row, col), entries.item_bytes) {
                        entry if entry >= limit => target.write_bytes(0, item_bytes()),
                        entry => target
                            .copy_from_nonoverlapping(pointer(src.at(row, entry)), item_bytes()),
                    }
                }
            }
        }
    });
}
