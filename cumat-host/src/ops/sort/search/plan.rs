//! Searches of sorted rows on a GPU.

use cumat_kernels::divisor::Divisor;
use cumat_kernels::search::{SearchParams, search_thread, search_warp};
use cumat_kernels::{Kernel, WARP};

use super::Side;
use crate::base::Region;
use crate::base::number::ElementType;
use crate::driver::LaunchShape;
use crate::runtime::Steps;

/// Up to this many queries for each SM, each gets a warp rather than a thread. A warp waits a quarter
/// as often but loads six times as much, which needs idle memory.
const WARP_QUERIES: u64 = 8;

/// `sorted` has a row for each row of `values`, which has the shape of `dst`.
pub(crate) fn search(
    steps: &mut Steps,
    key: ElementType,
    side: Side,
    sorted: Region,
    values: Region,
    dst: Region,
) {
    launch(steps, [&search_thread[key], &search_warp[key]], side, sorted, values, dst);
}

/// Picks between a kernel with a thread for each query, and one with a warp.
pub(crate) fn launch(
    steps: &mut Steps,
    [by_thread, by_warp]: [&'static Kernel<SearchParams>; 2],
    side: Side,
    sorted: Region,
    queries: Region,
    dst: Region,
) {
    let count = dst.rows * dst.cols;
    let is_few = count <= steps.card.sms * WARP_QUERIES;
    let (kernel, lanes) = if is_few { (by_warp, WARP) } else { (by_thread, 1) };
    // Small blocks spread a few queries over many SMs. Blocks of one warp also leave each SM half empty,
    // which is 7% quicker where most loads miss its own cache and hit the L2 cache.
    let fits_l2 = sorted.span().end - sorted.span().start <= steps.card.l2_bytes / 2;
    let is_bound_by_l2 = fits_l2 && sorted.row_bytes() >= 2 << 20;
    let threads = steps.card.tuned(if is_bound_by_l2 { WARP } else { 128 }, 64);
    let grid =
        LaunchShape { blocks: count.div_ceil((threads / lanes).into()), threads, shared_bytes: 0 };
    let params = SearchParams {
        sorted: sorted.as_lines(),
        queries: queries.as_lines(),
        dst: dst.as_lines(),
        line_queries: Divisor::new(dst.cols),
        lines: dst.rows,
        items: sorted.cols,
        past_equal: (side == Side::Right).into(),
    };
    steps.launch(kernel, grid, &params);
}
