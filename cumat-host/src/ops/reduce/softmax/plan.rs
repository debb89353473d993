//! Softmax on a GPU: one launch for lines that a block can keep near, and otherwise a reduction and then a map.

use cumat_device::algorithm::map::Shape;
use cumat_device::algorithm::reduce::{Schedule, along_shared_bytes};
use cumat_kernels::reduce::along_run_len;
use cumat_kernels::softmax::{
    self as kernels, NORMALISE_RUNS, NormaliseParams, SOFTMAX_RUNS, SoftmaxParams, widening,
};

use super::Softmax;
use crate::base::Axis;
use crate::driver::LaunchShape;
use crate::ops::reduce::plan::{self, Tuning, knob};
use crate::runtime::Steps;

pub(crate) fn softmax(steps: &mut Steps, job: &Softmax) {
    let ([src, dst], items, is_log) = (job.lines(), job.source.items, job.is_log.into());
    let threads = Tuning::of(steps.card).threads;
    // Up to this length, what does not stay in a block's registers is still in the L2 cache when it is read again.
    let most_bytes = steps.card.tuned(knob("K_SOFT", 256) << 10, 12 << 10);
    if job.source.axis != Axis::All && !job.source.is_across() && src.row_bytes() <= most_bytes {
        let batch = (along_run_len(src.item_bytes as usize), SOFTMAX_RUNS);
        let shares = plan::whole_line(
            src.cols,
            batch,
            steps.card.tuned(knob("K_SOFT_TEAM", 512) as u32, 64),
        );
        let (schedule, threads) = (
            Schedule::along(src.rows, src.cols, shares),
            shares.team.max(knob("K_SOFT_THREADS", threads.into()) as u32),
        );
        let grid = LaunchShape {
            blocks: schedule.blocks_along(threads),
            threads,
            shared_bytes: along_shared_bytes(),
        };
        let kernel = &if job.widens() { &widening::softmax } else { &kernels::softmax }[items];
        return steps.launch(
            kernel,
            grid,
            &SoftmaxParams { src: src.as_lines(), dst: dst.as_lines(), schedule, is_log },
        );
    }
    steps.scope(|steps| {
        let normalisers =
            job.normalisers_at(steps.scratch::<u8>(job.normalisers_at(0).span().end).address);
        plan::reduce(steps, job.first_pass(normalisers));
        let shape = Shape::new(src.rows, src.cols, along_run_len(dst.item_bytes as usize));
        let (src, dst, normalisers) = (src.as_lines(), dst.as_lines(), job.spread(normalisers));
        let blocks = shape.runs().div_ceil(u64::from(threads) * NORMALISE_RUNS as u64);
        let kernel = &if job.widens() { &widening::normalise } else { &kernels::normalise }[items];
        let grid = LaunchShape { blocks, threads, shared_bytes: 0 };
        steps.launch(kernel, grid, &NormaliseParams { src, normalisers, dst, shape, is_log });
    });
}
