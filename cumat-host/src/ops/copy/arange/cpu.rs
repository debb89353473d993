//! Consecutive integers on the CPU.

use crate::base::Region;
use crate::indices::cpu::write_integer;
use crate::runtime::host::{TASK_BYTES, for_each_block};

pub(super) unsafe fn arange(start: u64, dst: Region) {
    for_each_block(dst.chunks(TASK_BYTES), |rows, cols| {
        for row in rows {
            for col in cols.clone() {
                let value = start.wrapping_add(row * dst.cols + col);
                // SAFETY: the CPU contract; each element belongs to one task.
                unsafe { write_integer(dst.at(row, col), dst.item_bytes, value) };
            }
        }
    });
}
