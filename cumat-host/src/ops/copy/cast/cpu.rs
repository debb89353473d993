//! Casts on the CPU, by the kernels' own conversion.

use std::ops::Range;
use std::sync::Mutex;

use cumat_device::algorithm::map;
use cumat_kernels::ByWidth;
use cumat_kernels::cast::CastParams;
use cumat_kernels::check::Note;
use cumat_kernels::key::Bits;

use super::Conversion;
use crate::base::{Fault, lock};
use crate::ops::copy::cpu::copy;
use crate::runtime::host::{TASK_BYTES, threads};

/// The types are chosen once for each run, so runs are as long as can be.
const RUN_LEN: usize = 32;

type Reject<'a> = Option<&'a dyn Fn(u64, u64)>;
type CastRuns = unsafe fn(&CastParams, Range<u64>, Reject);

pub(crate) unsafe fn cast(job: Conversion) -> Result<(), Fault> {
    let Conversion { types: (from, to), src, dst, rule } = job;
    if from == to {
        // SAFETY: the CPU contract.
        unsafe { copy(src, dst) };
        return Ok(());
    }
    let by_source = [casts::<u8>(), casts::<u16>(), casts::<u32>(), casts::<u64>()];
    let cast_runs = by_source[from.bytes().ilog2() as usize][to.bytes()];
    let params = job.params(RUN_LEN, Note::NONE);
    let (runs, task_runs) = (params.shape.runs(), TASK_BYTES / RUN_LEN as u64 / to.bytes());
    let misfit = Mutex::new(NO_MISFIT);
    threads::for_each(runs.div_ceil(task_runs), &|task| {
        let own = std::cell::Cell::new(NO_MISFIT);
        let reject: &dyn Fn(u64, u64) = &|position, bits| own.set(own.get().min((position, bits)));
        let part = task * task_runs..runs.min((task + 1) * task_runs);
        // SAFETY: the CPU contract; the items have these widths, and each run belongs to one task.
        unsafe { cast_runs(&params, part, rule.and(Some(reject))) };
        let mut first = lock(&misfit);
        *first = own.get().min(*first);
    });
    let first @ (position, bits) = *lock(&misfit);
    rule.filter(|_| first != NO_MISFIT).map_or(Ok(()), |rule| Err(rule.broken(position, bits)))
}

/// A position and a value that come after all others.
const NO_MISFIT: (u64, u64) = (u64::MAX, 0);

fn casts<I: Bits>() -> ByWidth<CastRuns> {
    ByWidth(
        const {
            &[
                (1, cast_runs::<I, u8> as CastRuns),
                (2, cast_runs::<I, u16>),
                (4, cast_runs::<I, u32>),
                (8, cast_runs::<I, u64>),
            ]
        },
    )
}

unsafe fn cast_runs<I: Bits, O: Bits>(params: &CastParams, runs: Range<u64>, reject: Reject) {
    let (src, dst) = params.sides::<I, O>(reject);
    // SAFETY: the caller vouches for the runs, and the shape is for runs of this length.
    unsafe { map::on_host::<RUN_LEN, _>(&params.shape, runs, src, dst) }
}
