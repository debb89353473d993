//! A plain draw on a GPU: one launch summarises the groups of all rows, and another picks each row's token.
//! Short rows have a kernel of their own, which does it all.

use cumat_kernels::divisor::Divisor;
use cumat_kernels::draw::short::{
    LANE_LOGITS, MOST_LANE_LOGITS, ShortParams, draw_crowded, draw_medium, draw_short,
};
use cumat_kernels::draw::summary::{SummaryParams, draw_summary};
use cumat_kernels::draw::token::{draw_token, shared_bytes};
use cumat_kernels::draw::{Batch, GROUP, PIECE};
use cumat_kernels::{Kernel, MAX_THREADS, WARP};

use super::job::Job;
use crate::base::Region;
use crate::base::number::ElementType;
use crate::driver::{Card, LaunchShape};
use crate::ops::copy;
use crate::ops::copy::plan::thread_for_each;
use crate::ops::sampling::random;
use crate::runtime::Steps;

pub(crate) fn draw(steps: &mut Steps, job: &Job) {
    let (Job { element, logits, .. }, batch) = (*job, job.requests.batch);
    let lanes = |logits_each: usize| logits.cols.div_ceil(logits_each as u64).next_power_of_two();
    let (many, few) = (lanes(LANE_LOGITS), lanes(MOST_LANE_LOGITS));
    // Teams and blocks round differently, so only the length of a row may choose between them.
    if few > WARP.into() {
        let logits = with_dense_rows(steps, logits).as_lines();
        return by_blocks(steps, element, Batch { logits, ..batch });
    }
    // Fewer lanes take fewer instructions for a row, but longer. That pays once they fill the GPU.
    let fills_gpu = batch.rows * few >= steps.card.sms * steps.card.tuned(256, 8);
    match () {
        _ if many > WARP.into() => by_teams(steps, &draw_medium[element], batch, few),
        _ if few < many && fills_gpu => by_teams(steps, &draw_crowded[element], batch, few),
        _ => by_teams(steps, &draw_short[element], batch, many),
    }
}

fn by_teams(steps: &mut Steps, kernel: &Kernel<ShortParams>, batch: Batch, lanes: u64) {
    if batch.states.len > 0 {
        random::plan::advance(steps, batch.states);
    }
    let params = ShortParams { batch, team_bits: lanes.ilog2().into() };
    steps.launch(kernel, thread_for_each(steps.card, batch.rows * lanes), &params);
}

fn by_blocks(steps: &mut Steps, element: ElementType, batch: Batch) {
    let (rows, groups) = (batch.rows, groups_of(batch.cols));
    let [leads, sums] = [(); 2].map(|()| steps.matrix((rows, groups), 4).address);
    let batch = Batch { groups: groups as u32, leads, sums, ..batch };

    // Small blocks spread one row over many SMs.
    let threads = steps.card.tuned(128, 64);
    let grid =
        LaunchShape { blocks: (rows * groups).div_ceil(threads.into()), threads, shared_bytes: 0 };
    steps.launch(
        &draw_summary[element],
        grid,
        &SummaryParams { batch, groups: Divisor::new(groups) },
    );

    // Of many rows of halves, those of up to 4,097 logits were quickest with one warp, and those of 8,193 with two. With so
    // few bins, a select among `f32`s would take too many rounds.
    let least = if element == ElementType::F32 { 2 * groups } else { groups / 5 };
    let least = least.next_power_of_two().min(128);
    // Two lanes share a group. A few short rows gain from more still, since each thread adds bins to a select.
    let threads = row_threads(steps.card, (rows, (2 * groups).max(128)), (least, 1024));
    let grid = LaunchShape { blocks: rows, threads, shared_bytes: shared_bytes(threads) };
    steps.launch(&draw_token[element], grid, &batch);
}

/// Enough for a row, and at least a piece.
pub(super) fn groups_of(cols: u32) -> u64 {
    u64::from(cols.max(1)).div_ceil(GROUP as u64).next_multiple_of(PIECE as u64)
}

/// A block reads parts of its row several times, which would take a sector for each logit otherwise.
pub(super) fn with_dense_rows(steps: &mut Steps, logits: Region) -> Region {
    if logits.has_dense_rows() || logits.is_empty() {
        return logits;
    }
    let dense = steps.matrix_like(logits, logits.item_bytes);
    copy::plan::copy(steps, logits, dense);
    dense
}

/// The block that picks a row's token, if the kernel's registers allow an SM so many threads. Many rows do not
/// take it below `least`. No draw depends on its size.
pub(super) fn row_threads(
    card: &Card,
    (rows, groups): (u64, u64),
    (least, sm_threads): (u64, u32),
) -> u32 {
    // While all rows run at once, more threads finish sooner. Beyond that, smaller blocks spend less on
    // their sums.
    let most = 1 << (card.sms * u64::from(sm_threads) / rows).max(least).ilog2();
    let threads = groups.next_power_of_two().min(most);
    threads.clamp(WARP.into(), card.tuned(MAX_THREADS, 64).into()) as u32
}
