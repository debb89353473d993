//! Gradients on a GPU: a launch that tells each index its bag, a sort, and a scatter-add's sums.

use bytemuck::Zeroable;
use cumat_kernels::index::Index;
use cumat_kernels::scatter_add::gradient::*;
use cumat_kernels::scatter_add::{Old, Optional, SortedList};

use super::by_key::Totals;
use super::{Keyed, update};
use crate::base::Region;
use crate::ops::copy::arange;
use crate::ops::copy::plan::thread_for_each;
use crate::ops::sort::unique;
use crate::ops::sums::pool::{self, Finish, Pooled};
use crate::ops::sums::scatter_add::job::{Combine, Scatter};
use crate::ops::sums::scatter_add::plan::{scatter, sorted_list};
use crate::runtime::Steps;

/// There are keys, and `dst` is not empty.
pub(super) fn combine(steps: &mut Steps, keyed: &Keyed, combine: Combine, dst: Region) {
    let rounding = update::rounding(steps, keyed.states);
    let job = Scatter { rounding, ..keyed.scatter(combine, dst, Old::KEPT) };
    if keyed.pooled.is_none() {
        return scatter(steps, &job, keyed.keys);
    }
    let terms = sorted_terms(steps, keyed);
    keyed.paired(steps, job).reduce_runs(steps, terms, keyed.len.into());
}

pub(super) fn sum_by_key(steps: &mut Steps, keyed: &Keyed, totals: &Totals) {
    let (Totals { keys: list, sums, count, room }, len) = (*totals, u64::from(keyed.len));
    let mut params = ListKeysParams {
        len,
        list: list.as_lines(),
        capacity: list.cols,
        count,
        width: list.item_bytes,
        ..Zeroable::zeroed()
    };
    let terms = (len > 0).then(|| sorted_terms(steps, keyed));
    if let Some(terms) = &terms {
        params.sorted = terms.keys;
        (params.runs, params.found) = unique::plan::number_entries(steps, params.sorted, len);
    }
    (params.checks, params.overflow) = (steps.take_checks(), steps.note(room));
    steps.launch(&list_keys, thread_for_each(steps.card, len.max(list.cols).max(1)), &params);

    if let Some(terms) = terms.filter(|_| !sums.is_empty()) {
        // Each run's number is its row of the sums.
        let keys = Index { address: params.runs, stride: 4, limit: sums.rows.min(len), width: 4 };
        let job = keyed.scatter(Combine::sum(keyed.items), sums, Old::REPLACED);
        keyed.paired(steps, job).reduce_runs(steps, SortedList { keys, ..terms }, len);
    }
}

fn sorted_terms(steps: &mut Steps, keyed: &Keyed) -> SortedList {
    let Some(pooled) = keyed.pooled else {
        return sorted_list(steps, keyed.keys, keyed.len);
    };
    let SpreadParams { kept_keys, sources, factors, .. } = spread(steps, keyed, pooled);
    let keys = Index { address: kept_keys, stride: 8, limit: keyed.keys.limit, width: 8 };
    let (sources, mut weights) = (Optional::at(sources), Optional::at(factors));
    if keyed.winners.is_some() {
        let positions = steps.scratch::<u32>(keyed.len.into());
        arange::plan::arange(steps, 0, positions.row());
        weights = Optional::at(positions.address);
    }
    SortedList { sources, weights, ..sorted_list(steps, keys, keyed.len) }
}

fn spread(
    steps: &mut Steps,
    keyed: &Keyed,
    Pooled { offsets, finish, weights, .. }: Pooled,
) -> SpreadParams {
    let (keys, len, sum) = (keyed.keys, offsets.len, keyed.accumulator());
    let is_mean = matches!(finish, Finish::Mean { .. });
    let has_factors = is_mean || weights.is_some();
    let mut params = SpreadParams {
        keys,
        offsets,
        weights: Region::lines_if_any(weights),
        counted: Index::IDENTITY,
        is_mean: is_mean.into(),
        kept_keys: steps.scratch::<u64>(len).address,
        sources: steps.scratch::<u32>(len).address,
        factors: if has_factors { steps.scratch::<u8>(len * sum.bytes()).address } else { 0 },
        checks: steps.take_checks(),
    };
    steps.scope(|steps| {
        if let Finish::Mean { has_padding: true } = finish {
            params.counted = pool::plan::count_members(steps, keys, len);
        }
        steps.launch(&spread_bags[sum], thread_for_each(steps.card, len), &params);
    });
    params
}
