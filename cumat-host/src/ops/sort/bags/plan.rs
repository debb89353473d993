//! Sorts within bags on a GPU: two launches for the bags that a block holds, and a long sort for the others.

use bytemuck::Zeroable;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::ragged::Offsets;
use cumat_kernels::sort::bags::*;
use cumat_kernels::sort::short::MAX_ROUNDS;
use cumat_kernels::sort::{DigitLookBack, LongLines, ROUND_BATCH};
use cumat_kernels::{MAX_THREADS, WARP};

use super::BagTopK;
use crate::base::Region;
use crate::driver::{Card, LaunchShape};
use crate::ops::copy::plan::{copy, threads};
use crate::ops::sort::RowSort;
use crate::ops::sort::bytes::with_wide_keys;
use crate::ops::sort::listed::ListedSort;
use crate::ops::sort::long::{LongSort, is_direct, with_direct_results};
use crate::runtime::{Scratch, Steps};

/// A window is shorter than a block's room by one part in this many, so that its last bag mostly fits too.
const SLACK: u64 = 16;

/// The operands of `list` are one row each, and not empty. No bag has more keys than `longest`.
pub(crate) fn sort(steps: &mut Steps, list: &RowSort, bags: Offsets, longest: u64) {
    let RowSort { order, src, values, positions } = *list;
    with_wide_keys(steps, (order, src, Some(values)), |steps, order, src, wide| {
        let list = RowSort { order, src, values: wide.unwrap_or(values), positions };
        if longest <= u64::from(block_threads(steps.card, src)) * MAX_ROUNDS as u64 {
            let groups = find_groups(steps, src, bags, LongLines::zeroed());
            return sort_groups(steps, &list, bags, groups);
        }
        with_direct_results(steps, list, |steps, mut list| {
            if !is_direct(&src) {
                list.src = steps.matrix_like(src, src.item_bytes);
                copy(steps, src, list.src);
            }
            any_bags(steps, list, bags);
        });
    });
}

pub(crate) fn top_k(steps: &mut Steps, top_k: &BagTopK, longest: u64) {
    let BagTopK { order, src, bags, fill, values, positions } = *top_k;
    let [sorted, places] = [src.item_bytes, 4].map(|bytes| steps.matrix_like(src, bytes));
    if !src.is_empty() {
        sort(
            steps,
            &RowSort { order, src, values: sorted, positions: Some(places) },
            bags,
            longest,
        );
    }
    let params = FirstOfBagsParams {
        bags,
        sorted: sorted.address,
        order: places.address,
        values: values.as_lines(),
        positions: positions.as_lines(),
        position_width: positions.item_bytes,
        k: Divisor::new(values.cols),
        fill: u64::from_le_bytes(fill),
    };
    let threads = threads(steps.card);
    let blocks = (values.rows * values.cols).div_ceil(threads.into());
    steps.launch(
        &first_of_bags[src.item_bytes],
        LaunchShape { blocks, threads, shared_bytes: 0 },
        &params,
    );
}

/// The threads that sort a group of bags.
fn block_threads(card: &Card, keys: Region) -> u32 {
    let most = card.tuned(MAX_THREADS, WARP);
    let fits =
        BagSortShared::new(most, keys.item_bytes as u32).bytes <= card.shared_bytes_per_block;
    if fits { most } else { most / 2 }
}

/// Groups the bags that a block holds, and lists the others in `long`.
fn find_groups(steps: &mut Steps, src: Region, bags: Offsets, long: LongLines) -> Scratch<Group> {
    let card = steps.card;
    let threads = block_threads(card, src);
    let batch = u64::from(threads) * ROUND_BATCH as u64;
    let room = u64::from(threads) * MAX_ROUNDS as u64;
    // A short list finishes sooner in shorter windows, as long as all their blocks run at once.
    let fair = src.cols.div_ceil(2 * card.sms);
    let usual = (fair + fair.div_ceil(SLACK - 1)).next_multiple_of(batch).min(room);
    let window_len = usual - usual / SLACK;
    let windows = src.cols.div_ceil(window_len);

    let groups = steps.scratch::<Group>(windows * WINDOW_GROUPS);
    let checks = steps.take_checks();
    let params =
        GroupBagsParams { bags, windows, window_len, room, groups: groups.address, long, checks };
    let warps = card.tuned(4, 2);
    let grid = LaunchShape {
        blocks: windows.div_ceil(warps),
        threads: warps as u32 * WARP,
        shared_bytes: 0,
    };
    steps.launch(&group_bags, grid, &params);
    groups
}

fn sort_groups(steps: &mut Steps, list: &RowSort, bags: Offsets, groups: Scratch<Group>) {
    let (src, threads) = (list.src, block_threads(steps.card, list.src));
    let from_any_position = |row: Region| Region { row_stride: row.col_stride, ..row };
    let lines = RowSort {
        src: from_any_position(src),
        values: from_any_position(list.values),
        positions: list.positions.map(from_any_position),
        ..*list
    };
    let params = BagSortParams { operands: lines.operands(), bags, groups: groups.address };
    let shared_bytes = BagSortShared::new(threads, src.item_bytes as u32).bytes;
    let grid = LaunchShape { blocks: groups.len, threads, shared_bytes };
    steps.launch(&sort_bags[src.item_bytes], grid, &params);
}

/// The operands are dense, and in device memory. Scratch and grids are those of the worst case.
fn any_bags(steps: &mut Steps, list: RowSort, bags: Offsets) {
    let (card, src, sort) = (steps.card, list.src, LongSort::new(list));
    let shortest = u64::from(block_threads(card, src)) * MAX_ROUNDS as u64 + 1;
    let lines = bags.bags.min(src.cols / shortest);
    let (spare, zeroed) = (sort.spare(steps), steps.zeroed::<u8>(ListedSort::ZEROED_BYTES).address);
    let cells = steps
        .scratch::<u8>(DigitLookBack::scratch_bytes(ListedSort::most_tiles(&sort, card, lines)));
    let long = ListedSort::new(steps, &sort, lines, zeroed);
    let groups = find_groups(steps, src, bags, long.lines);
    long.run(steps, (src, None), spare, cells.address);
    sort_groups(steps, &list, bags, groups);
}
