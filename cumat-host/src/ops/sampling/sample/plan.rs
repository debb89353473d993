//! Sampling on a GPU: a scan into scratch memory, and then a search of the sums for each draw.

use cumat_kernels::search::*;

use super::Draws;
use crate::base::number::ElementType;
use crate::ops::copy::cast::{self, Conversion};
use crate::ops::scan;
use crate::ops::sort::search::{self, Side};
use crate::runtime::Steps;

pub(crate) fn sample(steps: &mut Steps, draws: &Draws) {
    let Draws { items, weights, uniforms, dst } = *draws;
    let scratch = steps.scratch::<u8>(weights.rows * weights.cols * draws.sum_bytes());
    let sums = draws.running_sums(scratch.address);
    if draws.widens() {
        cast::plan::cast(steps, Conversion::saturating((items, ElementType::F64), weights, sums));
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
