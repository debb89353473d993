//! Searches of sorted rows on a GPU.

use cumat_kernels::divisor::Divisor;
use cumat_kernels::search::{self as kernels, SearchParams};
use cumat_kernels::{Kernel, WARP};

use super::{KeyType, Side};
use crate::base::Region;
use crate::driver::Grid;
use crate::runtime::Steps;

/// Up to this many queries for each SM, each gets a warp rather than a thread. A warp waits a quarter
/// as often but loads six times as much, which needs idle memory.
const WARP_QUERIES: u64 = 8;

/// `sorted` has a row for each row of `values`, which has the shape of `dst`.
pub(crate) fn search(
    steps: &mut Steps,
    key: KeyType,
    side: Side,
    sorted: Region,
    values: Region,
    dst: Region,
) {
    use kernels::*;
    let kernels = match key {
        KeyType::I32 => [&search_thread_i32, &search_warp_i32],
        KeyType::U32 => [&search_thread_u32, &search_warp_u32],
        KeyType::I64 => [&search_thread_i64, &search_warp_i64],
        KeyType::U64 => [&search_thread_u64, &search_warp_u64],
        KeyType::F16 => [&search_thread_f16, &search_warp_f16],
        KeyType::Bf16 => [&search_thread_bf16, &search_warp_bf16],
        KeyType::F32 => [&search_thread_f32, &search_warp_f32],
        KeyType::F64 => [&search_thread_f64, &search_warp_f64],
    };
    launch(steps, kernels, side, sorted, values, dst);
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
    // Small blocks spread a few queries over many SMs.
    let threads = steps.card.tuned(128, 64);
    let grid = Grid { blocks: count.div_ceil((threads / lanes).into()), threads, shared_bytes: 0 };
    let params = SearchParams {
        sorted: sorted.side(),
        queries: queries.side(),
        dst: dst.side(),
        line_queries: Divisor::new(dst.cols),
        lines: dst.rows,
        items: sorted.cols,
        past_equal: (side == Side::Right).into(),
    };
    steps.launch(kernel, grid, &params);
}
