//! Gather and scatter of elements on the CPU.

use super::Along;
use crate::base::{Blocks, pointer};
use crate::indices::cpu::read_integer;
use crate::runtime::host::{TASK_BYTES, for_each_block};

/// A `fill` is one item.
pub(super) unsafe fn take(job: &Along, fill: Option<&[u8]>) {
    // SAFETY: the CPU contract; each item has one task.
    unsafe {
        for_each_entry(job, job.items.chunks(TASK_BYTES), |item, element, bytes| {
            match element.or(fill.map(|fill| fill.as_ptr().cast_mut())) {
                Some(source) => item.copy_from_nonoverlapping(source, bytes),
                None => item.write_bytes(0, bytes),
            }
        });
    }
}

pub(super) unsafe fn scatter(job: &Along) {
    let task_rows = (TASK_BYTES / job.items.row_bytes()).max(1);
    // SAFETY: the CPU contract; each row has one task, which goes through it in order.
    unsafe {
        for_each_entry(
            job,
            job.items.blocks((task_rows, job.items.cols)),
            |item, element, bytes| {
                element.inspect(|element| element.copy_from_nonoverlapping(item, bytes));
            },
        );
    }
}

/// Visits each item, the table's element that its entry names if that is in range, and their size.
unsafe fn for_each_entry(
    job: &Along,
    blocks: Blocks,
    visit: impl Fn(*mut u8, Option<*mut u8>, usize) + Sync,
) {
    let Along { table, entries, limit, items } = *job;
    for_each_block(blocks, |rows, cols| {
        for row in rows {
            for col in cols.clone() {
                // SAFETY: the CPU contract; each item has an entry.
                let entry = unsafe { read_integer(entries.at(row, col), entries.item_bytes) };
                let (item, element) = (
                    pointer(items.at(row, col)),
                    (entry < limit).then(|| pointer(table.at(row, entry))),
                );
                // A constant size turns a call to memcpy into a move.
                match items.item_bytes {
                    2 => visit(item, element, 2),
                    4 => visit(item, element, 4),
                    8 => visit(item, element, 8),
                    bytes => visit(item, element, bytes as usize),
                }
            }
        }
    });
}
