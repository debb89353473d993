//! The positions that are not zero, on the CPU. Parts of the row are counted, and then listed.

use std::ops::Range;

use bytemuck::Pod;

use super::Nonzero;
use crate::base::{Region, pointer};
use crate::indices::cpu::write_integer;
use crate::runtime::host::{TASK_BYTES, for_each_block, threads};

/// Enough to keep any number of cores busy, with their counts on the stack.
const MAX_PARTS: usize = 256;

pub(super) unsafe fn count(items: Region, magnitude: u64) -> u64 {
    let mut found = 0u64;
    let count = (&raw mut found).expose_provenance() as u64;
    let positions = Region::dense(count, (1, 0), size_of::<u64>() as u64);
    // SAFETY: the CPU contract; there are no positions, and the count is as wide as one would be.
    unsafe { nonzero(&Nonzero { items, magnitude, positions, count, room: None }) }
}

/// Returns the count too.
pub(super) unsafe fn nonzero(job: &Nonzero) -> u64 {
    // SAFETY: the CPU contract; each type has the size of an item.
    unsafe {
        match job.items.item_bytes {
            1 => nonzero_as::<u8>(job),
            2 => nonzero_as::<u16>(job),
            4 => nonzero_as::<u32>(job),
            _ => nonzero_as::<u64>(job),
        }
    }
}

unsafe fn nonzero_as<T: Pod + Into<u64>>(job: &Nonzero) -> u64 {
    let Nonzero { items, magnitude, positions, count, .. } = *job;
    // SAFETY: the CPU contract; only positions within the row are tested.
    let is_set = |at: u64| unsafe { pointer::<T>(items.at(0, at)).read() }.into() & magnitude != 0;
    // SAFETY: the CPU contract; each place is within the capacity, and belongs to one task.
    let write = |place: u64, value: u64| unsafe {
        write_integer(positions.at(0, place), positions.item_bytes, value);
    };
    let part_len = items.cols.div_ceil(MAX_PARTS as u64).max(TASK_BYTES / items.item_bytes);
    let part =
        |number: u64| -> Range<u64> { number * part_len..items.cols.min((number + 1) * part_len) };

    let parts = items.cols.div_ceil(part_len) as usize;
    let mut starts = [0; MAX_PARTS + 1];
    threads::for_each_chunk(&mut starts[1..=parts], 1, &|number, found| {
        found[0] = part(number as u64).filter(|&at| is_set(at)).count() as u64;
    });
    (0..parts).for_each(|number| starts[number + 1] += starts[number]);

    threads::for_each(parts as u64, &|number| {
        let (mut place, end) = (starts[number as usize], starts[number as usize + 1]);
        let end = end.min(positions.cols);
        // A zero's position is overwritten by the next, which spares a branch that would mispredict.
        for at in part(number) {
            if place >= end {
                break;
            }
            write(place, at);
            place += u64::from(is_set(at));
        }
    });

    let found = starts[parts];
    if found < positions.cols {
        let unused = positions.block(0..1, found..positions.cols).chunks(TASK_BYTES);
        for_each_block(unused, |_, places| places.for_each(|place| write(found + place, u64::MAX)));
    }
    // SAFETY: the CPU contract; the count has the positions' type.
    unsafe { write_integer(count, positions.item_bytes, found) };
    found
}
