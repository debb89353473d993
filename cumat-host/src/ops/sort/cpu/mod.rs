//! Sorts of rows on the CPU: by comparison if they are short, and otherwise a byte at a time.

pub(super) mod bags;
mod radix;
mod survey;

use std::ops::Range;

use cumat_kernels::key::Bits;

use self::survey::{Arrangement, survey};
use super::RowSort;
use crate::base::{Fault, Region, address_of, pointer};
use crate::indices::cpu::write_integer;
use crate::ops::copy::cpu::copy_or_cast;
use crate::runtime::host::{HostScratch, TASK_BYTES, threads};

/// The longest rows of 8-byte keys that are sorted by comparison. Narrower keys take fewer passes, so
/// a radix sort wins sooner.
const LONGEST_COMPARED: usize = 512;

pub(crate) unsafe fn rows(sort: &RowSort) -> Result<(), Fault> {
    // SAFETY: the CPU contract; the keys have this width.
    unsafe {
        match sort.src.item_bytes {
            1 => rows_as::<u8>(sort),
            2 => rows_as::<u16>(sort),
            4 => rows_as::<u32>(sort),
            _ => rows_as::<u64>(sort),
        }
    }
}

/// Threads take whole rows, unless there are too few to go round.
unsafe fn rows_as<K: Bits>(sort: &RowSort) -> Result<(), Fault> {
    let Region { rows, cols, .. } = sort.src;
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
        let entries = &mut [0; LONGEST_COMPARED];
        for row in share(rows, task, tasks) {
            // SAFETY: the CPU contract; each task has rows and scratch of its own.
            unsafe { sort_row::<K>(sort, row, entries, spare, parts) }
        }
    });
    Ok(())
}

/// The threads that this many bytes of keys are worth.
fn worth(bytes: u64) -> u64 {
    if bytes > TASK_BYTES { threads::count().min(bytes.div_ceil(TASK_BYTES)) } else { 1 }
}

/// `spare` has room for the row, which `parts` threads may share.
unsafe fn sort_row<K: Bits>(
    sort: &RowSort,
    row: u64,
    entries: &mut [u128; LONGEST_COMPARED],
    spare: Pairs,
    parts: u64,
) {
    let cols = sort.src.cols;
    // SAFETY: the CPU contract; nothing else touches the row or `spare`.
    unsafe {
        if cols as usize <= LONGEST_COMPARED * size_of::<K>().pow(2) / 64 {
            return by_comparison::<K>(sort, row, &mut entries[..cols as usize]);
        }
        match survey::<K>(sort.order, Line::of(sort.src, row), cols) {
            Arrangement::Ascending => keep::<K>(sort, row),
            Arrangement::Descending => reverse::<K>(sort, row),
            Arrangement::Mixed { varying } => radix::sort::<K>(sort, row, varying, spare, parts),
        }
    }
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

/// Writes a row's results, given the positions in their order.
#[inline(always)]
unsafe fn write_row<K: Bits>(sort: &RowSort, row: u64, order: impl Iterator<Item = u64>) {
    let (src, values) = (Line::of(sort.src, row), Line::of(sort.values, row));
    // SAFETY: the CPU contract; the order is a permutation of the row's columns.
    order.enumerate().for_each(|(place, position)| unsafe {
        values.at::<K>(place as u64).write(src.at::<K>(position).read());
        if let Some(positions) = sort.positions {
            write_integer(positions.at(row, place as u64), positions.item_bytes, position);
        }
    });
}

/// For a row that is in order already.
unsafe fn keep<K: Bits>(sort: &RowSort, row: u64) {
    let part = |region: Region| region.block(row..row + 1, 0..region.cols);
    // SAFETY: the CPU contract; the rows have one length.
    unsafe {
        match sort.positions {
            None => copy_or_cast(None, part(sort.src), part(sort.values)),
            Some(_) => write_row::<K>(sort, row, 0..sort.src.cols),
        }
    }
}

/// For a row in the opposite order, whose runs of equal keys must not be turned round.
unsafe fn reverse<K: Bits>(sort: &RowSort, row: u64) {
    let (src, mut end) = (Line::of(sort.src, row), sort.src.cols);
    // SAFETY: the CPU contract; the runs cover the row.
    unsafe {
        let ordinal = |position| sort.order.ordinal(src.at::<K>(position).read());
        let runs = std::iter::from_fn(|| {
            let last = end.checked_sub(1)?;
            let start = (0..last).rfind(|&it| ordinal(it) != ordinal(last)).map_or(0, |it| it + 1);
            Some(start..std::mem::replace(&mut end, start))
        });
        write_row::<K>(sort, row, runs.flatten());
    }
}

/// `entries` are as many as the row's keys.
unsafe fn by_comparison<K: Bits>(sort: &RowSort, row: u64, entries: &mut [u128]) {
    let src = Line::of(sort.src, row);
    // SAFETY: the CPU contract; the entries' low bits are a permutation of the row's columns.
    unsafe {
        for (position, entry) in (0..).zip(&mut *entries) {
            let ordinal: u64 = sort.order.ordinal(src.at::<K>(position).read()).into();
            *entry = u128::from(ordinal) << 64 | u128::from(position);
        }
        entries.sort_unstable();
        write_row::<K>(sort, row, entries.iter().map(|&entry| entry as u64));
    }
}
