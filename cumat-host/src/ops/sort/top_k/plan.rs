//! Top-k on a GPU: which kernels take a shape, and the plans for short rows.

use cumat_kernels::divisor::TileDivisor;
use cumat_kernels::select::first::*;
use cumat_kernels::select::short::{ShortParams, shared_bytes, top_k_short};
use cumat_kernels::select::tiny::{self, TinyParams, top_k_tiny};
use cumat_kernels::select::{Results, Source};
use cumat_kernels::{MAX_THREADS, SECTOR_BYTES, VECTOR_BYTES, WARP};

use super::blocks::Blocks;
use super::{TopK, large_k};
use crate::base::Region;
use crate::driver::{Card, LaunchShape};
use crate::ops::copy::fill::plan::fill;
use crate::ops::copy::plan::copy;
use crate::ops::sort::{self, RowSort};
use crate::runtime::Steps;

pub(crate) fn top_k(steps: &mut Steps, top_k: &TopK) {
    let (card, src, k) = (steps.card, top_k.src, top_k.positions.cols);
    // The fewest lanes whose square holds a row.
    let team_bits = src.cols.next_power_of_two().ilog2().div_ceil(2);
    // A team takes a step for each of the `k`. A block takes about as long as 12 steps, and as many
    // instructions as 32 steps of a whole warp.
    let most_steps = if src.rows <= 4 * card.sms { 12 } else { 1024 >> team_bits };
    // Ranking costs each key a step for each other key. A team's step costs each lane about ten of those. A sort
    // is quicker than either for longer rows.
    let is_tiny = src.cols <= card.tuned(96, 40) && src.cols * src.cols < (10 * k) << team_bits;
    // A thread for each row of one key would be bound by the rate at which blocks start.
    if src.cols == 1 && (top_k.values.is_none() || src.rows > card.tuned(1 << 18, 8)) {
        fill(steps, top_k.positions, [0; 4]);
        top_k.values.into_iter().for_each(|values| copy(steps, src, values));
    } else if k == 1 && suits_plain_reading(card, src) {
        first_keys(steps, top_k);
    } else if is_tiny {
        by_ranks(steps, top_k);
    } else if 1 << team_bits <= card.tuned(u64::from(WARP), 8) && k <= most_steps {
        by_teams(steps, top_k, team_bits);
    } else if let Some(values) = top_k.values.filter(|_| suits_sort(card, src, k)) {
        let positions = Some(top_k.positions);
        sort::plan::short(steps, &RowSort { order: top_k.order, src, values, positions });
    } else if let Some(blocks) = Blocks::new(card, src, k) {
        blocks.launch(steps, top_k);
    } else {
        let values = top_k.values.expect("a call with no values has a `k` that a block holds");
        steps.scope(|steps| large_k::top_k(steps, top_k, values));
    }
}

impl TopK {
    pub(super) fn source(&self) -> Source {
        let Self { order, src, .. } = *self;
        Source { keys: src.as_lines(), order, rows: src.rows, cols: src.cols }
    }

    pub(super) fn results(&self) -> Results {
        Results {
            values: Region::lines_if_any(self.values),
            positions: self.positions.as_lines(),
            position_bytes: self.positions.item_bytes,
            k: self.positions.cols,
        }
    }
}

fn by_ranks(steps: &mut Steps, top_k: &TopK) {
    let (src, dst) = (top_k.source(), top_k.results());
    let block_rows = steps.card.tuned(256, 64) / src.cols;
    let threads = ((block_rows * src.cols) as u32).next_multiple_of(WARP);
    let grid = LaunchShape {
        blocks: src.rows.div_ceil(block_rows),
        threads,
        shared_bytes: tiny::shared_bytes(threads),
    };
    let params = TinyParams { src, dst, cols: TileDivisor::new(src.cols as u32), block_rows };
    steps.launch(&top_k_tiny[top_k.src.item_bytes], grid, &params);
}

fn by_teams(steps: &mut Steps, top_k: &TopK, team_bits: u32) {
    let (src, dst, key_bytes) = (top_k.source(), top_k.results(), top_k.src.item_bytes);
    let groups = src.cols.div_ceil(1 << team_bits) as u32;
    // The most whose shared memory fits a block of any GPU, with the widest keys.
    let threads = steps.card.tuned(128, 64);
    let grid = LaunchShape {
        blocks: src.rows.div_ceil((threads >> team_bits).into()),
        threads,
        shared_bytes: shared_bytes(key_bytes, threads, groups),
    };
    steps.launch(&top_k_short[key_bytes], grid, &ShortParams { src, dst, team_bits, groups });
}

/// Whether adjacent lanes should take adjacent rows: the keys of a column are adjacent, and fill a sector.
pub(super) fn is_across(src: Region) -> bool {
    !src.has_dense_rows() && src.t().has_dense_rows() && src.t().row_bytes() >= SECTOR_BYTES
}

/// Whether a block sorts a whole row sooner than it selects from it.
fn suits_sort(card: &Card, src: Region, k: u64) -> bool {
    let (each, least) = card.tuned((16, 512), (2, 0));
    src.cols <= sort::plan::longest_short_row(card, src.item_bytes).min(least + each * k)
}

/// Whether rows are too short for leads to repay what they cost.
fn suits_plain_reading(card: &Card, src: Region) -> bool {
    // Threads for whole rows of a column-major matrix read it well only if the rows fill the GPU.
    let most = if is_across(src) && src.rows < 256 * card.sms { 256 } else { 16_384 };
    src.cols <= card.tuned(most, 150)
}

fn first_keys(steps: &mut Steps, top_k: &TopK) {
    let (card, keys) = (steps.card, top_k.src);
    // A shorter row has too few vectors for the threads that its ends need.
    let is_wide = keys.has_dense_rows() && keys.row_bytes() >= card.tuned(256, 128);
    let (kernel, batch_keys, least) = match VECTOR_BYTES / keys.item_bytes {
        vector if is_wide => (&top_k_first_wide, VECTOR_BATCH as u64 * vector, vector),
        _ => (&top_k_first, FIRST_BATCH as u64, 1),
    };
    let batches = keys.cols.div_ceil(batch_keys).next_power_of_two();
    // More threads pay only if they still have several batches each, or if the GPU has room. But single keys are
    // best loaded by a whole warp from one row, unless adjacent rows are adjacent in memory.
    let filling = (card.sms * 1024 / keys.rows).next_power_of_two();
    let many = match () {
        _ if is_across(keys) => filling,
        _ if is_wide => filling.max(batches / 8),
        _ => filling.max(batches / 8).max(WARP.into()),
    };
    let most = many.min(card.tuned(MAX_THREADS, 64).into());
    let row_threads = batches.min(most).max(least) as u32;
    let threads = if row_threads > WARP { row_threads } else { card.tuned(256, 64) };
    let blocks = keys.rows.div_ceil((threads / row_threads).into());
    let grid = LaunchShape { blocks, threads, shared_bytes: FIRST_SHARED_BYTES };
    let (src, dst, thread_bits) = (top_k.source(), top_k.results(), row_threads.ilog2().into());
    steps.launch(&kernel[keys.item_bytes], grid, &FirstParams { src, dst, thread_bits });
}
