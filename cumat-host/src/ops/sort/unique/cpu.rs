//! Distinct values on the CPU: a sort, and one walk over its runs.

use cumat_kernels::key::Bits;

use super::Distinct;
use crate::base::{Fault, Region, Rule, address_of, pointer};
use crate::indices::cpu::write_integer;
use crate::ops::copy::cpu::copy_or_cast;
use crate::ops::sort::{self, RowSort};
use crate::runtime::host::HostScratch;

pub(super) unsafe fn unique(job: &Distinct) -> Result<(), Fault> {
    // SAFETY: the CPU contract; the keys have this width.
    unsafe {
        match job.keys.item_bytes {
            1 => unique_as::<u8>(job),
            2 => unique_as::<u16>(job),
            4 => unique_as::<u32>(job),
            _ => unique_as::<u64>(job),
        }
    }
}

unsafe fn unique_as<K: Bits>(job: &Distinct) -> Result<(), Fault> {
    let Distinct { order, keys, values, count, inverse, counts, room } = *job;
    let len = (keys.rows * keys.cols) as usize;
    let mut scratch = HostScratch::new(len * (2 * size_of::<K>() + size_of::<u32>()))?;
    let (both, positions) = scratch.values::<u8>().split_at_mut(2 * len * size_of::<K>());
    let (dense, sorted) = both.split_at_mut(len * size_of::<K>());
    let row = |bytes: &mut [u8], item_bytes| {
        Region::dense(address_of(bytes), (1, len as u64), item_bytes)
    };
    let (src, order_row) = (row(dense, keys.item_bytes), inverse.map(|_| row(positions, 4)));
    let sorted_row = row(sorted, keys.item_bytes);
    // SAFETY: the CPU contract; the scratch has room for the three rows. The sort's positions are a
    // permutation of those of the keys, and runs are checked against the capacity.
    unsafe {
        if len > 0 {
            copy_or_cast(None, keys, keys.dense_at(src.address));
            sort::cpu::rows(&RowSort { order, src, values: sorted_row, positions: order_row })?;
        }
        let write_run = |run: u64, value: K, len: usize| {
            pointer::<K>(values.at(0, run)).write(value);
            counts.inspect(|it| write_integer(it.at(0, run), it.item_bytes, len as u64));
        };
        let sorted = std::slice::from_raw_parts(pointer::<K>(sorted_row.address), len);
        let (mut found, mut start) = (0, 0);
        for run in sorted.chunk_by(|&a, &b| order.ordinal(a) == order.ordinal(b)) {
            if found < values.cols {
                write_run(found, run[0], run.len());
            }
            if let Some((inverse, positions)) = inverse.zip(order_row) {
                for place in start..start + run.len() as u64 {
                    let position = u64::from(pointer::<u32>(positions.at(0, place)).read());
                    let item = inverse.at(position / keys.cols, position % keys.cols);
                    write_integer(item, inverse.item_bytes, found);
                }
            }
            (found, start) = (found + 1, start + run.len() as u64);
        }
        (found..values.cols).for_each(|run| write_run(run, K::truncate(u64::MAX), 0));
        write_integer(count.address, count.item_bytes, found);
        Rule::check_room(room, found)
    }
}
