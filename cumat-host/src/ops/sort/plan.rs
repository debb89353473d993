//! Chooses a sort by the length of the rows, and plans those that take one launch.

use cumat_kernels::divisor::TileDivisor;
use cumat_kernels::sort::short::{MAX_ROUNDS, ShortSortParams, ShortSortShared, sort_short};
use cumat_kernels::sort::tiny::{TinySortParams, sort_tiny};
use cumat_kernels::sort::{ROUND_BATCH, SortOperands};
use cumat_kernels::{MAX_THREADS, WARP};

use super::{RowSort, long};
use crate::base::Region;
use crate::driver::{Card, LaunchShape};
use crate::runtime::Steps;

/// Up to this length, comparing each key with all others takes fewer instructions than a radix sort.
fn longest_tiny_row(card: &Card) -> u64 {
    card.tuned(76, 8)
}

/// The longest row that one block sorts.
pub(super) fn longest_short_row(card: &Card, key_bytes: u64) -> u64 {
    let fits = |&threads: &u32| {
        ShortSortShared::new(threads, MAX_ROUNDS as u32, key_bytes as u32).bytes
            <= card.shared_bytes_per_block
    };
    let most = card.tuned(MAX_THREADS, WARP);
    u64::from(Some(most).filter(fits).unwrap_or(most / 2)) * MAX_ROUNDS as u64
}

pub(crate) fn rows(steps: &mut Steps, sort: &RowSort) {
    let (card, src) = (steps.card, sort.src);
    if src.cols <= longest_tiny_row(card) {
        tiny(steps, sort);
    } else if src.cols <= longest_short_row(card, src.item_bytes) {
        short(steps, sort);
    } else {
        long::rows(steps, sort);
    }
}

impl RowSort {
    pub(super) fn operands(&self) -> SortOperands {
        SortOperands {
            order: self.order,
            src: self.src.as_lines(),
            values: self.values.as_lines(),
            positions: Region::lines_if_any(self.positions),
            position_width: self.positions.map_or(0, |it| it.item_bytes),
        }
    }
}

fn tiny(steps: &mut Steps, sort: &RowSort) {
    let (src, threads) = (sort.src, steps.card.tuned(256, WARP));
    let block_lines = u64::from(threads) / src.cols;
    let shared_bytes = threads * src.item_bytes as u32;
    let grid = LaunchShape { blocks: src.rows.div_ceil(block_lines), threads, shared_bytes };
    let len = TileDivisor::new(src.cols as u32);
    let params = TinySortParams { operands: sort.operands(), lines: src.rows, block_lines, len };
    steps.launch(&sort_tiny[src.item_bytes], grid, &params);
}

/// The destinations may have fewer columns than the source, and then get the first keys.
pub(super) fn short(steps: &mut Steps, sort: &RowSort) {
    let (src, len) = (sort.src, sort.src.cols as u32);
    // Each warp adds to the cost of a pass, but a few rows finish sooner on many warps.
    let is_few = src.rows <= steps.card.sms;
    let most_rounds = if is_few { ROUND_BATCH } else { MAX_ROUNDS } as u32;
    let rounds = len.div_ceil(len.div_ceil(WARP * most_rounds).min(MAX_THREADS / WARP) * WARP);
    let rounds = rounds.next_multiple_of(ROUND_BATCH as u32);
    let threads = len.div_ceil(rounds).next_multiple_of(WARP);
    let shared_bytes = ShortSortShared::new(threads, rounds, src.item_bytes as u32).bytes;
    let params = ShortSortParams { operands: sort.operands(), len, rounds, kept: sort.values.cols };
    steps.launch(
        &sort_short[src.item_bytes],
        LaunchShape { blocks: src.rows, threads, shared_bytes },
        &params,
    );
}
