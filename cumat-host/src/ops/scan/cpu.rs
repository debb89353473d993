//! Scans on the CPU: the kernels' loads, operators and stores, with the lines shared among threads.

use std::ops::Range;

use super::job::Job;
use crate::base::Region;
use crate::base::number::ElementType;
use crate::runtime::host::{TASK_BYTES, for_each_block};

/// The fewest positions that a task scans across lines, so that it reads whole pages.
const TASK_POSITIONS: u64 = 512;

/// The running sums of each row, as `f32`s or `f64`s. A negative weight counts as NaN.
pub(crate) unsafe fn sum_weights(items: ElementType, src: Region, dst: Region) {
    // SAFETY: the CPU contract; `items` names the types, and `dst` may be `src`.
    unsafe { run(Job::of_weights(items, src, dst)) }
}

pub(super) unsafe fn run(job: Job) {
    let (job, is_along) = job.in_lines();
    let (kernels, operands) = (job.variant.kernels, &job.operands());
    let on_host = if is_along { kernels.along_on_host } else { kernels.across_on_host };
    // SAFETY: the CPU contract; each scan belongs to one task.
    for_each_task(job.src, is_along, |scans, len| unsafe { on_host(operands, scans, len) });
}

/// Shares out the scans along the rows of `lines`, or down them. A task gets the numbers of some, and their length.
pub(crate) fn for_each_task(lines: Region, is_along: bool, task: impl Fn(Range<u64>, u64) + Sync) {
    // Each row is one scan.
    let scans = lines.t_if(!is_along);
    let task_scans =
        (TASK_BYTES / scans.row_bytes()).max(if is_along { 1 } else { TASK_POSITIONS });
    for_each_block(scans.blocks((task_scans, scans.cols)), |rows, _| task(rows, scans.cols));
}
