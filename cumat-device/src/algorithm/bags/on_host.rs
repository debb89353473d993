//! The same algorithms in plain loops, on the CPU. Each takes some bags or segments, and some items of their lines.

use core::ops::Range;

use bytemuck::Pod;

use super::Offsets;
use crate::algorithm::scan::Scan;
use crate::algorithm::{Host, Load, Place, Run, Store};
use crate::operator::Operator;

/// Items whose totals advance together.
const LANES: usize = 128;

/// Items that are read at once. The compiler turns their loop into vector instructions.
const RUN: usize = 16;

/// A reduction combines this many values in each of three nested folds, which bounds its rounding errors.
const FOLD: u64 = 256;

/// Like [`reduce`](super::reduce).
///
/// # Safety
/// The offsets and the load are in host memory, and have those bags and items. `store` has their places, and nothing
/// else uses them.
#[inline(always)]
pub unsafe fn reduce<L: Load<Value: Pod>, O: Operator<L::Value>, F: Fn(L::Value) -> U, U: Pod>(
    offsets: &Offsets,
    (bags, items): (Range<u64>, Range<u64>),
    (load, operator): (L, O),
    finish: impl Fn(Range<u64>) -> F,
    store: impl Store<U>,
) {
    let mut folds = [[O::IDENTITY; LANES]; 3];
    for bag in bags {
        // SAFETY: the caller vouches for the offsets.
        let lines = unsafe { offsets.segment::<Host>(bag + 1, false) };
        let result = finish(lines.clone());
        for first in items.clone().step_by(LANES) {
            let len = LANES.min((items.end - first) as usize);
            let [outer, middle, inner] = folds.each_mut().map(|totals| &mut totals[..len]);
            let count = lines.end.saturating_sub(lines.start).div_ceil(FOLD).max(1);
            for fold in 0..count {
                let begin = lines.start + fold * FOLD;
                inner.fill(O::IDENTITY);
                // SAFETY: the caller vouches for the bag's lines.
                unsafe {
                    add_lines(inner, (begin..lines.end.min(begin + FOLD), first), &load, operator)
                };
                if count > 1 {
                    add_fold(middle, inner, fold % FOLD, operator);
                    if (fold + 1).is_multiple_of(FOLD) || fold + 1 == count {
                        add_fold(outer, middle, fold / FOLD, operator);
                    }
                }
            }
            for (item, &total) in (first..).zip(if count > 1 { &*outer } else { &*inner }) {
                // SAFETY: the caller vouches for the place.
                unsafe { store.write::<Host, 1>(Run::single(bag, item), [result(total)]) };
            }
        }
    }
}

/// Adds the totals of a fold to those of the `earlier` ones.
fn add_fold<T: Copy>(totals: &mut [T], fold: &[T], earlier: u64, operator: impl Operator<T>) {
    for (total, &later) in totals.iter_mut().zip(fold) {
        *total = if earlier == 0 { later } else { operator.combine(*total, later) };
    }
}

/// Like [`reduce_uniform`](super::reduce_uniform), for bags of `len` lines.
///
/// # Safety
/// As for [`reduce`].
#[inline(always)]
pub unsafe fn reduce_uniform<L: Load<Value: Pod>>(
    (bags, items, len): (Range<u64>, Range<u64>, u64),
    load_of: impl Fn(u64) -> L,
    (start, operator): (L::Value, impl Operator<L::Value>),
    store: impl Store<L::Value>,
) {
    for bag in bags {
        for first in items.clone().step_by(LANES) {
            let totals = &mut [start; LANES][..LANES.min((items.end - first) as usize)];
            // SAFETY: the caller vouches for the bag's lines, and for the places.
            unsafe {
                add_lines(totals, (0..len, first), &load_of(bag), operator);
                for (item, &total) in (first..).zip(&*totals) {
                    store.write::<Host, 1>(Run::single(bag, item), [total]);
                }
            }
        }
    }
}

/// Adds one line after another to the totals of the items from `first` on.
#[inline(always)]
unsafe fn add_lines<L: Load<Value: Pod>>(
    totals: &mut [L::Value],
    (lines, first): (Range<u64>, u64),
    load: &L,
    operator: impl Operator<L::Value>,
) {
    let (runs, rest) = totals.as_chunks_mut::<RUN>();
    // SAFETY: the caller vouches for the items.
    unsafe {
        for line in if runs.is_empty() { 0..0 } else { lines.clone() } {
            for (totals, item) in runs.iter_mut().zip((first..).step_by(RUN)) {
                let run = Run { start: Place { line, item }, len: RUN as u32 };
                let [items] = load.read::<Host, RUN, 1>([run]);
                for i in 0..RUN {
                    totals[i] = operator.combine(totals[i], load.value(items[i], run.place(i)));
                }
            }
        }
        for (total, item) in rest.iter_mut().zip(first + (runs.len() * RUN) as u64..) {
            *total = lines.clone().fold(
                *total,
                inlined!(|total, line| {
                    operator.combine(total, value(load, Place { line, item }))
                }),
            );
        }
    }
}

/// Like [`scan`](super::scan()), for some [segments](Offsets).
///
/// # Safety
/// The offsets, the load and the store are in host memory and have those items, which nothing else uses meanwhile.
#[inline(always)]
pub unsafe fn scan<T: Pod>(
    (offsets, is_reversed): (&Offsets, bool),
    (segments, items): (Range<u64>, Range<u64>),
    scan: Scan<impl Load<Value = T>, impl Operator<T>, impl Store<T>>,
) {
    // SAFETY: the caller vouches for the offsets and the items.
    unsafe {
        let lines = segments.map(|segment| offsets.segment::<Host>(segment, is_reversed));
        scan.across_each_on_host(lines, items);
    }
}

/// Like [`map`](super::map()), for some [segments](Offsets).
///
/// # Safety
/// As for [`scan`], and `per_bag` has those items of each bag.
#[inline(always)]
pub unsafe fn map<L: Load, B: Load, U: Pod>(
    offsets: &Offsets,
    (segments, items): (Range<u64>, Range<u64>),
    (load, per_bag): (L, B),
    result: impl Fn(L::Value, Option<B::Value>, Place) -> U,
    store: impl Store<U>,
) {
    // SAFETY: the caller vouches for the offsets and the items.
    unsafe {
        for segment in segments {
            let bag = offsets.bag_of_segment(segment);
            for line in offsets.segment::<Host>(segment, false) {
                for item in items.clone() {
                    let of_bag = bag.map(inlined!(|line| value(&per_bag, Place { line, item })));
                    let run = Run::single(line, item);
                    store.write::<Host, 1>(
                        run,
                        [result(value(&load, run.start), of_bag, run.start)],
                    );
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn value<L: Load>(load: &L, Place { line, item }: Place) -> L::Value {
    // SAFETY: the caller vouches for the place.
    unsafe { crate::algorithm::reduce::value_on_host(load, line, item) }
}
