//! Group-by on a GPU: a stable sort, and one launch that makes all three results from it.

use bytemuck::Zeroable;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::ragged::{GroupByParams, group_by_finish};

use super::GroupBy;
use crate::driver::Grid;
use crate::indices::entries_of;
use crate::ops::{copy, sort};
use crate::runtime::Steps;

pub(crate) fn group_by(steps: &mut Steps, job: &GroupBy) {
    let (len, threads) = (job.order.cols, copy::plan::threads(steps.card));
    let mut params = GroupByParams {
        len,
        order: entries_of(job.order, u64::MAX),
        inverse: job.inverse.as_lines(),
        offsets: job.offsets.address,
        groups: job.offsets.cols - 1,
        ..Zeroable::zeroed()
    };
    if len > 0 {
        let keys = entries_of(copy::plan::as_one_row(steps, job.keys), job.limit);
        let sorted = sort::positions(steps, keys, len as u32, u64::BITS);
        (params.keys, params.positions) = (sorted.keys, sorted.order);
        params.line_items = Divisor::new(job.inverse.cols);
    }
    let blocks = len.max(job.offsets.cols).div_ceil(threads.into());
    steps.launch(&group_by_finish, Grid { blocks, threads, shared_bytes: 0 }, &params);
}
