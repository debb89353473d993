//! Pooled gathers on a GPU.

use cumat_kernels::index::Index;
use cumat_kernels::lines::Lines;
use cumat_kernels::pool::{MarkParams, Operands, mark_members};

use super::{Finish, Job};
use crate::base::number::ElementType;
use crate::ops::copy::plan::thread_for_each;
use crate::ops::reduce::segmented;
use crate::ops::rows::hot_rows::Cache;
use crate::ops::scan::{self, Scan};
use crate::runtime::Steps;

pub(crate) fn pool(steps: &mut Steps, job: &Job, cache: Option<Cache>) {
    let (mut operands, pooler, len) = (job.operands(), job.pooler(), job.pooled.offsets.len);
    // Where some rows are read from copies, members become addresses.
    if let Some(cache) = cache.filter(|_| job.src.has_dense_rows() && len > 0) {
        operands.src = Lines { address: 0, line_stride: 1, ..operands.src };
        operands.members = cache.addresses(steps, job.src, job.members, len);
    }
    if let Finish::Mean { has_padding: true } = job.pooled.finish {
        operands.counted = count_members(steps, operands.members, len);
    }
    segmented::launch(steps, (&pooler.kernel, pooler.sizes), &job.problem(), |steps| Operands {
        checks: steps.take_checks(),
        ..operands
    });
}

/// For each position, and for the end, how many members before it are in range.
pub(crate) fn count_members(steps: &mut Steps, members: Index, len: u64) -> Index {
    let counts = steps.scratch::<u64>(len + 1);
    let params = MarkParams { members, len, marks: counts.address };
    steps.launch(&mark_members, thread_for_each(steps.card, counts.len), &params);
    scan::plan::scan(
        steps,
        ElementType::U64,
        Scan::along_rows().exclusive(),
        counts.row(),
        counts.row(),
    );
    Index { address: counts.address, stride: 8, limit: u64::MAX, width: 8 }
}
