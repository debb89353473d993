//! Group-by on a GPU: a stable sort, and one launch that makes all three results from it.

use bytemuck::Zeroable;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::index::Index;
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
        let keys = list_keys(steps, job);
        let sorted = sort::positions(steps, keys, len as u32, u64::BITS);
        (params.keys, params.positions) = (sorted.keys, sorted.order);
        params.line_items = Divisor::new(job.inverse.cols);
    }
    let blocks = len.max(job.offsets.cols).div_ceil(threads.into());
    steps.launch(&group_by_finish, Grid { blocks, threads, shared_bytes: 0 }, &params);
}

/// The keys row after row, at even steps. A matrix with gaps or in the other order is copied first.
fn list_keys(steps: &mut Steps, &GroupBy { keys, limit, .. }: &GroupBy) -> Index {
    let row = keys.as_one_row().unwrap_or_else(|| {
        let copy = keys.dense_at(steps.scratch::<u8>(keys.rows * keys.row_bytes()).address);
        copy::plan::copy(steps, keys, copy);
        copy.flatten()
    });
    entries_of(row, limit)
}
