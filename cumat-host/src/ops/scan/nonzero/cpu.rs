//! The positions that are not zero, on the CPU. Parts of the row are counted, and then listed.

use std::ops::Range;

use cumat_device::algorithm::filter::{self, Positions};
use cumat_kernels::key::Bits;

use super::Nonzero;
use crate::base::Region;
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

unsafe fn nonzero_as<W: Bits>(job: &Nonzero) -> u64 {
    let Nonzero { items, positions, count, .. } = *job;
    let part_len = items.cols.div_ceil(MAX_PARTS as u64).max(TASK_BYTES / items.item_bytes);
    let filter_part = |number: u64, places: Range<u64>| {
        let part = number * part_len..items.cols.min((number + 1) * part_len);
        // SAFETY: the CPU contract; the places are within the capacity, and belong to one task.
        unsafe {
            filter::on_host(part, places, job.mask().is_nonzero::<W>(), Positions, job.places())
        }
    };

    let parts = items.cols.div_ceil(part_len) as usize;
    let mut starts = [0; MAX_PARTS + 1];
    threads::for_each_chunk(&mut starts[1..=parts], 1, &|number, found| {
        found[0] = filter_part(number as u64, 0..0);
    });
    (0..parts).for_each(|number| starts[number + 1] += starts[number]);

    threads::for_each(parts as u64, &|number| {
        let places = starts[number as usize]..starts[number as usize + 1].min(positions.cols);
        if !places.is_empty() {
            filter_part(number, places);
        }
    });

    let found = starts[parts];
    if found < positions.cols {
        let unused = positions.block(0..1, found..positions.cols).chunks(TASK_BYTES);
        // SAFETY: the CPU contract; the place is within the capacity, and belongs to one task.
        let pad = |place| unsafe {
            write_integer(positions.at(0, found + place), positions.item_bytes, u64::MAX);
        };
        for_each_block(unused, |_, places| places.for_each(pad));
    }
    // SAFETY: the CPU contract; the count has the positions' type.
    unsafe { write_integer(count, positions.item_bytes, found) };
    found
}
