//! Searches of sorted rows on a GPU.

use cumat_kernels::divisor::Divisor;
use cumat_kernels::search::tree::{TreeParams, search_tree};
use cumat_kernels::search::{SearchParams, search_thread, search_warp};
use cumat_kernels::{Kernel, MAX_THREADS, WARP};

use super::Side;
use crate::base::Region;
use crate::base::number::ElementType;
use crate::driver::{Card, LaunchShape};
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
    let Some((set_len, set_blocks, levels)) = tree_shape(steps.card, sorted, dst) else {
        return launch(steps, [&search_thread[key], &search_warp[key]], side, sorted, values, dst);
    };
    let grid = LaunchShape {
        blocks: dst.rows * dst.cols / set_len * set_blocks,
        threads: steps.card.tuned(MAX_THREADS, 64),
        shared_bytes: (sorted.item_bytes << levels) as u32,
    };
    let (search, set_blocks) = (params(side, sorted, values, dst), Divisor::new(set_blocks));
    steps.launch(&search_tree[key], grid, &TreeParams { search, set_len, set_blocks, levels });
}

/// The queries that search one row, the blocks that share them, and the levels of each block's tree, if that pays.
fn tree_shape(card: &Card, sorted: Region, dst: Region) -> Option<(u64, u64, u64)> {
    let sets = if sorted.row_stride == 0 { 1 } else { dst.rows };
    let (set_len, set_blocks) = (dst.rows * dst.cols / sets, card.sms / sets);
    // A shorter row stays in an SM's own cache, and with many rows the blocks would not fill the GPU evenly.
    let suits = sorted.row_bytes() >= card.tuned(512 << 10, 32)
        && sorted.cols < 1 << 31
        && set_blocks >= card.tuned(8, 1)
        && set_len >= set_blocks * card.tuned(1500, 1000);
    // A node costs a load, and a level saves one for each query. The rest of the memory is that cache.
    let room = u64::from(card.shared_bytes_per_block) * 2 / 3 / sorted.item_bytes;
    let nodes = (2 * set_len / set_blocks.max(1)).min(sorted.cols).min(card.tuned(room, 16));
    suits.then(|| (set_len, set_blocks, nodes.ilog2().into()))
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
    // A GPU starts about one block in a nanosecond, which is longer than 128 searches of short rows take.
    let usual = if count > steps.card.sms * 2048 { 256 } else { 128 };
    let threads = steps.card.tuned(if is_bound_by_l2 { WARP } else { usual }, 64);
    let grid =
        LaunchShape { blocks: count.div_ceil((threads / lanes).into()), threads, shared_bytes: 0 };
    steps.launch(kernel, grid, &params(side, sorted, queries, dst));
}

fn params(side: Side, sorted: Region, queries: Region, dst: Region) -> SearchParams {
    SearchParams {
        sorted: sorted.as_lines(),
        queries: queries.as_lines(),
        dst: dst.as_lines(),
        line_queries: Divisor::new(dst.cols),
        lines: dst.rows,
        items: sorted.cols,
        past_equal: (side == Side::Right).into(),
    }
}
