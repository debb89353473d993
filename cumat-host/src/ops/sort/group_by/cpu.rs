//! Group-by on the CPU: a counting sort, which counts in the offsets themselves.

use cumat_kernels::ragged::NONE;

use super::GroupBy;
use crate::base::{Region, pointer};
use crate::indices::cpu::{read_integer, write_integer};

/// Each group takes a `multiple` of places. Those that the order lacks are left out of it.
pub(crate) unsafe fn group_by(
    &GroupBy { keys, limit, order, inverse, offsets }: &GroupBy,
    multiple: u64,
) {
    // SAFETY: the CPU contract; the offsets are dense.
    let offsets: &mut [u64] =
        unsafe { std::slice::from_raw_parts_mut(pointer(offsets.address), offsets.cols as usize) };
    offsets.fill(0);
    // Each holds its group's size, then its next free place, and so at last its end.
    let ends = &mut offsets[1..];
    // SAFETY: the CPU contract; places are checked against the order, and the inverse has the shape of the keys.
    unsafe {
        for_each_key(keys, |_, _, key| {
            if key < limit {
                ends[key as usize] += 1;
            }
        });
        let add =
            |begin, end: &mut u64| begin + std::mem::replace(end, begin).next_multiple_of(multiple);
        let grouped = ends.iter_mut().fold(0, add);
        let list = |place, entry| {
            if place < order.cols {
                write_integer(order.at(0, place), order.item_bytes, entry);
            }
        };
        for_each_key(keys, |row, col, key| {
            let mut place = NONE;
            if key < limit {
                place = ends[key as usize];
                ends[key as usize] += 1;
                list(place, row * keys.cols + col);
            }
            write_integer(inverse.at(row, col), inverse.item_bytes, place);
        });
        for end in ends {
            (std::mem::replace(end, end.next_multiple_of(multiple))..*end)
                .for_each(|place| list(place, NONE));
        }
        (grouped..order.cols).for_each(|place| list(place, NONE));
    }
}

/// Visits the row, the column and the value of each key, row after row.
unsafe fn for_each_key(keys: Region, mut visit: impl FnMut(u64, u64, u64)) {
    // With no columns there can be any number of rows.
    for row in 0..if keys.is_empty() { 0 } else { keys.rows } {
        for col in 0..keys.cols {
            // SAFETY: the CPU contract; the keys have this element.
            visit(row, col, unsafe { read_integer(keys.at(row, col), keys.item_bytes) });
        }
    }
}
