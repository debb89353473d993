//! Casts on a GPU.

use cumat_kernels::cast::{self as kernels, Share};

use super::{Conversion, runs_down};
use crate::base::Region;
use crate::driver::{Card, LaunchShape};
use crate::ops::copy::plan::{copy, threads};
use crate::runtime::Steps;

pub(crate) fn cast(steps: &mut Steps, job: Conversion) {
    let Conversion { types: (from, to), src, dst, .. } = job;
    if from == to {
        return copy(steps, src, dst);
    }
    if !gains_by_transposing(steps.card, src, dst) {
        return launch(steps, job);
    }
    steps.scope(|steps| {
        if src.item_bytes <= dst.item_bytes {
            let turned = scratch_ordered_like(steps, dst, src.item_bytes);
            copy(steps, src, turned);
            launch(steps, Conversion { src: turned, ..job });
        } else {
            let converted = scratch_ordered_like(steps, src, dst.item_bytes);
            launch(steps, Conversion { dst: converted, ..job });
            copy(steps, converted, dst);
        }
    });
}

/// Between storage orders, one side would use a single item of each sector that it touches. That costs
/// more than a second pass, unless the matrix is thin, or takes no longer than a launch.
fn gains_by_transposing(card: &Card, src: Region, dst: Region) -> bool {
    runs_down(src) != runs_down(dst)
        && src.rows.min(src.cols) > 2
        && src.rows * src.cols > card.tuned(1 << 18, 200)
}

fn scratch_ordered_like(steps: &mut Steps, model: Region, item_bytes: u64) -> Region {
    let is_turned = runs_down(model);
    steps.matrix_like(model.t_if(is_turned), item_bytes).t_if(is_turned)
}

fn launch(steps: &mut Steps, job: Conversion) {
    let (from, to, threads) = (job.src.item_bytes, job.dst.item_bytes, threads(steps.card));
    let share = Share::of(from as usize, to as usize);
    let params = job.params(share.run_len, steps.note(job.rule));
    let blocks = params.shape.runs().div_ceil(u64::from(threads) * share.runs as u64);
    steps.launch(
        &kernels::cast[from][to],
        LaunchShape { blocks, threads, shared_bytes: 0 },
        &params,
    );
}
