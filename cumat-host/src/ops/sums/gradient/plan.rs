//! Gradients on a GPU: a launch that tells each index its bag, a sort, and a scatter-add's sums.

use bytemuck::Zeroable;
use cumat_kernels::index::Index;
use cumat_kernels::scatter_add::gradient::*;

use super::by_key::Totals;
use super::{Keyed, bits_of};
use crate::base::Region;
use crate::base::number::ElementType;
use crate::ops::copy::plan::thread_for_each;
use crate::ops::sort::{self, unique};
use crate::ops::sums::pool::{self, Pooled};
use crate::ops::sums::scatter_add::plan::{ScatterAdd, SortedTerms, scatter_add};
use crate::ops::sums::segment::Finish;
use crate::runtime::Steps;

/// There are keys, and `dst` is not empty.
pub(super) fn add(steps: &mut Steps, keyed: &Keyed, scale: u64, dst: Region) {
    let Keyed { items, src, pooled, keys, .. } = *keyed;
    let add = ScatterAdd { items, scale, keys, src, dst };
    if pooled.is_none() {
        return scatter_add(steps, &add);
    }
    let terms = sorted_terms(steps, keyed);
    add.sum(steps, &terms);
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
        params.sorted = terms.sorted.keys;
        (params.runs, params.found) = unique::plan::number_entries(steps, params.sorted, len);
    }
    (params.checks, params.overflow) = (steps.take_checks(), steps.note(room));
    steps.launch(&list_keys, thread_for_each(steps.card, len.max(list.cols).max(1)), &params);

    if let Some(mut terms) = terms.filter(|_| !sums.is_empty()) {
        // Each run's number is its row of the sums.
        let keys = Index { address: params.runs, stride: 4, limit: sums.rows.min(len), width: 4 };
        (terms.sorted.keys, terms.overwrites) = (keys, true);
        let scale = match keyed.accumulator() {
            ElementType::F32 => bits_of(1f32),
            ElementType::F64 => bits_of(1f64),
            _ => 1,
        };
        ScatterAdd { items: keyed.items, scale, keys, src: keyed.src, dst: sums }
            .sum(steps, &terms);
    }
}

fn sorted_terms(steps: &mut Steps, keyed: &Keyed) -> SortedTerms {
    let len = u64::from(keyed.len);
    let Some(pooled) = keyed.pooled else {
        return SortedTerms::plain(sort::positions(steps, keyed.keys, keyed.len, u64::BITS), len);
    };
    let SpreadParams { kept_keys, sources, factors, .. } = spread(steps, keyed, pooled);
    let keys = Index { address: kept_keys, stride: 8, limit: keyed.keys.limit, width: 8 };
    SortedTerms {
        sources: Index { address: sources, stride: 4, limit: u64::MAX, width: 4 },
        weights: factors,
        ..SortedTerms::plain(sort::positions(steps, keys, keyed.len, u64::BITS), len)
    }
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
