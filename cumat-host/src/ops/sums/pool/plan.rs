//! Pooled gathers on a GPU.

use cumat_kernels::index::Index;
use cumat_kernels::lines::Lines;
use cumat_kernels::pool::quantised::{QuantisedOperands, RESIDENT_BLOCKS};
use cumat_kernels::pool::{MarkParams, Operands, mark_members};

use super::Job;
use crate::base::number::ElementType;
use crate::ops::copy::plan::thread_for_each;
use crate::ops::reduce::segmented;
use crate::ops::rows::hot_rows::Cache;
use crate::ops::scan::{self, Scan};
use crate::runtime::Steps;

pub(crate) fn pool(steps: &mut Steps, job: &Job, cache: Option<Cache>) {
    let (mut operands, len) = (job.operands(), job.pooled.offsets.len);
    // Where some rows are read from copies, members become addresses.
    let cache = cache.filter(|_| job.src.has_dense_rows() && len > 0);
    if let Some(cache) = cache {
        operands.src = Lines { address: 0, line_stride: 1, ..operands.src };
        operands.members = cache.addresses(steps, job.src, job.members, len);
    }
    if job.counts_members() {
        operands.counted = count_members(steps, operands.members, len);
    }
    let operands = |steps: &mut Steps| Operands { checks: steps.take_checks(), ..operands };
    let Some(table) = &job.encoded else {
        let pooler = job.pooler();
        return segmented::launch(steps, (&pooler.kernel, pooler.sizes), &job.problem(), operands);
    };
    let pooler = job.quantised_pooler(table);
    let tuning = segmented::tuning(steps.card).in_waves(RESIDENT_BLOCKS * steps.card.sms);
    let kernel = (&pooler.kernel, pooler.sizes);
    segmented::launch_tuned(steps, kernel, (&job.problem(), tuning), |steps| QuantisedOperands {
        source: cache.map_or(table.source(), |it| table.source_by_address(it, job.members)),
        ..job.quantised_operands(table, operands(steps))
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
