//! Softmax on a GPU: one launch for lines that a block can keep near, and otherwise a reduction and then a map.

use cumat_kernels::reduce::along_run_len;
use cumat_kernels::softmax::{
    self as kernels, NORMALISE_RUNS, NormaliseParams, SOFTMAX_RUNS, SoftmaxParams, widening,
};

use super::Softmax;
use crate::ops::copy::map;
use crate::ops::reduce::plan::{reduce, whole_lines};
use crate::runtime::Steps;

pub(crate) fn softmax(steps: &mut Steps, job: &Softmax) {
    let ([src, dst], lines) = (job.lines(), (job.source.axis, job.source.order));
    let batch = (along_run_len(src.item_bytes as usize), SOFTMAX_RUNS);
    let Some((schedule, grid)) = whole_lines(steps.card, src, lines, batch) else {
        return steps.scope(|steps| in_two_passes(steps, job));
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

    let [src, dst] = job.lines();
    let (shape, grid) =
        map::grid(steps.card, src, (along_run_len(dst.item_bytes as usize), NORMALISE_RUNS));
    let kernels = if job.widens() { &widening::normalise } else { &kernels::normalise };
    let (src, dst, normalisers) = (src.as_lines(), dst.as_lines(), job.spread(normalisers));
    let params = NormaliseParams { src, normalisers, dst, shape, is_log: job.is_log.into() };
    steps.launch(&kernels[job.source.items], grid, &params);
}
