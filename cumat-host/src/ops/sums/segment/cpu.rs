//! Sums of groups of rows: pooled gather and scatter-add.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use cumat_kernels::index::Index;

use super::{Finish, GroupSum, Groups};
use crate::base::number::{Accumulator as _, Addend as _, Number, by_element};
use crate::base::{Fault, Region, Result, address_of, pointer};
use crate::indices::cpu::entry;
use crate::runtime::host::{HostScratch, TASK_BYTES, for_each_block, threads};

/// Columns that are summed together.
const LANES: usize = 128;

/// The most terms that are added in turn. Longer groups are halved, which bounds the error.
const FOLD: u64 = 64;

/// Calls `visit` with the positions of `keys` grouped by their entries, in range and in order, and with
/// the entry of each group.
pub(crate) unsafe fn with_groups(
    keys: &Index,
    len: u32,
    visit: impl FnOnce(&Groups, Index) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let most = len as usize;
    let mut scratch = HostScratch::new(size_of::<([u64; 2], u64)>() * most + 4 * (most + 1))?;
    let (pairs, rest) = scratch.values::<u32>().split_at_mut(4 * most);
    let (targets, offsets) = rest.split_at_mut(2 * most);
    let (pairs, targets): (&mut [[u64; 2]], &mut [u64]) =
        (cast_slice_mut(pairs), cast_slice_mut(targets));

    let mut len = 0;
    for position in 0..most as u64 {
        // SAFETY: the CPU contract; the list has this position.
        pairs[len] = [unsafe { entry(keys, position) }, position];
        len += usize::from(pairs[len][0] < keys.limit);
    }
    threads::sort(&mut pairs[..len]);
    let mut count = 0;
    offsets[0] = 0;
    for group in pairs[..len].chunk_by(|a, b| a[0] == b[0]) {
        (targets[count], offsets[count + 1]) = (group[0][0], offsets[count] + group.len() as u32);
        count += 1;
    }

    let list = |address, stride, width| Index { address, stride, limit: u64::MAX, width };
    let groups = Groups {
        members: list(address_of(pairs) + 8, 16, 8),
        len: len as u64,
        begins: list(address_of(offsets), 4, 4),
        ends: list(address_of(offsets) + 4, 4, 4),
        count: count as u64,
    };
    visit(&groups, list(address_of(targets), 8, 8))
}

/// The row that each group's sum is added to, and the bits of a sum that multiplies it first.
#[derive(Clone, Copy)]
pub(crate) struct Addition {
    pub targets: Index,
    pub scale: u64,
}

/// With no `addition`, each group's sum overwrites the row with its number.
pub(crate) unsafe fn sum(sum: &GroupSum, groups: &Groups, addition: Option<Addition>) {
    type Sums = unsafe fn(&GroupSum, &Groups, Option<Addition>);
    let sums = match sum.src.item_bytes < sum.dst.item_bytes {
        false => by_element!(T in summed => sum_each::<T, T> as Sums),
        true => by_element!(T in halves => sum_each::<T, f32> as Sums),
    };
    // SAFETY: the CPU contract; `items` names the items.
    unsafe { sums[sum.items.summed_as()](sum, groups, addition) }
}

unsafe fn sum_each<T: Number, O: Number<Sum = T::Sum>>(
    sum: &GroupSum,
    groups: &Groups,
    addition: Option<Addition>,
) {
    let targets = addition.map_or(Index::IDENTITY, |it| it.targets);
    if groups.count == 0 {
        return;
    }
    let dst = sum.dst;
    let work = Region { rows: groups.count, ..dst };
    let task_bytes = TASK_BYTES / (groups.len / groups.count).max(1);
    // SAFETY: the CPU contract; each group has a target of its own.
    for_each_block(
        work.chunks(task_bytes.max(LANES as u64 * dst.item_bytes)),
        |numbers, cols| unsafe {
            for group in numbers {
                let [begin, end, target] =
                    [groups.begins, groups.ends, targets].map(|index| entry(&index, group));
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
                        let item = pointer::<O>(dst.at(target, col));
                        item.write(O::round(match (addition, sum.finish) {
                            (Some(it), _) => {
                                let scale = &it.scale.to_le_bytes()[..size_of::<T::Sum>()];
                                item.read()
                                    .widen()
                                    .plus(total.times(bytemuck::pod_read_unaligned(scale)))
                            }
                            (None, Finish::Sum) => T::zeroed().widen().plus(total),
                            (None, Finish::Mean { .. }) => {
                                T::zeroed().widen().plus(total.over(count))
                            }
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
