//! Casts on a GPU.

use cumat_kernels::cast::{self as kernels, CastParams, Numbering, Share};
use cumat_kernels::divisor::Divisor;

use super::Conversion;
use crate::base::Region;
use crate::ops::copy::map::{
    gains_by_transposing, grid, in_order_of, runs_down, scratch_ordered_like,
};
use crate::ops::copy::plan::copy;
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
            let src = in_order_of(steps, dst, src);
            launch(steps, Conversion { src, ..job });
        } else {
            let converted = scratch_ordered_like(steps, src, dst.item_bytes);
            launch(steps, Conversion { dst: converted, ..job });
            copy(steps, converted, dst);
        }
    });
}

fn launch(steps: &mut Steps, job: Conversion) {
    let ([src, dst], Region { rows, cols, .. }) = (job.in_lines(), job.dst);
    let share = Share::of(src.item_bytes as usize, dst.item_bytes as usize);
    let column_len = Divisor::new(if runs_down(job.dst) { rows } else { 1 });
    let (shape, grid) = grid(steps.card, dst, (share.run_len, share.runs));
    let params = CastParams {
        shape,
        src: src.as_lines(),
        dst: dst.as_lines(),
        types: [job.types.0 as u32, job.types.1 as u32],
        numbering: Numbering { line_len: dst.cols, column_len, cols },
        note: steps.note(job.rule),
    };
    steps.launch(&kernels::cast[src.item_bytes][dst.item_bytes], grid, &params);
}
