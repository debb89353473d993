//! A softmax of each bag, on every device: a reduction to its normalisers, and then a map.

use cumat_kernels::bags::BagParams;
use cumat_kernels::check::Note;
use cumat_kernels::reduce::LOG_SUM_EXP;
use cumat_kernels::softmax::bags::{NORMALISE, Normalise, Operands, WIDENING};

use super::Softmax;
use crate::base::{Fault, Result};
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

fn normaliser_bytes(job: &Softmax) -> u64 {
    2 * job.source.items.bytes().max(4)
}

impl Both {
    fn new(job: &Softmax, segments: Segments, address: u64) -> Self {
        // Each of a normaliser's two numbers has a matrix, so that both are read in vectors.
        let (problem, bytes) =
            (segmented::problem(segments, job.source.region), normaliser_bytes(job) / 2);
        let parts = [address, address.wrapping_add(segmented::result_bytes(&problem, bytes))]
            .map(|address| segmented::results_at(&problem, address, bytes));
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
    let scratch = segmented::result_scratch(
        steps,
        &segmented::problem(segments, job.source.region),
        normaliser_bytes(job),
    );
    let Both { reduction, normalise, operands } = Both::new(job, segments, scratch);
    reduction.plan(steps);
    let (problem, [wide, narrow]) = (&reduction.problem, &normalise.kernels);
    let (kernel, sizes) = if segmented::has_runs(problem, wide.1.run_len) { wide } else { narrow };
    let (schedule, grid) = segmented::map_schedule(steps.card, *sizes, problem);
    steps.launch(kernel, grid, &BagParams { operands, schedule, past_end: Note::NONE });
}

pub(super) unsafe fn on_cpu(job: &Softmax, segments: Segments) -> Result<(), Fault> {
    let scratch = HostScratch::new(segmented::result_bytes(
        &segmented::problem(segments, job.source.region),
        normaliser_bytes(job),
    ) as usize)?;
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
