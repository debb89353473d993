//! Gradients on the CPU.

use bytemuck::cast_slice_mut;
use cumat_kernels::index::Index;
use cumat_kernels::scatter_add::{Old, Optional};

use super::by_key::Totals;
use super::{Keyed, update};
use crate::base::number::{Accumulator, Number, by_element};
use crate::base::{Fault, Region, Rule, address_of, pointer};
use crate::indices::cpu::{entry, read_integer, write_integer};
use crate::ops::sums::pool::Finish;
use crate::ops::sums::pool::Pooled;
use crate::ops::sums::scatter_add::cpu::SortedKeys;
use crate::ops::sums::scatter_add::job::{Combine, Scatter};
use crate::runtime::host::HostScratch;

pub(super) unsafe fn combine(keyed: &Keyed, combine: Combine, dst: Region) -> Result<(), Fault> {
    // SAFETY: the CPU contract; each key in range is a row of `dst`.
    unsafe {
        let (sorted, _terms) = sorted_terms(keyed)?;
        let (job, _pairs) = keyed.paired_on_cpu(keyed.scatter(combine, dst, Old::KEPT))?;
        let key = &mut 0;
        sorted
            .reduce_runs(&Scatter { rounding: update::rounding_on_cpu(keyed.states, key), ..job });
    }
    Ok(())
}

pub(super) unsafe fn sum_by_key(keyed: &Keyed, totals: &Totals) -> Result<(), Fault> {
    let Totals { keys: list, sums, count, room } = *totals;
    // SAFETY: the CPU contract; only as many runs are listed and summed as there are places for.
    unsafe {
        let (mut sorted, _terms) = sorted_terms(keyed)?;
        let write_key = |place, key| write_integer(list.at(0, place), list.item_bytes, key);
        sorted.number_runs(list.cols, write_key);
        (sorted.runs..list.cols).for_each(|place| write_key(place, u64::MAX));
        write_integer(count, list.item_bytes, sorted.runs);
        if !sums.is_empty() && keyed.len > 0 {
            let job = keyed.scatter(Combine::sum(keyed.items), sums, Old::REPLACED);
            let (job, _pairs) = keyed.paired_on_cpu(job)?;
            sorted.reduce_runs(&job);
        }
        Rule::check_room(room, sorted.runs)
    }
}

/// The list of a pooled gradient refers to memory that is returned with it.
unsafe fn sorted_terms(keyed: &Keyed) -> Result<(SortedKeys, Option<HostScratch>), Fault> {
    let len = keyed.len as usize;
    let Some(pooled) = keyed.pooled.filter(|_| len > 0) else {
        // SAFETY: the CPU contract; there are that many keys.
        return Ok((unsafe { SortedKeys::new(&keyed.keys, keyed.len) }?, None));
    };
    let mut scratch = HostScratch::new((8 + 8 + 4) * len)?;
    let (keys, rest) = scratch.values::<u32>().split_at_mut(2 * len);
    let (factors, bags) = rest.split_at_mut(2 * len);
    let spreads = by_element!(T in words => spread::<T> as unsafe fn(_, _, Spread));
    // SAFETY: the CPU contract; the weights have the accumulator's type, and there is a key for each position.
    let mut sorted = unsafe {
        let terms = Spread { keys: cast_slice_mut(keys), bags, factors };
        spreads[keyed.accumulator()](keyed.keys, pooled, terms);
        let keys = Index { address: address_of(keys), stride: 8, width: 8, ..keyed.keys };
        SortedKeys::new(&keys, keyed.len)?
    };
    if keyed.winners.is_some() {
        (0..keyed.len).zip(&mut *factors).for_each(|(position, it)| *it = position);
    }
    sorted.list.sources = Optional::at(address_of(bags));
    sorted.list.weights = Optional::at(address_of(factors));
    Ok((sorted, Some(scratch)))
}

/// What each position adds.
struct Spread<'a> {
    /// One in no bag gets a key that is out of range.
    keys: &'a mut [u64],
    bags: &'a mut [u32],
    /// Accumulators, which multiply the bags' rows.
    factors: &'a mut [u32],
}

unsafe fn spread<T: Number>(
    keys: Index,
    Pooled { offsets, finish, weights, .. }: Pooled,
    terms: Spread,
) {
    let factors: &mut [T::Sum] = cast_slice_mut(terms.factors);
    terms.keys.fill(u64::MAX);
    for bag in 0..offsets.bags {
        // SAFETY: the CPU contract; bags are cut at the end of the keys, each of which has a weight.
        unsafe {
            let [begin, end] =
                [bag, bag + 1].map(|it| read_integer(offsets.address + 8 * it, 8).min(offsets.len));
            let count = match finish {
                Finish::Sum | Finish::Max => 1,
                Finish::Mean { has_padding: false } => end.saturating_sub(begin),
                Finish::Mean { has_padding: true } => {
                    (begin..end).filter(|&it| entry(&keys, it) < keys.limit).count() as u64
                }
            };
            for position in begin..end {
                let weight =
                    weights.map_or(T::Sum::ONE, |it| pointer::<T::Sum>(it.at(0, position)).read());
                let at = position as usize;
                (terms.keys[at], terms.bags[at]) = (entry(&keys, position), bag as u32);
                factors[at] = weight.over(count);
            }
        }
    }
}
