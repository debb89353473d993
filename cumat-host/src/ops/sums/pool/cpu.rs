//! Pooled gathers on the CPU.

use cumat_kernels::index::Index;

use super::Job;
use crate::base::{Fault, Result, address_of};
use crate::indices::cpu::entry;
use crate::ops::reduce::segmented;
use crate::runtime::host::{HostScratch, fastest};

pub(super) unsafe fn pool(job: &Job) -> Result<(), Fault> {
    let (mut operands, problem, members) = (job.operands(), job.problem(), &job.members);
    let mut scratch = job
        .counts_members()
        .then(|| HostScratch::new(8 * (problem.offsets.len as usize + 1)))
        .transpose()?;
    if let Some(counts) = scratch.as_mut().map(HostScratch::values::<u64>) {
        counts[0] = 0;
        for position in 0..problem.offsets.len as usize {
            // SAFETY: the CPU contract; the list has this position.
            let is_member = unsafe { entry(members, position as u64) } < members.limit;
            counts[position + 1] = counts[position] + u64::from(is_member);
        }
        operands.counted =
            Index { address: address_of(counts), stride: 8, limit: u64::MAX, width: 8 };
    }
    // SAFETY: the CPU contract; each result belongs to one task.
    unsafe {
        segmented::for_each_bags(&problem, job.src.item_bytes, &|bags, items| {
            let (offsets, part) = (&problem.offsets, (bags, items));
            match &job.encoded {
                None => (job.pooler().on_host)(&operands, offsets, part),
                Some(table) => {
                    let pool = fastest(&job.quantised_pooler(table).on_host, true);
                    pool(&job.quantised_operands(table, operands), offsets, part);
                }
            }
        });
    }
    Ok(())
}
