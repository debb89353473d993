//! Searches of sorted rows on the CPU, by the kernels' rules.

use bytemuck::Pod;
use cumat_kernels::search::belongs_after;

use super::Side;
use crate::base::number::{ElementType, by_element};
use crate::base::{Region, pointer};
use crate::runtime::host::{TASK_BYTES, for_each_block};

/// A query misses the cache a few times, which takes about as long as copying this much.
const QUERY_BYTES: u64 = 256;

pub(crate) unsafe fn search(
    key: ElementType,
    side: Side,
    sorted: Region,
    values: Region,
    dst: Region,
) {
    let search = by_element!(T in all => search_as::<T> as unsafe fn(_, _, _, _))[key];
    // SAFETY: the CPU contract; `key` names the items.
    unsafe { search(side == Side::Right, sorted, values, dst) }
}

unsafe fn search_as<T: Pod + PartialOrd>(
    past_equal: bool,
    sorted: Region,
    values: Region,
    dst: Region,
) {
    // SAFETY: the CPU contract; `values` has the shape of `dst`, and `sorted` its rows.
    unsafe {
        answer_each(dst, |row, col| {
            locate::<T>(sorted, row, sorted.cols, read(values, row, col), past_equal)
        });
    }
}

pub(crate) unsafe fn answer_each(dst: Region, answer: impl Fn(u64, u64) -> i64 + Sync) {
    for_each_block(dst.chunks(TASK_BYTES / QUERY_BYTES * dst.item_bytes), |rows, cols| {
        for row in rows {
            for col in cols.clone() {
                // SAFETY: the CPU contract; each element belongs to one task.
                unsafe { pointer::<i64>(dst.at(row, col)).write(answer(row, col)) };
            }
        }
    });
}

/// Where `value` belongs among a row's first `len` items. Even in an unsorted row, it belongs after
/// the item before the result, and not after the item at it.
pub(crate) unsafe fn locate<T: Pod + PartialOrd>(
    sorted: Region,
    row: u64,
    len: u64,
    value: T,
    past_equal: bool,
) -> i64 {
    let (mut first, mut end) = (0, len);
    while first < end {
        let middle = first + (end - first) / 2;
        // SAFETY: `middle` is below `len`, for which the caller vouches.
        let is_after = belongs_after(value, unsafe { read(sorted, row, middle) }, past_equal);
        // The outcome is a coin toss, which a branch would mispredict.
        (first, end) =
            std::hint::select_unpredictable(is_after, (middle + 1, end), (first, middle));
    }
    first as i64
}

pub(crate) unsafe fn read<T: Pod>(region: Region, row: u64, col: u64) -> T {
    // SAFETY: the caller names an element of a region of `T`s.
    unsafe { pointer::<T>(region.at(row, col)).read() }
}
