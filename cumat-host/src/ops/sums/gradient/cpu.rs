//! Gradients on the CPU.

use cumat_kernels::index::Index;

use super::Keyed;
use super::by_key::Totals;
use crate::base::number::{Accumulator, Number, by_element};
use crate::base::{Fault, Region, Rule, address_of, pointer};
use crate::indices::cpu::{entry, read_integer, write_integer};
use crate::ops::sums::pool::Pooled;
use crate::ops::sums::segment::cpu::{Addition, sum, with_groups};
use crate::ops::sums::segment::{Finish, GroupSum, Groups};
use crate::runtime::host::HostScratch;

pub(super) unsafe fn add(keyed: &Keyed, scale: u64, dst: Region) -> Result<(), Fault> {
    // SAFETY: the CPU contract; each group's key is a row of `dst`.
    unsafe {
        with_terms(keyed, dst, &mut |terms, groups, targets| {
            sum(terms, groups, Some(Addition { targets, scale }));
        })
    }
}

pub(super) unsafe fn sum_by_key(keyed: &Keyed, totals: &Totals) -> Result<(), Fault> {
    let (Totals { keys: list, sums, count, room }, mut found) = (*totals, 0);
    // SAFETY: the CPU contract; only as many groups are summed as there are rows for.
    unsafe {
        with_terms(keyed, sums, &mut |terms, groups, keys| {
            for place in 0..list.cols {
                let key = if place < groups.count { entry(&keys, place) } else { u64::MAX };
                write_integer(list.at(0, place), list.item_bytes, key);
            }
            write_integer(count, list.item_bytes, groups.count);
            if !sums.is_empty() {
                sum(terms, &Groups { count: groups.count.min(sums.rows), ..*groups }, None);
            }
            found = groups.count;
        })
    }?;
    Rule::check_room(room, found)
}

/// Calls `visit` with the terms grouped by key, and with the key of each group.
unsafe fn with_terms(
    keyed: &Keyed,
    dst: Region,
    visit: &mut dyn FnMut(&GroupSum, &Groups, Index),
) -> Result<(), Fault> {
    let Keyed { items, src, pooled, keys, len } = *keyed;
    let terms = GroupSum { items, finish: Finish::Sum, src, weights: None, dst };
    let Some(pooled) = pooled.filter(|_| len > 0) else {
        let visit = |groups: &Groups, keys| {
            visit(&terms, groups, keys);
            Ok(())
        };
        // SAFETY: the CPU contract; there are `len` keys.
        return unsafe { with_groups(&keys, len, visit) };
    };

    let mut scratch = HostScratch::new(size_of::<Term>() * len as usize)?;
    let by_position = scratch.values::<Term>();
    let spreads = by_element!(T in words => spread::<T> as unsafe fn(_, _, &mut [Term]));
    // SAFETY: the CPU contract; the weights have the accumulator's type.
    unsafe { spreads[keyed.accumulator()](keys, pooled, by_position) };
    let column = |terms: &[Term], word: u64, limit| Index {
        address: address_of(terms) + 8 * word,
        stride: size_of::<Term>() as u64,
        limit,
        width: 8,
    };
    let visit = |groups: &Groups, keys| {
        let mut scratch = HostScratch::new(size_of::<Term>() * groups.len as usize)?;
        let sorted = scratch.values::<Term>();
        for (place, term) in (0..groups.len).zip(&mut *sorted) {
            // SAFETY: the groups have this member, which is a position.
            *term = by_position[unsafe { entry(&groups.members, place) } as usize];
        }
        let Index { address, stride, .. } = column(sorted, FACTOR, 0);
        let factors = Region::dense(address, (1, groups.len), keyed.accumulator().bytes());
        let has_factors = pooled.weights.is_some() || !matches!(pooled.finish, Finish::Sum);
        let weights = has_factors.then_some(Region { col_stride: stride, ..factors });
        visit(
            &GroupSum { weights, ..terms },
            &Groups { members: column(sorted, BAG, u64::MAX), ..*groups },
            keys,
        );
        Ok(())
    };
    // SAFETY: there is a term for each of the `len` positions.
    unsafe { with_groups(&column(by_position, KEY, keys.limit), len, visit) }
}

/// What one position adds: its key, its bag, and a word that begins with the factor for the bag's row.
type Term = [u64; 3];
const KEY: u64 = 0;
const BAG: u64 = 1;
const FACTOR: u64 = 2;

/// A position in no bag gets a key that is out of range.
unsafe fn spread<T: Number>(
    keys: Index,
    Pooled { offsets, finish, weights, .. }: Pooled,
    terms: &mut [Term],
) {
    terms.fill([u64::MAX; 3]);
    for bag in 0..offsets.bags {
        // SAFETY: the CPU contract; bags are cut at the end of the keys, each of which has a weight.
        unsafe {
            let [begin, end] =
                [bag, bag + 1].map(|it| read_integer(offsets.address + 8 * it, 8).min(offsets.len));
            let count = match finish {
                Finish::Sum => 1,
                Finish::Mean { has_padding: false } => end.saturating_sub(begin),
                Finish::Mean { has_padding: true } => {
                    (begin..end).filter(|&it| entry(&keys, it) < keys.limit).count() as u64
                }
            };
            for position in begin..end {
                let weight =
                    weights.map_or(T::Sum::ONE, |it| pointer::<T::Sum>(it.at(0, position)).read());
                let mut factor = [0; 8];
                factor[..size_of::<T::Sum>()]
                    .copy_from_slice(bytemuck::bytes_of(&weight.over(count)));
                terms[position as usize] =
                    [entry(&keys, position), bag, u64::from_ne_bytes(factor)];
            }
        }
    }
}
