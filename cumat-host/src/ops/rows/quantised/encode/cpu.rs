//! Encoding on the CPU.

use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use cumat_kernels::quantised::encode::{Encode, ON_HOST, scaling};

use super::Job;
use crate::base::{Fault, address_of, lock};
use crate::runtime::host::{TASK_BYTES, fastest, for_each_block, threads};

pub(crate) unsafe fn encode(job @ Job { src, table, .. }: &Job) -> Result<(), Fault> {
    if !job.has_work() {
        return Ok(());
    }
    let (mut operands, encode) =
        (job.operands(table.columns()), fastest(&ON_HOST[table.format], true));
    let sources = src.blocks(((TASK_BYTES / src.row_bytes()).max(1), src.cols));
    let mut largest = [0];
    if job.finds_one_scale() {
        let of_all = AtomicU32::new(0);
        for_each_block(sources, |rows, _| {
            let (mut own, mut measure) = (0u32, Encode { scaling: scaling::MEASURE, ..operands });
            measure.largest.address = (&raw mut own).expose_provenance() as u64;
            // SAFETY: the CPU contract; a measure writes only that word.
            unsafe { encode(&measure, rows, 0..0) };
            of_all.fetch_max(own, Relaxed);
        });
        largest[0] = of_all.into_inner();
        (operands.scaling, operands.largest.address) = (scaling::MEASURED, address_of(&largest));
    }

    let first_misfit = Mutex::new(None);
    let task = |rows, owned| {
        // SAFETY: the CPU contract; each row of the table belongs to one task.
        if let Some(misfit) = unsafe { encode(&operands, rows, owned) } {
            let mut first = lock(&first_misfit);
            *first = Some(first.map_or(misfit, |it| misfit.min(it)));
        }
    };
    let all = table.codes.rows;
    if job.may_repeat {
        // Each task goes through all positions in turn. So the last of equal destinations wins.
        let parts = table
            .codes
            .blocks((all.div_ceil(threads::count().min(sources.len())), table.codes.cols));
        for_each_block(parts, |owned, _| task(0..src.rows, owned));
    } else {
        for_each_block(sources, |rows, _| task(rows, 0..all));
    }
    let broken = job.rule.zip(*lock(&first_misfit));
    broken.map_or(Ok(()), |(rule, (position, bits))| Err(rule.broken(position, bits)))
}
