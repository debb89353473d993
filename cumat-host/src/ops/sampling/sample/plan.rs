//! Sampling on a GPU: a scan into scratch memory, and then a search of the sums for each draw.

use cumat_kernels::divisor::Divisor;
use cumat_kernels::search::*;
use cumat_kernels::widen::{self as kernels, WIDEN_ITEMS, WidenParams};

use super::Draws;
use crate::base::Region;
use crate::base::number::ElementType;
use crate::driver::LaunchShape;
use crate::ops::copy;
use crate::ops::scan;
use crate::ops::sort::search::{self, Side};
use crate::runtime::Steps;

pub(crate) fn sample(steps: &mut Steps, draws: &Draws) {
    let Draws { items, weights, uniforms, dst } = *draws;
    let scratch = steps.scratch::<u8>(weights.rows * weights.cols * draws.sum_bytes());
    let sums = draws.running_sums(scratch.address);
    if draws.widens() {
        widen(steps, items, weights, sums);
        scan::plan::sum_weights(steps, ElementType::F64, sums, sums);
    } else {
        scan::plan::sum_weights(steps, items, weights, sums);
    }
    let kernels = match items {
        _ if draws.has_wide_uniforms() => [&sample_thread_wide, &sample_warp_wide],
        ElementType::F64 => [&sample_thread_f64, &sample_warp_f64],
        _ => [&sample_thread_f32, &sample_warp_f32],
    };
    search::plan::launch(steps, kernels, Side::Right, sums, uniforms, dst);
}

/// `dst` has no gaps, and the storage order of `src`.
fn widen(steps: &mut Steps, items: ElementType, src: Region, dst: Region) {
    let (src, threads) = (src.t_if(!src.has_dense_rows()), copy::plan::threads(steps.card));
    let len = src.rows * src.cols;
    let grid = LaunchShape {
        blocks: len.div_ceil(u64::from(threads) * WIDEN_ITEMS as u64),
        threads,
        shared_bytes: 0,
    };
    let params = WidenParams {
        src: src.as_lines(),
        line_items: Divisor::new(src.cols),
        len,
        dst: dst.address,
    };
    steps.launch(&kernels::widen[items], grid, &params);
}
