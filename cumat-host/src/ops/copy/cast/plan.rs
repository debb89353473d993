//! Casts on a GPU.

use cumat_device::algorithm::map::Shape;
use cumat_kernels::cast::{self as kernels, CastParams, Numbering, Share};
use cumat_kernels::divisor::Divisor;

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
    let ([src, dst], Region { rows, cols, .. }) = (job.in_lines(), job.dst);
    let share = Share::of(src.item_bytes as usize, dst.item_bytes as usize);
    let column_len = Divisor::new(if runs_down(job.dst) { rows } else { 1 });
    let params = CastParams {
        shape: Shape::new(dst.rows, dst.cols, share.run_len),
        src: src.as_lines(),
        dst: dst.as_lines(),
        types: [job.types.0 as u32, job.types.1 as u32],
        numbering: Numbering { line_len: dst.cols, column_len, cols },
        note: steps.note(job.rule),
    };
    let threads = threads(steps.card);
    let blocks = params.shape.runs().div_ceil(u64::from(threads) * share.runs as u64);
    let grid = LaunchShape { blocks, threads, shared_bytes: 0 };
    steps.launch(&kernels::cast[src.item_bytes][dst.item_bytes], grid, &params);
}
