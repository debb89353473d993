//! Group-by on a GPU: one launch for a short list. A longer one takes a stable sort, and one launch
//! that makes all three results from it.

use bytemuck::Zeroable;
use cumat_kernels::WARP;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::ragged::{
    GroupByParams, SHORT_GROUP_BY_BATCH, ShortGroupByParams, group_by_finish, group_by_short,
};

use super::GroupBy;
use crate::driver::{Card, LaunchShape};
use crate::indices::entries_of;
use crate::ops::copy;
use crate::ops::sort;
use crate::runtime::Steps;

/// The most keys that each SM compares in a short group-by. At about 16 instructions for a warp's 32,
/// that is an estimated 5 us: less than the sort and the second launch that it saves.
const SHORT_COMPARISONS_PER_SM: u64 = 1 << 16;

/// Whether every key and every offset can afford to read all the keys.
fn is_short(card: &Card, job: &GroupBy) -> bool {
    let (len, most) = (job.order.cols, card.tuned(card.sms * SHORT_COMPARISONS_PER_SM, 1 << 13));
    let reads = len.next_multiple_of(SHORT_GROUP_BY_BATCH.into());
    len > 0 && !job.keys.on_host && (len + job.offsets.cols).saturating_mul(reads) <= most
}

pub(crate) fn group_by(steps: &mut Steps, job: &GroupBy) {
    if is_short(steps.card, job) { count(steps, job) } else { sort_and_finish(steps, job) }
}

fn count(steps: &mut Steps, job: &GroupBy) {
    let (len, threads) = (job.order.cols, copy::plan::threads(steps.card));
    let params = ShortGroupByParams {
        keys: entries_of(copy::plan::as_one_row(steps, job.keys), job.limit),
        len,
        order: entries_of(job.order, u64::MAX),
        inverse: job.inverse.as_lines(),
        line_items: Divisor::new(job.inverse.cols),
        offsets: job.offsets.address,
        screen: steps.take_screen(job.keys),
    };
    let blocks = (len + job.offsets.cols).div_ceil((threads / WARP).into());
    steps.launch(&group_by_short, LaunchShape { blocks, threads, shared_bytes: 0 }, &params);
}

fn sort_and_finish(steps: &mut Steps, job: &GroupBy) {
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
        (params.unsorted, params.screen) = (keys, steps.take_screen(job.keys));
        params.line_items = Divisor::new(job.inverse.cols);
    }
    let blocks = len.max(job.offsets.cols).div_ceil(threads.into());
    steps.launch(&group_by_finish, LaunchShape { blocks, threads, shared_bytes: 0 }, &params);
}
