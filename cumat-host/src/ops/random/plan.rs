//! The generator on a GPU.

use cumat_kernels::divisor::Divisor;
use cumat_kernels::random::{States, UniformParams, random_advance, random_uniform};

use super::row_blocks;
use crate::base::Region;
use crate::driver::{Card, LaunchShape};
use crate::ops::copy;
use crate::runtime::Steps;

/// Fills `dst`, which is not empty, and advances the states.
pub(crate) fn uniform(steps: &mut Steps, states: States, dst: Region) {
    let (Region { rows, cols, item_bytes, .. }, row_blocks) = (dst, row_blocks(dst));
    let inner = Divisor::new(if dst.col_stride == item_bytes { row_blocks } else { rows });
    let dst = dst.as_lines();
    let params = UniformParams { states, dst, rows, cols, item_bytes, row_blocks, inner };
    steps.launch(&random_uniform, grid(steps.card, rows * row_blocks), &params);
    advance(steps, states);
}

/// There is at least one state.
pub(crate) fn advance(steps: &mut Steps, states: States) {
    steps.launch(&random_advance, grid(steps.card, states.len), &states);
}

fn grid(card: &Card, least_threads: u64) -> LaunchShape {
    let threads = copy::plan::threads(card);
    LaunchShape { blocks: least_threads.div_ceil(threads.into()), threads, shared_bytes: 0 }
}
