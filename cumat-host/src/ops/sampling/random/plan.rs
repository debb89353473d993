//! The generator on a GPU.

use cumat_kernels::divisor::Divisor;
use cumat_kernels::random::{States, UniformParams, random_advance, random_uniform};
use cumat_kernels::{VECTOR_BYTES, WARP};

use crate::base::Region;
use crate::ops::copy::plan::thread_for_each;
use crate::runtime::Steps;

/// Fills `dst`, which is not empty, and advances the states.
pub(crate) fn uniform(steps: &mut Steps, states: States, dst: Region) {
    let Region { rows, cols, item_bytes, .. } = dst;
    let row_blocks = dst.row_bytes().div_ceil(VECTOR_BYTES);
    // Finding its place and its state takes a thread as long as a block of bits does.
    let thread_blocks = (rows * row_blocks / (steps.card.sms * 1024)).clamp(1, 8);
    let row_threads = match row_blocks.div_ceil(steps.card.tuned(thread_blocks, 3)) {
        // Whole warps keep their stores on whole cache lines.
        many @ 256.. => many.next_multiple_of(WARP.into()),
        few => few,
    };
    let inner = Divisor::new(if dst.col_stride == item_bytes { row_threads } else { rows });
    let params = UniformParams { states, dst: dst.as_lines(), rows, cols, row_threads, inner };
    let grid = thread_for_each(steps.card, rows * row_threads);
    steps.launch(&random_uniform[item_bytes], grid, &params);
    advance(steps, states);
}

/// There is at least one state.
pub(crate) fn advance(steps: &mut Steps, states: States) {
    steps.launch(&random_advance, thread_for_each(steps.card, states.len), &states);
}
