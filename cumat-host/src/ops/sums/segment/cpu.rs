//! Sums of groups of rows: pooled gather.

use std::ops::Range;

use cumat_kernels::index::Index;

use super::{Finish, GroupSum, Groups};
use crate::base::number::{Accumulator as _, Addend as _, Number, by_element};
use crate::base::{Region, pointer};
use crate::indices::cpu::entry;
use crate::runtime::host::{TASK_BYTES, for_each_block};

/// Columns that are summed together.
const LANES: usize = 128;

/// The most terms that are added in turn. Longer groups are halved, which bounds the error.
const FOLD: u64 = 64;

/// Each group's sum overwrites the row with its number.
pub(crate) unsafe fn sum(sum: &GroupSum, groups: &Groups) {
    type Sums = unsafe fn(&GroupSum, &Groups);
    let sums = match sum.src.item_bytes < sum.dst.item_bytes {
        false => by_element!(T in summed => sum_each::<T, T> as Sums),
        true => by_element!(T in halves => sum_each::<T, f32> as Sums),
    };
    // SAFETY: the CPU contract; `items` names the items.
    unsafe { sums[sum.items.summed_as()](sum, groups) }
}

unsafe fn sum_each<T: Number, O: Number<Sum = T::Sum>>(sum: &GroupSum, groups: &Groups) {
    if groups.count == 0 {
        return;
    }
    let dst = sum.dst;
    let work = Region { rows: groups.count, ..dst };
    let task_bytes = TASK_BYTES / (groups.len / groups.count).max(1);
    // SAFETY: the CPU contract; each group has a row of its own.
    for_each_block(
        work.chunks(task_bytes.max(LANES as u64 * dst.item_bytes)),
        |numbers, cols| unsafe {
            for group in numbers {
                let [begin, end] = [groups.begins, groups.ends].map(|index| entry(&index, group));
                let (begin, end) = (begin.min(groups.len), end.min(groups.len));
                let is_member = |&it: &u64| entry(&groups.members, it) < groups.members.limit;
                let count = match sum.finish {
                    Finish::Mean { has_padding: true } => {
                        (begin..end).filter(is_member).count() as u64
                    }
                    _ => end - begin,
                };
                for first in cols.clone().step_by(LANES) {
                    let totals =
                        &mut [T::Sum::IDENTITY; LANES][..LANES.min((cols.end - first) as usize)];
                    add::<T>(sum, &groups.members, begin..end, first, totals);
                    for (col, &total) in (first..).zip(&*totals) {
                        let item = pointer::<O>(dst.at(group, col));
                        item.write(O::round(match sum.finish {
                            Finish::Sum => T::zeroed().widen().plus(total),
                            Finish::Mean { .. } => T::zeroed().widen().plus(total.over(count)),
                        }));
                    }
                }
            }
        },
    );
}

/// Adds the rows at `positions`, from column `first`, to `totals`.
unsafe fn add<T: Number>(
    sum: &GroupSum,
    members: &Index,
    positions: Range<u64>,
    first: u64,
    totals: &mut [T::Sum],
) {
    let Range { start, end } = positions;
    // SAFETY: the CPU contract; each member is checked.
    unsafe {
        if end - start > FOLD {
            let (middle, rest) = (start.midpoint(end), &mut [T::Sum::IDENTITY; LANES]);
            add::<T>(sum, members, start..middle, first, totals);
            add::<T>(sum, members, middle..end, first, &mut rest[..totals.len()]);
            return totals
                .iter_mut()
                .zip(rest)
                .for_each(|(total, rest)| *total = total.plus(*rest));
        }
        for position in positions {
            let member = entry(members, position);
            if member >= members.limit {
                continue;
            }
            let weight = sum.weights.map(|it| pointer::<T::Sum>(it.at(0, position)).read());
            let row = pointer::<T>(sum.src.at(member, first));
            let mut add_row = |stride: usize| {
                for (i, total) in totals.iter_mut().enumerate() {
                    let term = row.byte_add(i * stride).read().widen();
                    *total = total.plus(weight.map_or(term, |weight| term.times(weight)));
                }
            };
            // A constant stride lets the loop use vectors.
            match sum.src.has_dense_rows() {
                true => add_row(size_of::<T>()),
                false => add_row(sum.src.col_stride as usize),
            }
        }
    }
}
