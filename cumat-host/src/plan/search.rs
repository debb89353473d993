//! Searches of sorted rows, and draws from rows of weights.

use cumat_kernels::divisor::Divisor;
use cumat_kernels::scan::ScanParams;
use cumat_kernels::search::{self as kernels, SearchParams};
use cumat_kernels::{Kernel, WARP};

use super::scan::SumType;
use super::{Launch, Tuning};
use crate::gpu::Grid;
use crate::host_memory::ALLOCATION_ALIGN;
use crate::region::Region;
use crate::{Scan, Side};

/// What a search compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyType {
    I32,
    U32,
    I64,
    U64,
    F16,
    Bf16,
    F32,
    F64,
}

/// `sorted` has a row for each row of `values`, which has the shape of `dst`.
pub(crate) fn search(
    tuning: &Tuning,
    key: KeyType,
    side: Side,
    sorted: Region,
    values: Region,
    dst: Region,
) -> Launch<SearchParams> {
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
    launch(tuning, kernels, side, sorted, values, dst)
}

fn launch(
    tuning: &Tuning,
    [by_thread, by_warp]: [&'static Kernel<SearchParams>; 2],
    side: Side,
    sorted: Region,
    queries: Region,
    dst: Region,
) -> Launch<SearchParams> {
    let count = dst.rows * dst.cols;
    let is_few = count <= tuning.multiprocessors * tuning.search_warps;
    let (kernel, lanes) = if is_few { (by_warp, WARP) } else { (by_thread, 1) };
    let threads = tuning.search_threads;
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
    Launch { kernel, grid, params }
}

/// Dense room for the running sums of `weights`. It has their storage order, which a scan prefers.
pub(crate) fn running_sums(weights: Region, address: u64) -> Region {
    let is_transposed = !weights.has_dense_rows();
    let sums = Region { item_bytes: weights.item_bytes.max(4), ..weights };
    sums.t_if(is_transposed).dense_at(address).t_if(is_transposed)
}

/// A scan into scratch memory, and then the draws from there.
pub(crate) struct Sample {
    scan: Launch<ScanParams>,
    draw: Launch<SearchParams>,
    /// The scan's look-back, which starts the scratch memory and must be zeroed.
    pub chain_bytes: u64,
    sums_offset: u64,
    pub scratch_bytes: u64,
}

impl Sample {
    /// `sum` gives `f32` or `f64`. `uniforms` has the shape of `dst`, and the rows of `weights`.
    pub fn new(
        tuning: &Tuning,
        sum: SumType,
        weights: Region,
        uniforms: Region,
        dst: Region,
    ) -> Self {
        // No plan depends on this address, so it can be filled in later.
        let sums = running_sums(weights, 0);
        let (scan, chain_bytes) = super::scan::scan(tuning, sum, Scan::along_rows(), weights, sums);
        let kernels = match sum {
            SumType::F64 => [&kernels::sample_thread_f64, &kernels::sample_warp_f64],
            _ => [&kernels::sample_thread_f32, &kernels::sample_warp_f32],
        };
        let draw = launch(tuning, kernels, Side::Right, sums, uniforms, dst);
        let sums_offset = chain_bytes.next_multiple_of(ALLOCATION_ALIGN as u64);
        Self { scan, draw, chain_bytes, sums_offset, scratch_bytes: sums_offset + sums.span().end }
    }

    /// The two launches, given where the scratch memory is.
    pub fn launches(mut self, scratch: u64) -> (Launch<ScanParams>, Launch<SearchParams>) {
        self.scan.params.look_back.scratch = scratch;
        self.scan.params.dst.address = scratch + self.sums_offset;
        self.draw.params.sorted.address = scratch + self.sums_offset;
        (self.scan, self.draw)
    }
}
