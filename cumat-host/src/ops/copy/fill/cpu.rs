//! Fill on the CPU.

use crate::base::{Region, longest_rows, pointer};
use crate::runtime::host::{TASK_BYTES, for_each_block};

pub(crate) unsafe fn fill(dst: Region, value: &[u8]) {
    let (_, dst) = longest_rows(dst, dst);
    for_each_block(dst.chunks(TASK_BYTES), |rows, cols| {
        let block = dst.block(rows, cols);
        for row in 0..block.rows {
            let (start, len) = (pointer(block.at(row, 0)), block.row_bytes() as usize);
            // SAFETY: the CPU contract; every view has dense rows or columns.
            let bytes: &mut [u8] = unsafe { std::slice::from_raw_parts_mut(start, len) };
            bytes[..value.len()].copy_from_slice(value);
            let mut filled = value.len();
            while filled < len {
                bytes.copy_within(..filled.min(len - filled), filled);
                filled *= 2;
            }
        }
    });
}
