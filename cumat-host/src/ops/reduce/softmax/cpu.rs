//! Softmax on the CPU: a reduction, and then a map.

use bytemuck::Zeroable;
use cumat_kernels::softmax::{NormaliseParams, normalise_on_host, widening};

use super::Softmax;
use crate::base::{Fault, Result};
use crate::ops::reduce::cpu::reduce;
use crate::runtime::host::{HostScratch, TASK_BYTES, fastest, for_each_block};

pub(super) unsafe fn softmax(job: &Softmax) -> Result<(), Fault> {
    let scratch = HostScratch::new(job.normalisers_at(0).span().end as usize)?;
    let normalisers = job.normalisers_at(scratch.address());
    // SAFETY: the CPU contract; the scratch memory holds the normalisers.
    unsafe { reduce(job.first_pass(normalisers)) }?;

    let [src, dst] = job.lines();
    let (normalisers, is_log) = (job.spread(normalisers), job.is_log.into());
    let params = NormaliseParams {
        src: src.as_lines(),
        normalisers,
        dst: dst.as_lines(),
        is_log,
        ..Zeroable::zeroed()
    };
    let forms = if job.widens() { &widening::normalise_on_host } else { &normalise_on_host };
    let normalise = fastest(&forms[job.source.items], src.has_dense_rows() && dst.has_dense_rows());
    // SAFETY: the CPU contract; each item belongs to one task.
    for_each_block(src.chunks(TASK_BYTES), |lines, items| unsafe {
        normalise(&params, (lines, items))
    });
    Ok(())
}
