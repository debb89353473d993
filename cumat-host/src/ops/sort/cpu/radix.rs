//! A radix sort of one row, which several threads may share.

use std::ops::Range;
use std::sync::Mutex;

use cumat_kernels::key::Bits;
use cumat_kernels::sort::DIGITS;

use super::{Line, Pairs, share};
use crate::base::lock;
use crate::indices::cpu::write_integer;
use crate::ops::sort::RowSort;
use crate::runtime::host::threads;

type Counts = [usize; DIGITS as usize];

/// Passes alternate between the destination and `spare`. They take only the bytes that have some of
/// the `varying` bits, of which there is at least one.
pub(super) unsafe fn sort<K: Bits>(
    sort: &RowSort,
    row: u64,
    varying: u64,
    spare: Pairs,
    parts: u64,
) {
    let (len, order) = (sort.src.cols, sort.order);
    let mut src = Pairs { keys: Line::of(sort.src, row), positions: None };
    let dst = Pairs {
        keys: Line::of(sort.values, row),
        positions: sort.positions.map(|it| Line::of(it, row)),
    };
    let shifts = (0..u64::BITS).step_by(8).filter(|shift| varying >> shift & 0xff != 0);
    let mut later = shifts.clone().count();
    for shift in shifts {
        later -= 1;
        let to = if later % 2 == 0 { dst } else { spare };
        let width = sort.positions.filter(|_| later == 0).map_or(4, |it| it.item_bytes);
        let digit = move |key: K| order.digit(key, shift) as usize;
        // SAFETY: the CPU contract; `src` and `to` are different rows of this length.
        unsafe { pass(src, to, width, len, parts, digit) };
        src = to;
    }
}

/// Moves the pairs to `dst`, in the stable order of their digits. It reads positions as `u32`s, and
/// writes them `width` bytes wide.
unsafe fn pass<K: Bits>(
    src: Pairs,
    dst: Pairs,
    width: u64,
    len: u64,
    parts: u64,
    digit: impl Fn(K) -> usize + Sync,
) {
    let count = |places: Range<u64>, counts: &mut Counts| {
        // SAFETY: the CPU contract; the row has these places.
        places.for_each(|place| counts[digit(unsafe { src.keys.at::<K>(place).read() })] += 1);
    };
    let place = |places: Range<u64>, next: &mut Counts| {
        for from in places {
            // SAFETY: the CPU contract; the counts give each key a place of its own.
            unsafe {
                let key = src.keys.at::<K>(from).read();
                let next = &mut next[digit(key)];
                let to = std::mem::replace(next, *next + 1) as u64;
                dst.keys.at::<K>(to).write(key);
                if let Some(positions) = dst.positions {
                    let position =
                        src.positions.map_or(from, |it| it.at::<u32>(from).read().into());
                    write_integer(positions.address + to * positions.stride, width, position);
                }
            }
        }
    };
    if parts == 1 {
        let counts = &mut [0; _];
        count(0..len, counts);
        into_starts(&mut [&mut *counts]);
        return place(0..len, counts);
    }
    let counts = Vec::from_iter((0..parts).map(|_| Mutex::new([0; _])));
    let for_each_part = |step: &(dyn Fn(Range<u64>, &mut Counts) + Sync)| {
        threads::for_each(parts, &|part| {
            step(share(len, part, parts), &mut lock(&counts[part as usize]))
        });
    };
    for_each_part(&count);
    into_starts(&mut Vec::from_iter(counts.iter().map(lock)));
    for_each_part(&place);
}

/// Replaces each part's counts by the first place of each of its digits.
fn into_starts(parts: &mut [impl std::ops::DerefMut<Target = Counts>]) {
    let mut start = 0;
    for digit in 0..DIGITS as usize {
        for counts in &mut *parts {
            start += std::mem::replace(&mut counts[digit], start);
        }
    }
}
