//! Distinct values on a GPU: a sort, a pass that numbers the runs, and one that writes the rest.

use bytemuck::Zeroable;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::index::Index;
use cumat_kernels::key::KeyOrder;
use cumat_kernels::unique::*;

use super::Distinct;
use crate::base::Region;
use crate::driver::LaunchShape;
use crate::ops::copy::plan::{as_one_row, threads};
use crate::ops::scan::filter;
use crate::ops::sort::long::LongSort;
use crate::ops::sort::{self, RowSort};
use crate::runtime::Steps;

pub(crate) fn unique(steps: &mut Steps, job: &Distinct) {
    let Distinct { order, keys, values, count, inverse, counts, room } = *job;
    let len = keys.rows * keys.cols;
    let mut params = UniqueParams {
        order,
        len,
        values: values.as_lines(),
        capacity: values.cols,
        counts: Region::lines_if_any(counts),
        inverse: Region::lines_if_any(inverse),
        line_items: Divisor::new(keys.cols.max(1)),
        count: count.address,
        overflow: steps.note(room),
        width: count.item_bytes,
        ..UniqueParams::zeroed()
    };
    if len > 0 {
        number_runs(steps, job, &mut params);
    }
    let threads = threads(steps.card);
    let places = values.cols.max(if inverse.is_some() { len } else { 1 });
    let blocks = places.div_ceil(u64::from(threads) * FINISH_ROUNDS as u64);
    steps.launch(
        &unique_finish[keys.item_bytes],
        LaunchShape { blocks, threads, shared_bytes: 0 },
        &params,
    );
}

/// Sorts the keys and numbers their runs, in scratch memory that it enters in `params`.
fn number_runs(steps: &mut Steps, job: &Distinct, params: &mut UniqueParams) {
    let (Distinct { order, keys, .. }, len) = (*job, params.len);
    let sorted = steps.matrix_like(keys, keys.item_bytes).flatten();
    let positions = job.inverse.map(|_| steps.scratch::<u32>(len).row());
    steps.scope(|steps| {
        let src = as_one_row(steps, keys);
        sort::plan::rows(steps, &RowSort { order, src, values: sorted, positions });
    });

    let runs = positions.map(|_| steps.scratch::<u32>(len).row());
    params.sorted = sorted.address;
    params.runs = runs.map_or(0, |it| it.address);
    params.starts = job.counts.map_or(0, |it| steps.scratch::<u32>(len.min(it.cols + 1)).address);
    launch_runs(steps, keys.item_bytes, params);

    if let Some((positions, runs)) = positions.zip(runs) {
        // Scattered writes are slow once they no longer meet in the cache.
        let fits = len * params.width <= steps.card.tuned(steps.card.l2_bytes / 2, 4000);
        let (positions, runs) =
            if fits { (positions, runs) } else { bring_near(steps, positions, runs) };
        (params.positions, params.runs) = (positions.address, runs.address);
    }
}

fn launch_runs(steps: &mut Steps, key_bytes: u64, params: &mut UniqueParams) {
    params.found = steps.scratch::<u32>(1).address;
    let pairs = params.len - 1;
    let (pairs, scratch, grid) =
        filter::plan(steps, pairs, pairs.min(params.capacity), RUN_ITEMS as u32);
    (params.pairs, params.scratch) = (pairs, scratch);
    steps.launch(&unique_runs[key_bytes], grid, params);
}

/// Numbers the runs among the `len` entries of a [sorted list](sort::Sorted), of which those out of
/// range are one. Returns the address of a `u32` for each entry, and of one with the number of runs.
pub(crate) fn number_entries(steps: &mut Steps, sorted: Index, len: u64) -> (u64, u64) {
    let mut params = UniqueParams {
        order: KeyOrder::clamped(sorted.limit.min(u64::MAX >> (64 - 8 * sorted.width))),
        sorted: sorted.address,
        len,
        runs: steps.scratch::<u32>(len).address,
        ..UniqueParams::zeroed()
    };
    launch_runs(steps, sorted.width, &mut params);
    (params.runs, params.found)
}

/// Sorts positions, with their runs, by their top eight bits.
fn bring_near(steps: &mut Steps, positions: Region, runs: Region) -> (Region, Region) {
    let (values, payloads) = (steps.matrix_like(positions, 4), steps.matrix_like(positions, 4));
    let order = KeyOrder::clamped(u32::MAX.into());
    let sort = RowSort { order, src: positions, values, positions: Some(payloads) };
    let first_bit = positions.cols.next_power_of_two().ilog2().saturating_sub(u8::BITS);
    LongSort { first_bit, bytes: Some(1), payload: Some(runs), ..LongSort::new(sort) }.run(steps);
    (values, payloads)
}
