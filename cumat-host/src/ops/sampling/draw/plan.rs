//! A plain draw on a GPU: one launch summarises the groups of all rows, and another picks each row's token.
//! Short rows have a kernel of their own, which does it all.

use cumat_kernels::divisor::Divisor;
use cumat_kernels::draw::short::{
    LANE_LOGITS, MOST_LANE_LOGITS, ShortParams, draw_medium, draw_short,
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
    // The ways round differently, so only the length of a row may choose between them.
    match logits.cols.div_ceil(LANE_LOGITS as u64).next_power_of_two() {
        lanes if lanes <= WARP.into() => by_teams(steps, &draw_short[element], batch, lanes),
        _ if logits.cols <= MOST_LANE_LOGITS as u64 * u64::from(WARP) => {
            by_teams(steps, &draw_medium[element], batch, WARP.into());
        }
        _ => {
            let logits = with_dense_rows(steps, logits).as_lines();
            by_blocks(steps, element, Batch { logits, ..batch });
        }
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

    let threads = row_threads(steps.card, (rows, groups), 1024);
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

/// The block that picks a row's token, if the kernel's registers allow an SM so many threads. No draw depends
/// on its size.
pub(super) fn row_threads(card: &Card, (rows, groups): (u64, u64), sm_threads: u32) -> u32 {
    // While all rows run at once, more threads finish sooner. Beyond that, smaller blocks spend less on
    // their sums, but under 128 threads a select has so few bins that it takes more rounds.
    let most = 1 << (card.sms * u64::from(sm_threads) / rows).max(128).ilog2();
    let threads = groups.next_power_of_two().min(most);
    threads.clamp(WARP.into(), card.tuned(MAX_THREADS, 64).into()) as u32
}
