//! Many copies on the CPU.

use super::plan::Job;
use crate::base::{longest_rows, pointer};
use crate::ops::copy;
use crate::ops::copy::scaled::Cast;
use crate::runtime::host::{TASK_BYTES, threads};

/// Jobs that are handed to the threads at once, from the stack.
const BATCH: usize = 256;

pub(crate) unsafe fn run(cast: Option<Cast>, jobs: impl Iterator<Item = Job>) {
    let mut jobs = jobs.peekable();
    while let Some(&first) = jobs.peek() {
        let (mut batch, mut len, mut bytes) = ([first; BATCH], 0, 0);
        for job @ (Job::Copy { dst, .. } | Job::Zero(dst)) in jobs.by_ref().take(BATCH) {
            batch[len] = job;
            (len, bytes) = (len + 1, bytes + dst.rows * dst.row_bytes());
        }
        // SAFETY: the CPU contract; jobs write disjoint regions.
        let run = |&job: &Job| unsafe { run_job(cast, job) };
        if bytes <= TASK_BYTES {
            batch[..len].iter().for_each(run);
        } else {
            threads::for_each(len as u64, &|job| run(&batch[job as usize]));
        }
    }
}

unsafe fn run_job(cast: Option<Cast>, job: Job) {
    // SAFETY: the CPU contract; every view has dense rows or columns.
    unsafe {
        match job {
            Job::Copy { src, dst } => copy::cpu::copy_or_cast(cast, src, dst),
            Job::Zero(dst) => {
                let (_, dst) = longest_rows(dst, dst);
                for row in 0..dst.rows {
                    pointer::<u8>(dst.at(row, 0)).write_bytes(0, dst.row_bytes() as usize);
                }
            }
        }
    }
}
