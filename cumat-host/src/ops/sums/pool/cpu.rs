//! Pooled gathers on the CPU.

use cumat_kernels::index::Index;

use super::{Finish, Job};
use crate::base::{Fault, Result, address_of};
use crate::indices::cpu::entry;
use crate::ops::reduce::segmented;
use crate::runtime::host::HostScratch;

pub(super) unsafe fn pool(job: &Job) -> Result<(), Fault> {
    let (mut operands, problem, members) = (job.operands(), job.problem(), &job.members);
    let has_padding = matches!(job.pooled.finish, Finish::Mean { has_padding: true });
    let mut scratch = has_padding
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
            (job.pooler().on_host)(&operands, &problem.offsets, (bags, items));
        });
    }
    Ok(())
}
