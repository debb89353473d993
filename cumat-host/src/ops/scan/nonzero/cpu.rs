//! The positions that are not zero, on the CPU.

use cumat_device::algorithm::filter::{self, Positions};
use cumat_kernels::key::Bits;

use super::Nonzero;
use crate::base::Region;
use crate::ops::scan::filter::{end_on_cpu, on_cpu};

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
    // SAFETY: the CPU contract; the places are within the capacity, and belong to one task.
    let found = on_cpu(items, positions.cols, &|(part, places)| unsafe {
        filter::on_host(part, places, job.mask().is_nonzero::<W>(), Positions, job.places())
    });
    // SAFETY: the CPU contract; the count has the positions' type.
    unsafe {
        end_on_cpu(found, Some(positions), Region::dense(count, (1, 1), positions.item_bytes))
    };
    found
}
