//! Sums of groups of rows, for a pooled gather.

use bytemuck::Zeroable;
use cumat_kernels::index::Index;
use cumat_kernels::lines::Lines;
use cumat_kernels::segment::*;
use cumat_kernels::tiling::Tiling;
use cumat_kernels::{Kernel, MAX_THREADS, VECTOR_BYTES, WARP};

use super::{Finish, GroupSum, Groups};
use crate::base::number::ElementType;
use crate::driver::{Card, LaunchShape};
use crate::ops::copy::plan::thread_for_each;
use crate::ops::copy::tiling;
use crate::ops::rows::hot_rows::Cache;
use crate::ops::scan::{self, Scan};
use crate::runtime::Steps;

/// The base-2 logarithm of the terms in a window of a long group. Larger windows take less scratch
/// memory, and leave longer serial sums.
fn fan_log2(card: &Card) -> u32 {
    card.tuned(6, 2)
}

/// The base-2 logarithm of the parts of each of `sums`, which have about this many `terms`. A thread waits
/// for memory after every four, and only other threads can fill that time.
fn parts_log2(card: &Card, sums: u64, terms: u64) -> u32 {
    let filling = card.sms * card.tuned(1024, 64) / sums;
    let most = card.tuned(MAX_THREADS / WARP, 4);
    filling.min(terms / card.tuned(4, 2)).clamp(1, most.into()).ilog2()
}

impl GroupSum {
    fn vector_items(&self) -> u64 {
        VECTOR_BYTES / self.src.item_bytes
    }

    fn slots(&self) -> u64 {
        self.dst.cols.div_ceil(self.vector_items())
    }

    fn kernel(&self, cache: Option<Cache>) -> &'static Kernel<SumParams> {
        let regions = [self.src, self.dst, cache.map_or(self.src, |it| it.copies)];
        let has_vectors = regions.iter().all(|region| region.has_vectors_of(self.vector_items()));
        let table = match (self.src.item_bytes < self.dst.item_bytes, has_vectors) {
            (false, true) => &sum_vectors,
            (false, false) => &sum_items,
            (true, true) => &widening::sum_vectors,
            (true, false) => &widening::sum_items,
        };
        &table[self.items.summed_as()]
    }
}

/// Whether the windows' groups are found once, by a launch of its own. That pays if there are several
/// levels only because nobody knows the longest group: with short groups, they would do little but
/// search.
fn finds_groups_first(groups: &Groups, levels: u32, fan_log2: u32) -> bool {
    let is_unknown = groups.longest == groups.len;
    is_unknown && levels > 1 && groups.len >> fan_log2 < groups.count
}

/// Sums each level of windows from the lowest, and then the groups.
pub(crate) fn sum(steps: &mut Steps, sum: &GroupSum, groups: &Groups, cache: Option<Cache>) {
    // Where some rows are read from copies, members become addresses.
    let cache = cache.filter(|_| sum.src.has_dense_rows() && groups.len > 0);
    let (src, members) = match cache {
        Some(cache) => (
            Lines { address: 0, line_stride: 1, ..sum.src.as_lines() },
            cache.addresses(steps, sum.src, groups.members, groups.len),
        ),
        None => (sum.src.as_lines(), groups.members),
    };
    let (fan_log2, threads) = (fan_log2(steps.card), steps.card.tuned(128, 32));
    let has_level = |below: &u32| uses_windows(groups.longest >> (below * fan_log2), fan_log2);
    let levels = (0..).take_while(has_level).count() as u32;
    let windows = |level: u32| groups.len >> (level * fan_log2);
    let line_bytes = sum.slots() * sum.vector_items() * sum.dst.item_bytes.max(4);
    let all_windows =
        steps.scratch::<u8>((1..=levels).map(windows).sum::<u64>().saturating_mul(line_bytes));
    let reach =
        finds_groups_first(groups, levels, fan_log2).then(|| steps.scratch::<u64>(windows(1)));

    let (method, counted) = match sum.finish {
        Finish::Sum => (SumParams::SUM, Index::IDENTITY),
        Finish::Mean { has_padding: false } => (SumParams::MEAN, Index::IDENTITY),
        Finish::Mean { has_padding: true } => {
            (SumParams::MEAN, count_members(steps, members, groups.len))
        }
    };
    let params = SumParams {
        src,
        dst: sum.dst.as_lines(),
        items: sum.dst.cols,
        tiling: Tiling::zeroed(),
        members,
        len: groups.len,
        weights: sum.weights.map_or(Lines::zeroed(), |weights| weights.as_lines()),
        begins: groups.begins,
        ends: groups.ends,
        counted,
        groups: groups.count,
        windows: all_windows.address,
        reach: reach.map_or(0, |reach| reach.address),
        fan_log2,
        parts_log2: 0,
        levels,
        level: 0,
        method,
        checks: Zeroable::zeroed(),
    };
    if let Some(reach) = reach {
        steps.launch(&window_reach, thread_for_each(steps.card, reach.len), &params);
    }
    for level in (1..=levels).chain([0]) {
        let lines = if level == 0 { groups.count } else { windows(level) };
        let terms = if level == 0 { groups.len / lines } else { 1 << fan_log2 };
        let parts_log2 = parts_log2(steps.card, lines.saturating_mul(sum.slots()), terms);
        let (tile_slots, threads, shared_bytes) = match WARP << parts_log2 {
            WARP => (threads, threads, 0),
            threads => (WARP, threads, parts_shared_bytes(threads)),
        };
        let tiling = tiling::flat((lines, sum.slots()), tile_slots);
        let grid = LaunchShape { blocks: tiling.tiles(), threads, shared_bytes };
        let (level, checks) = (level as u16, steps.take_checks());
        let params = SumParams { tiling, parts_log2, level, checks, ..params };
        steps.launch(sum.kernel(cache), grid, &params);
    }
}

/// For each position, and for the end, how many members before it are in range.
pub(crate) fn count_members(steps: &mut Steps, members: Index, len: u64) -> Index {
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
    Index { address: counts.address, stride: 8, limit: u64::MAX, width: 8 }
}
