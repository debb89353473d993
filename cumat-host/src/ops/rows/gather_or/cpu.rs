//! Filling the rows that a gather found no source for, on the CPU.

use cumat_kernels::index::Index;

use crate::base::{Region, pointer};
use crate::indices::cpu::entry;
use crate::runtime::host::{TASK_BYTES, for_each_block};

/// `index` has an entry for each row of `dst`, and `item` is one of its items.
pub(crate) unsafe fn fill_missing(index: &Index, item: &[u8], dst: Region) {
    for_each_block(dst.chunks(TASK_BYTES), |rows, cols| {
        // SAFETY: the CPU contract; each row has an entry.
        for row in rows.filter(|&row| unsafe { entry(index, row) } >= index.limit) {
            for col in cols.clone() {
                let target = pointer::<u8>(dst.at(row, col));
                // SAFETY: the CPU contract; each element belongs to one task.
                unsafe { target.copy_from_nonoverlapping(item.as_ptr(), item.len()) };
            }
        }
    });
}
