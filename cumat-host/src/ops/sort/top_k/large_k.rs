//! Top-k for a `k` that no block holds: a sort of the row, or of only the keys that a radix select keeps.

use cumat_kernels::WARP;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::select::compact::*;
use cumat_kernels::select::threshold::*;

use super::TopK;
use crate::base::Region;
use crate::base::number::ElementType;
use crate::driver::LaunchShape;
use crate::ops::copy;
use crate::ops::scan::{self, Scan};
use crate::ops::sort::{self, RowSort};
use crate::runtime::Steps;

/// Rows have under 2^32 keys.
pub(super) fn top_k(steps: &mut Steps, top_k: &TopK, values: Region) {
    let (src, k) = (top_k.src, values.cols);
    // Selecting takes a dozen launches, and about a third as long for each key as sorting does.
    let selection_pays = src.cols >= 2 * k && src.rows * src.cols >= steps.card.tuned(1 << 21, 0);
    if selection_pays { by_selection(steps, top_k, values) } else { by_sort(steps, top_k, values) }
}

fn by_sort(steps: &mut Steps, top_k: &TopK, values: Region) {
    let TopK { order, src, positions, .. } = *top_k;
    if values.cols == src.cols {
        return sort::plan::rows(
            steps,
            &RowSort { order, src, values, positions: Some(positions) },
        );
    }
    let [keys, places] =
        [values, positions].map(|dst| steps.matrix((src.rows, src.cols), dst.item_bytes));
    sort::plan::rows(steps, &RowSort { order, src, values: keys, positions: Some(places) });
    for (sorted, dst) in [(keys, values), (places, positions)] {
        copy::plan::copy(steps, sorted.block(0..dst.rows, 0..dst.cols), dst);
    }
}

pub(crate) fn by_selection(steps: &mut Steps, top_k: &TopK, values: Region) {
    let (src, placed) = compact(steps, top_k);
    let slots = steps.matrix((src.rows, src.cols), 4);
    sort::plan::rows(steps, &RowSort { order: top_k.order, src, values, positions: Some(slots) });
    reorder(steps, placed, slots, top_k.positions);
}

/// Finds each row's [`Threshold`], and returns their address.
fn find_thresholds(steps: &mut Steps, top_k: &TopK) -> u64 {
    let (card, src) = (steps.card, top_k.src);
    // As many bins as one block of `top_k_pick` takes.
    let digit_bits = card.tuned(11, 7);
    let bins = 1 << digit_bits;
    // One step clears both.
    let threshold_bytes = src.rows * size_of::<Threshold>() as u64;
    let thresholds = steps.zeroed::<u8>(threshold_bytes + src.rows * u64::from(bins) * 4).address;
    // A block adds up to `bins` counts to its row's, so parts are as long as leaves each SM a few.
    let part_len = (src.rows * src.cols / (8 * card.sms)).clamp(card.tuned(1 << 13, 256), 1 << 16);
    let parts = src.cols.div_ceil(part_len);
    let mut params = DigitParams {
        src: top_k.source(),
        row_parts: Divisor::new(parts),
        part_len: part_len.min(src.cols.div_ceil(parts).next_multiple_of(WARP.into())),
        thresholds,
        counts: thresholds + threshold_bytes,
        found: 0,
        k: top_k.positions.cols,
        bins,
        shift: 8 * src.item_bytes as u32,
    };
    let grid = |blocks, threads| LaunchShape { blocks, threads, shared_bytes: shared_bytes(bins) };
    while params.shift > 0 {
        params.shift = params.shift.saturating_sub(digit_bits);
        let count = grid(src.rows * parts, card.tuned(256, WARP));
        steps.launch(&top_k_count[src.item_bytes], count, &params);
        steps.launch(&top_k_pick, grid(src.rows, bins / THREAD_BINS), &params);
        params.found = u64::MAX << params.shift;
    }
    thresholds
}

/// The first `k` keys of each row and their positions, with equal keys in the order of those.
fn compact(steps: &mut Steps, top_k: &TopK) -> (Region, Region) {
    let (src, shape) = (top_k.src, (top_k.src.rows, top_k.positions.cols));
    let [keys, positions] = [src.item_bytes, 4].map(|bytes| steps.matrix(shape, bytes));
    steps.scope(|steps| {
        // Short enough to fill the GPU with the smallest input that gets here.
        let (part_len, threads) = (steps.card.tuned(1024, 300), steps.card.tuned(128, 64));
        let tallies = steps.matrix((src.rows, src.cols.div_ceil(part_len)), 8);
        let params = CompactParams {
            src: top_k.source(),
            dst: TopK { values: Some(keys), positions, ..*top_k }.results(),
            row_parts: Divisor::new(tallies.cols),
            part_len,
            thresholds: find_thresholds(steps, top_k),
            tallies: tallies.address,
        };
        let blocks = (tallies.rows * tallies.cols).div_ceil((threads / WARP).into());
        let grid = LaunchShape { blocks, threads, shared_bytes: 0 };
        steps.launch(&top_k_tally[src.item_bytes], grid, &params);
        scan::plan::scan(steps, ElementType::U64, Scan::along_rows().exclusive(), tallies, tallies);
        steps.launch(&top_k_place[src.item_bytes], grid, &params);
    });
    (keys, positions)
}

fn reorder(steps: &mut Steps, placed: Region, order: Region, dst: Region) {
    let params = PositionParams {
        placed: placed.as_lines(),
        order: order.as_lines(),
        dst: dst.as_lines(),
        position_bytes: dst.item_bytes,
        k: Divisor::new(dst.cols),
        rows: dst.rows,
    };
    let threads = copy::plan::threads(steps.card);
    let blocks = (dst.rows * dst.cols).div_ceil(threads.into());
    steps.launch(&top_k_positions, LaunchShape { blocks, threads, shared_bytes: 0 }, &params);
}
