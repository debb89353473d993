//! Sorts of rows on the CPU: by comparison if they are short, and otherwise a byte at a time.

use std::ops::Range;
use std::sync::Mutex;

use cumat_kernels::key::Bits;
use cumat_kernels::sort::DIGITS;

use super::RowSort;
use crate::base::{Fault, Region, address_of, lock, pointer};
use crate::indices::cpu::write_integer;
use crate::runtime::host::{HostScratch, TASK_BYTES, threads};

/// Up to this length, a radix sort spends more time on its counters than on the keys.
const LONGEST_COMPARED: usize = 96;

type Counts = [usize; DIGITS as usize];

pub(crate) unsafe fn rows(sort: &RowSort) -> Result<(), Fault> {
    // SAFETY: the CPU contract; the keys have this width.
    unsafe {
        match sort.src.item_bytes {
            2 => rows_as::<u16>(sort),
            4 => rows_as::<u32>(sort),
            _ => rows_as::<u64>(sort),
        }
    }
}

/// Threads take whole rows, unless there are too few to go round.
unsafe fn rows_as<K: Bits>(sort: &RowSort) -> Result<(), Fault> {
    let Region { rows, cols, .. } = sort.src;
    let worth = |bytes: u64| {
        if bytes > TASK_BYTES { threads::count().min(bytes.div_ceil(TASK_BYTES)) } else { 1 }
    };
    let parts = worth(sort.src.row_bytes());
    let (tasks, parts) =
        if rows < parts { (1, parts) } else { (worth(rows * sort.src.row_bytes()).min(rows), 1) };

    let key_bytes = (cols * size_of::<K>() as u64).next_multiple_of(8);
    let position_bytes = if sort.positions.is_some() { 4 * cols.next_multiple_of(2) } else { 0 };
    let mut scratch = HostScratch::new((tasks * (key_bytes + position_bytes)) as usize)?;
    let scratch = address_of(scratch.values::<u8>());
    threads::for_each(tasks, &|task| {
        let keys = scratch + task * (key_bytes + position_bytes);
        let spare = Pairs {
            keys: Line { address: keys, stride: size_of::<K>() as u64 },
            positions: sort.positions.map(|_| Line { address: keys + key_bytes, stride: 4 }),
        };
        for row in share(rows, task, tasks) {
            // SAFETY: the CPU contract; each task has rows and scratch of its own.
            unsafe {
                match cols as usize {
                    ..=LONGEST_COMPARED => by_comparison::<K>(sort, row),
                    _ => by_radix::<K>(sort, row, spare, parts),
                }
            }
        }
    });
    Ok(())
}

/// One of `parts` nearly equal ranges that cover `0..len`.
fn share(len: u64, part: u64, parts: u64) -> Range<u64> {
    let most = len.div_ceil(parts);
    len.min(part * most)..len.min((part + 1) * most)
}

#[derive(Clone, Copy)]
struct Line {
    address: u64,
    stride: u64,
}

impl Line {
    fn of(region: Region, row: u64) -> Self {
        Self { address: region.at(row, 0), stride: region.col_stride }
    }

    #[inline(always)]
    fn at<T>(self, place: u64) -> *mut T {
        pointer(self.address + place * self.stride)
    }
}

/// Keys, with their positions unless those count up or are not wanted.
#[derive(Clone, Copy)]
struct Pairs {
    keys: Line,
    positions: Option<Line>,
}

/// Writes a row's results, given the position that belongs at each place.
unsafe fn write_row<K: Bits>(sort: &RowSort, row: u64, position_at: impl Fn(u64) -> u64) {
    let (src, values) = (Line::of(sort.src, row), Line::of(sort.values, row));
    for place in 0..sort.src.cols {
        let position = position_at(place);
        // SAFETY: the CPU contract; both are columns of the row.
        unsafe {
            values.at::<K>(place).write(src.at::<K>(position).read());
            if let Some(positions) = sort.positions {
                write_integer(positions.at(row, place), positions.item_bytes, position);
            }
        }
    }
}

unsafe fn by_comparison<K: Bits>(sort: &RowSort, row: u64) {
    let (src, len) = (Line::of(sort.src, row), sort.src.cols as usize);
    let entries = &mut [0u128; LONGEST_COMPARED][..len];
    // SAFETY: the CPU contract; the entries' low bits are a permutation of the row's columns.
    unsafe {
        for (position, entry) in (0..).zip(&mut *entries) {
            let ordinal: u64 = sort.order.ordinal(src.at::<K>(position).read()).into();
            *entry = u128::from(ordinal) << 64 | u128::from(position);
        }
        entries.sort_unstable();
        write_row::<K>(sort, row, |place| entries[place as usize] as u64);
    }
}

/// Passes alternate between the destination and `spare`, and skip bytes that do not vary.
unsafe fn by_radix<K: Bits>(sort: &RowSort, row: u64, spare: Pairs, parts: u64) {
    let (len, order) = (sort.src.cols, sort.order);
    let mut src = Pairs { keys: Line::of(sort.src, row), positions: None };
    let ordinal = |place| -> u64 {
        // SAFETY: the CPU contract; the row has these places.
        order.ordinal(unsafe { src.keys.at::<K>(place).read() }).into()
    };
    let (first, mut previous, mut differences, mut is_sorted) = (ordinal(0), 0, 0, true);
    for ordinal in (0..len).map(ordinal) {
        (differences, is_sorted) =
            (differences | ordinal ^ first, is_sorted & (previous <= ordinal));
        previous = ordinal;
    }
    if is_sorted {
        // SAFETY: the CPU contract.
        return unsafe { write_row::<K>(sort, row, |place| place) };
    }

    let dst = Pairs {
        keys: Line::of(sort.values, row),
        positions: sort.positions.map(|it| Line::of(it, row)),
    };
    let shifts = (0..u64::BITS).step_by(8).filter(|shift| differences >> shift & 0xff != 0);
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
