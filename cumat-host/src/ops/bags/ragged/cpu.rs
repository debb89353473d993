//! Ragged data on the CPU.

use std::ops::Range;

use cumat_kernels::ragged::{NONE, Offsets};

use super::{Mapping, RaggedCopy, Width};
use crate::base::{Fault, Region};
use crate::indices::cpu::{entry, write_integer};
use crate::indices::entries_of;
use crate::ops::bags;
use crate::ops::copy;
use crate::ops::rows::gather_or;
use crate::runtime::host::{HostScratch, TASK_BYTES, for_each_block};

/// Rows with no source get the item `fill`, or else zeros.
pub(super) unsafe fn copy(job: &RaggedCopy, fill: Option<&[u8]>) -> Result<(), Fault> {
    let RaggedCopy { mapping, src, dst } = *job;
    let len = if dst.is_empty() { 0 } else { dst.rows };
    let mut scratch = HostScratch::new((len as usize).saturating_mul(size_of::<u64>()))?;
    let list =
        Region::dense(scratch.values::<u64>().as_mut_ptr().expose_provenance() as u64, (1, len), 8);
    // SAFETY: the CPU contract; the list has an entry for each row of `dst`.
    unsafe {
        if let Some((terms, offsets, room)) = job.new_offsets() {
            bags::cpu::offsets(&terms, offsets);
            room.map_or(Ok(()), |room| room.check_on_cpu())?;
        }
        if let Some((bags, rule, width)) = mapping.width_rule() {
            let lengths = (0..bags.bags).map(|bag| bags::cpu::bag(&bags, bag).count() as u64);
            let too_long = (0..).zip(lengths).find(|&(_, len)| len > width);
            too_long.map_or(Ok(()), |(bag, len)| Err(rule.broken(bag, len)))?;
        }
        if len > 0 {
            positions(mapping, list);
            let index = entries_of(list, src.rows);
            copy::cpu::gather(src, &index, dst);
            if let Some(item) = fill {
                gather_or::cpu::fill_missing(&index, item, dst);
            }
        }
    }
    Ok(())
}

/// Writes the row of integers `dst`.
pub(super) unsafe fn positions(mapping: Mapping, dst: Region) {
    // SAFETY: the CPU contract; each position belongs to one task.
    for_each_block(dst.chunks(TASK_BYTES), |_, positions| unsafe {
        let write = |position, entry| write_integer(dst.at(0, position), dst.item_bytes, entry);
        match mapping {
            Mapping::BagIds { result } => walk(&result, positions, write, |bag, _| bag),
            Mapping::Picked { result, source, picks, .. } => {
                walk(&result, positions, write, |bag, place| {
                    bags::cpu::bag(&source, entry(&picks, bag)).start + place
                })
            }
            Mapping::Unpad { result, width: Width { len: width, .. } } => {
                walk(&result, positions, write, |bag, place| {
                    if place < width { bag * width + place } else { NONE }
                })
            }
            Mapping::Pad { source, width: Width { len: width, .. } } => {
                positions.for_each(|position| {
                    let Range { start, end } = bags::cpu::bag(&source, position / width);
                    let place = position % width;
                    write(position, if place < end - start { start + place } else { NONE });
                })
            }
        }
    });
}

/// Gives `write` each position, with the `entry` for its bag and its place there, if it is in one.
unsafe fn walk(
    bags: &Offsets,
    positions: Range<u64>,
    write: impl Fn(u64, u64),
    entry: impl Fn(u64, u64) -> u64,
) {
    // SAFETY: the CPU contract.
    let offsets = unsafe { bags::cpu::slice(bags) };
    let mut passed = offsets.partition_point(|&offset| offset <= positions.start);
    for position in positions {
        passed += offsets[passed..].iter().take_while(|&&offset| offset <= position).count();
        let bag = passed.checked_sub(1).filter(|_| passed < offsets.len());
        write(position, bag.map_or(NONE, |bag| entry(bag as u64, position - offsets[bag])));
    }
}
