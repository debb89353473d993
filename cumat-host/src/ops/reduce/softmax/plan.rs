//! Softmax on a GPU: one launch for lines that a block can keep near, and otherwise a reduction and then a map.

use cumat_device::algorithm::map::Shape;
use cumat_device::algorithm::reduce::{Schedule, Shares, along_shared_bytes};
use cumat_kernels::reduce::along_run_len;
use cumat_kernels::softmax::{
    self as kernels, NORMALISE_RUNS, NormaliseParams, SOFTMAX_RUNS, SoftmaxParams, widening,
};

use super::Softmax;
use crate::base::Axis;
use crate::driver::LaunchShape;
use crate::ops::reduce::plan::reduce;
use crate::runtime::Steps;

pub(crate) fn softmax(steps: &mut Steps, job: &Softmax) {
    // Up to this length, what does not stay in a block's registers is still in the L2 cache when it is read again.
    let most_bytes = steps.card.tuned(256 << 10, 12 << 10);
    let is_along = job.source.axis != Axis::All && !job.source.is_across();
    if is_along && job.lines()[0].row_bytes() <= most_bytes {
        whole_lines(steps, job);
    } else {
        steps.scope(|steps| in_two_passes(steps, job));
    }
}

fn whole_lines(steps: &mut Steps, job: &Softmax) {
    let [src, dst] = job.lines();
    let run_len = along_run_len(src.item_bytes as usize);
    let all = src.cols.div_ceil((run_len * SOFTMAX_RUNS) as u64) as u32;
    // A multiprocessor holds only one block of 512, which pays only if a line fits its registers or is very long.
    let most = steps.card.tuned(if (513..=2048).contains(&all) { 256 } else { 512 }, 64);
    let team = all.next_power_of_two().min(most);
    let shares = Shares { team, batches: all.div_ceil(team), run_len, batch_runs: SOFTMAX_RUNS };
    let (schedule, threads) =
        (Schedule::along(src.rows, src.cols, shares), team.max(steps.card.tuned(128, 64)));
    let grid = LaunchShape {
        blocks: schedule.blocks_along(threads),
        threads,
        shared_bytes: along_shared_bytes(),
    };
    let kernels = if job.widens() { &widening::softmax } else { &kernels::softmax };
    let params = SoftmaxParams {
        src: src.as_lines(),
        dst: dst.as_lines(),
        schedule,
        is_log: job.is_log.into(),
    };
    steps.launch(&kernels[job.source.items], grid, &params);
}

fn in_two_passes(steps: &mut Steps, job: &Softmax) {
    let normalisers =
        job.normalisers_at(steps.scratch::<u8>(job.normalisers_at(0).span().end).address);
    reduce(steps, job.first_pass(normalisers));

    let ([src, dst], threads) = (job.lines(), steps.card.tuned(256, 64));
    let shape = Shape::new(src.rows, src.cols, along_run_len(dst.item_bytes as usize));
    let blocks = shape.runs().div_ceil(u64::from(threads) * NORMALISE_RUNS as u64);
    let kernels = if job.widens() { &widening::normalise } else { &kernels::normalise };
    let (src, dst, normalisers) = (src.as_lines(), dst.as_lines(), job.spread(normalisers));
    let params = NormaliseParams { src, normalisers, dst, shape, is_log: job.is_log.into() };
    steps.launch(
        &kernels[job.source.items],
        LaunchShape { blocks, threads, shared_bytes: 0 },
        &params,
    );
}
