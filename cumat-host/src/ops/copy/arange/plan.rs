//! Consecutive integers on a GPU.

use cumat_kernels::arange::{self as kernels, ArangeParams, ITEMS_PER_THREAD};

use crate::base::Region;
use crate::driver::LaunchShape;
use crate::ops::copy::plan::threads;
use crate::ops::copy::tiling;
use crate::runtime::Steps;

/// Numbers the integers of `dst` row after row. `start` is the bits of the first.
pub(crate) fn arange(steps: &mut Steps, start: u64, dst: Region) {
    let (lines, line_step, item_step) =
        if dst.has_dense_rows() { (dst, dst.cols, 1) } else { (dst.t(), 1, dst.cols) };
    let threads = threads(steps.card);
    let tiling = tiling::flat((lines.rows, lines.cols), threads * ITEMS_PER_THREAD as u32);
    let width = dst.item_bytes;
    let params = ArangeParams { dst: lines.as_lines(), tiling, width, start, line_step, item_step };
    let grid = LaunchShape { blocks: tiling.tiles(), threads, shared_bytes: 0 };
    steps.launch(&kernels::arange, grid, &params);
}
