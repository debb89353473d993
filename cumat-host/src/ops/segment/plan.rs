//! Sums of groups of rows: pooled gather and scatter-add.

use bytemuck::Zeroable;
use cumat_kernels::group::*;
use cumat_kernels::index::Index;
use cumat_kernels::lines::Lines;
use cumat_kernels::tiling::Tiling;
use cumat_kernels::{Kernel, VECTOR_BYTES};

use super::{Finish, GroupSum, Groups};
use crate::base::number::ElementType;
use crate::driver::{Card, Grid};
use crate::ops::copy::{self, tiling};
use crate::ops::scan::{self, Scan};
use crate::ops::sort;
use crate::runtime::{Scratch, Steps};

/// The base-2 logarithm of the terms in a window of a long group. Larger windows take less scratch
/// memory, and leave longer serial sums.
fn fan_log2(card: &Card) -> u32 {
    card.tuned(6, 2)
}

/// The most blocks, if only the device knows how many groups there are. That is several times what
/// fits at once, so that uneven groups even out.
fn most_blocks(card: &Card) -> u64 {
    card.sms * card.tuned(64, 2)
}

impl GroupSum {
    fn vector_items(&self) -> u64 {
        VECTOR_BYTES / self.dst.item_bytes
    }

    fn slots(&self) -> u64 {
        self.dst.cols.div_ceil(self.vector_items())
    }

    fn has_vectors(&self) -> bool {
        [self.src, self.dst].iter().all(|region| region.has_vectors_of(self.vector_items()))
    }

    /// The kernel for groups and windows, and the one for single members.
    fn kernels(&self) -> [&'static Kernel<SumParams>; 2] {
        let tables = match self.has_vectors() {
            true => [&sum_vectors, &add_vectors],
            false => [&sum_items, &add_items],
        };
        tables.map(|table| &table[self.items.summed_as()])
    }
}

/// Whether the windows' groups are found once, by a launch of its own. That pays if there are several
/// levels only because nobody knows the longest group: with short groups, they would do little but
/// search.
fn finds_groups_first(groups: &Groups, levels: u32, fan_log2: u32) -> bool {
    let is_unknown = groups.counter.is_none() && groups.longest == groups.len;
    is_unknown && levels > 1 && groups.len >> fan_log2 < groups.count
}

/// Sums each level of windows from the lowest, then the groups, and then any single members.
pub(crate) fn sum(steps: &mut Steps, sum: &GroupSum, groups: &Groups) {
    let (fan_log2, threads) = (fan_log2(steps.card), steps.card.tuned(128, 32));
    // A level pays only if some group can hold two of its windows.
    let levels = (groups.longest / 2).max(1).ilog2() / fan_log2;
    let windows = |level: u32| groups.len >> (level * fan_log2);
    let line_bytes = sum.slots() * sum.vector_items() * sum.dst.item_bytes.max(4);
    let all_windows =
        steps.scratch::<u8>((1..=levels).map(windows).sum::<u64>().saturating_mul(line_bytes));
    let reach =
        finds_groups_first(groups, levels, fan_log2).then(|| steps.scratch::<u64>(windows(1)));

    let (method, scale, counted) = match sum.finish {
        Finish::Sum => (SumParams::SUM, 0, Index::IDENTITY),
        Finish::Mean { skips_padding: false } => (SumParams::MEAN, 0, Index::IDENTITY),
        Finish::Mean { skips_padding: true } => (SumParams::MEAN, 0, count_members(steps, groups)),
        Finish::Add(scale) => (SumParams::ADD, scale, Index::IDENTITY),
    };
    let params = SumParams {
        src: sum.src.as_lines(),
        dst: sum.dst.as_lines(),
        items: sum.dst.cols,
        tiling: Tiling::zeroed(),
        members: groups.members,
        len: groups.len,
        weights: sum.weights.map_or(Lines::zeroed(), |weights| weights.as_lines()),
        begins: groups.begins,
        ends: groups.ends,
        targets: groups.targets,
        counted,
        groups: groups.counter.unwrap_or(groups.count),
        windows: all_windows.address,
        reach: reach.map_or(0, |reach| reach.address),
        fan_log2,
        levels,
        level: 0,
        method,
        scale: [scale as u32, (scale >> 32) as u32],
    };
    if let Some(reach) = reach {
        steps.launch(&window_reach, thread_for_each(steps.card, reach.len), &params);
    }
    let [sum_groups, add_singles] = sum.kernels();
    let grid = |blocks| Grid { blocks, threads, shared_bytes: 0 };
    for level in (1..=levels).chain([0]) {
        let lines = if level == 0 { groups.count } else { windows(level) };
        let tiling = tiling::flat((lines, sum.slots()), threads);
        let most =
            if level == 0 && groups.counter.is_some() { most_blocks(steps.card) } else { u64::MAX };
        steps.launch(
            sum_groups,
            grid(tiling.tiles().min(most)),
            &SumParams { tiling, level, ..params },
        );
    }
    if groups.counter.is_some() {
        let capacity = threads * singles_per_thread(sum.has_vectors()) as u32;
        let tiling = tiling::flat((groups.len, sum.slots()), capacity);
        steps.launch(add_singles, grid(tiling.tiles()), &SumParams { tiling, ..params });
    }
}

fn list<T>(entries: Scratch<T>, limit: u64) -> Index {
    let width = size_of::<T>() as u64;
    Index { address: entries.address, stride: width, limit, width }
}

fn thread_for_each(card: &Card, len: u64) -> Grid {
    let threads = copy::plan::threads(card);
    Grid { blocks: len.div_ceil(threads.into()), threads, shared_bytes: 0 }
}

/// For each position, and for the end, how many members before it are in range.
fn count_members(steps: &mut Steps, &Groups { members, len, .. }: &Groups) -> Index {
    let counts = steps.scratch::<u64>(len + 1);
    let params = MarkParams { members, len, marks: counts.address };
    steps.launch(&mark_members, thread_for_each(steps.card, counts.len), &params);
    scan::plan::scan(
        steps,
        ElementType::U64,
        Scan::along_rows().exclusive(),
        counts.row(),
        counts.row(),
    );
    list(counts, u64::MAX)
}

/// Groups the `len` positions of `keys` by their entries. `len` is not zero.
pub(crate) fn group_by(steps: &mut Steps, keys: Index, len: u32) -> Groups {
    let (sorted, len) = (sort::positions(steps, keys, len, u64::BITS), u64::from(len));
    let (targets, ends) = (steps.scratch::<u64>(len), steps.scratch::<u32>(len));
    // Only groups of several members are listed.
    let (begins, count) = (steps.scratch::<u32>(len.div_ceil(2)), steps.zeroed::<u32>(1));
    let params = SortedGroupsParams {
        keys: sorted.keys,
        len,
        targets: targets.address,
        ends: ends.address,
        begins: begins.address,
        count: count.address,
    };
    steps.launch(&sorted_groups, thread_for_each(steps.card, len), &params);
    Groups {
        members: sorted.order,
        len,
        begins: list(begins, u64::MAX),
        ends: list(ends, u64::MAX),
        targets: list(targets, keys.limit),
        count: begins.len,
        counter: Some(count.address),
        longest: len,
    }
}
