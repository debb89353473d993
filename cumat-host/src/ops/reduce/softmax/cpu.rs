//! Softmax on the CPU: a reduction, and then a map.

use cumat_device::algorithm::map::Shape;
use cumat_kernels::softmax::{HOST_RUN_LEN, NormaliseParams, normalise_on_host};

use super::Softmax;
use crate::base::number::by_element;
use crate::base::{Fault, Result};
use crate::ops::reduce::cpu::reduce;
use crate::runtime::host::{HostScratch, TASK_BYTES, threads};

pub(super) unsafe fn softmax(job: &Softmax) -> Result<(), Fault> {
    let scratch = HostScratch::new(job.normalisers_at(0).span().end as usize)?;
    let normalisers = job.normalisers_at(scratch.address());
    // SAFETY: the CPU contract; the scratch memory holds the normalisers.
    unsafe { reduce(job.first_pass(normalisers)) }?;

    let [src, dst] = job.lines();
    let shape = Shape::new(src.rows, src.cols, HOST_RUN_LEN);
    let (normalisers, is_log) = (job.spread(normalisers), job.is_log.into());
    let params =
        NormaliseParams { src: src.as_lines(), normalisers, dst: dst.as_lines(), shape, is_log };
    let normalise = match job.widens() {
        false => {
            by_element!(T in floats => normalise_on_host::<T, T> as unsafe fn(&NormaliseParams, _))
        }
        true => {
            by_element!(T in halves => normalise_on_host::<T, f32> as unsafe fn(&NormaliseParams, _))
        }
    }[job.source.items];
    let task_runs = TASK_BYTES / (HOST_RUN_LEN as u64 * src.item_bytes);
    threads::for_each(shape.runs().div_ceil(task_runs), &|task| {
        // SAFETY: the CPU contract; each run belongs to one task.
        unsafe { normalise(&params, task * task_runs..shape.runs().min((task + 1) * task_runs)) }
    });
    Ok(())
}
