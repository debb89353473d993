//! The launch of any kernel that is a map, and its tasks on the CPU.

use cumat_device::algorithm::map::Shape;

use super::cpu::BLOCK_SIDE;
use super::plan::{copy, threads};
use crate::base::{Blocks, Region};
use crate::driver::{Card, LaunchShape};
use crate::runtime::Steps;
use crate::runtime::host::TASK_BYTES;

/// The grid for the rows of `lines`, of which a thread takes some `runs`.
pub(crate) fn grid(
    card: &Card,
    lines: Region,
    (run_len, runs): (usize, usize),
) -> (Shape, LaunchShape) {
    let (shape, threads) = (Shape::new(lines.rows, lines.cols, run_len), threads(card));
    let blocks = shape.runs().div_ceil(u64::from(threads) * runs as u64);
    (shape, LaunchShape { blocks, threads, shared_bytes: 0 })
}

/// The tasks for the rows of `dst`. Those that cross an operand's lines are small enough to stay in the cache.
pub(crate) fn blocks_on_cpu(dst: Region, are_contiguous: bool) -> Blocks {
    let is_transposed = !are_contiguous && dst.rows > 1;
    if is_transposed { dst.blocks((BLOCK_SIDE, BLOCK_SIDE)) } else { dst.chunks(TASK_BYTES) }
}

/// Whether neighbours in a column are closer in memory than those in a row.
pub(crate) fn runs_down(region: Region) -> bool {
    region.rows > 1 && (region.cols == 1 || region.row_stride < region.col_stride)
}

/// Between storage orders, one side would use a single item of each sector that it touches. That costs
/// more than a second pass, unless the matrix is thin, or takes no longer than a launch.
pub(super) fn gains_by_transposing(card: &Card, src: Region, dst: Region) -> bool {
    runs_down(src) != runs_down(dst)
        && src.rows.min(src.cols) > 2
        && src.rows * src.cols > card.tuned(1 << 18, 200)
}

pub(super) fn scratch_ordered_like(steps: &mut Steps, model: Region, item_bytes: u64) -> Region {
    let is_turned = runs_down(model);
    steps.matrix_like(model.t_if(is_turned), item_bytes).t_if(is_turned)
}

/// `src`, or a copy of it in the storage order of `model` if that is worth a pass. A repeated line never is.
pub(crate) fn in_order_of(steps: &mut Steps, model: Region, src: Region) -> Region {
    if src.row_stride == 0 || src.col_stride == 0 || !gains_by_transposing(steps.card, src, model) {
        return src;
    }
    let turned = scratch_ordered_like(steps, model, src.item_bytes);
    copy(steps, src, turned);
    turned
}
