//! Combine on the CPU.

use bytemuck::Zeroable;
use cumat_kernels::experts::combine::{ON_HOST, ON_HOST_ALIKE};
use cumat_kernels::experts::quantised;

use super::Combine;
use crate::runtime::host::{TASK_BYTES, fastest, for_each_block};

/// The least that a task writes.
const LEAST_BYTES: u64 = 1024;

pub(super) unsafe fn combine(job: &Combine) {
    let (operands, choices) = (&job.operands(Zeroable::zeroed()), job.positions.cols);
    if let Some(table) = &job.encoded {
        let operands = &job.quantised_operands(table, Zeroable::zeroed());
        // SAFETY: the CPU contract; `items` names the results, and blocks are disjoint.
        return for_each_block(table.tasks(job.dst.rows, choices), |tokens, items| unsafe {
            fastest(&quantised::ON_HOST[table.format], true)(operands, (tokens, items), choices);
        });
    }
    let combine = if job.has_half_weights() { &ON_HOST_ALIKE } else { &ON_HOST }[job.items];
    let task_bytes = (TASK_BYTES / choices.max(1)).max(LEAST_BYTES);
    // SAFETY: the CPU contract; `items` names the items, and blocks are disjoint.
    for_each_block(job.dst.chunks(task_bytes), |tokens, cols| unsafe {
        combine(operands, (tokens, cols), choices);
    });
}
