//! A softmax of each bag, on every device: a reduction to its normalisers, and then a map.

use cumat_kernels::reduce::LOG_SUM_EXP;
use cumat_kernels::softmax::bags::{NORMALISE, Normalise, Operands, WIDENING};

use super::Softmax;
use crate::base::{Fault, Region, Result};
use crate::indices::Segments;
use crate::ops::reduce::bags::BagReduction;
use crate::ops::reduce::segmented;
use crate::runtime::Steps;
use crate::runtime::host::HostScratch;

/// Both steps, with the normalisers at an address.
struct Both {
    reduction: BagReduction,
    normalise: &'static Normalise,
    operands: Operands,
}

/// Each number of the normalisers has a matrix. The map reads a first bag's even if there is none.
fn part_shape(job: &Softmax, segments: Segments) -> ((u64, u64), u64) {
    ((segments.offsets.bags.max(1), job.dst.cols), job.source.items.bytes().max(4))
}

fn scratch_bytes(job: &Softmax, segments: Segments) -> u64 {
    let ((rows, cols), bytes) = part_shape(job, segments);
    rows.saturating_mul(cols).saturating_mul(2 * bytes)
}

impl Both {
    fn new(job: &Softmax, segments: Segments, address: u64) -> Self {
        let ((rows, cols), bytes) = part_shape(job, segments);
        let parts = [address, address.wrapping_add(scratch_bytes(job, segments) / 2)].map(|address| {
            match job.source.region.has_dense_rows() {
                true => Region::dense(address, (rows, cols), bytes),
                false => Region::dense(address, (cols, rows), bytes).t(),
            }
        });
        let (method, results) = ((&LOG_SUM_EXP, job.variant()), (parts[0], Some(parts[1])));
        Self {
            reduction: BagReduction::new((job.source, segments), method, results, 0),
            normalise: &(if job.widens() { &WIDENING } else { &NORMALISE })[job.source.items],
            operands: Operands {
                src: job.source.region.as_lines(),
                normalisers: parts.map(|it| it.as_lines()),
                dst: job.dst.as_lines(),
                is_log: job.is_log.into(),
            },
        }
    }
}

pub(super) fn plan(steps: &mut Steps, job: &Softmax, segments: Segments) {
    let bytes = scratch_bytes(job, segments);
    let scratch =
        if segments.offsets.bags == 0 { steps.zeroed::<u8>(bytes) } else { steps.scratch(bytes) };
    let Both { reduction, normalise, operands } = Both::new(job, segments, scratch.address);
    reduction.plan(steps);
    let (problem, [wide, narrow]) = (&reduction.problem, &normalise.kernels);
    let (kernel, sizes) = if segmented::has_runs(problem, &wide.1) { wide } else { narrow };
    segmented::launch_map(steps, (kernel, *sizes), problem, operands);
}

pub(super) unsafe fn on_cpu(job: &Softmax, segments: Segments) -> Result<(), Fault> {
    let scratch = HostScratch::new(scratch_bytes(job, segments) as usize)?;
    let Both { reduction, normalise, operands } = &Both::new(job, segments, scratch.address());
    // SAFETY: the CPU contract; the scratch memory holds the normalisers, and each item belongs to one task.
    unsafe {
        reduction.on_cpu();
        segmented::for_each_segments(&reduction.problem, job.dst.item_bytes, &|some, items| {
            (normalise.on_host)(operands, &segments.offsets, (some, items));
        });
    }
    Ok(())
}
