//! A scan within each bag, on every device.

use cumat_device::algorithm::bags::Problem;

use super::job::Job;
use super::plan::in_one_order;
use crate::base::{Axis, Region};
use crate::indices::Segments;
use crate::ops::reduce::segmented;
use crate::runtime::Steps;

/// Turns the regions so that the scan goes forward and down their rows.
fn downwards(job: Job, segments: Segments) -> (Job, Problem) {
    let is_reversed = job.scan.reverse;
    let turn = |region: Region| match region.t_if(job.scan.axis != Axis::Cols) {
        rows if is_reversed => rows.flip_rows(),
        rows => rows,
    };
    let (src, factors, dst) = (turn(job.src), job.factors.map(turn), turn(job.dst));
    (Job { src, factors, dst, ..job }, Problem { is_reversed, ..segmented::problem(segments, src) })
}

pub(super) fn plan(steps: &mut Steps, job: Job, segments: Segments) {
    let (job, problem) = downwards(in_one_order(steps, job), segments);
    let kernels = job.variant.kernels;
    segmented::launch(steps, (&kernels.bags, (kernels.bag_sizes)()), &problem, |_| job.operands());
}

pub(super) unsafe fn on_cpu(job: Job, segments: Segments) {
    let (job, problem) = &downwards(job, segments);
    let (operands, bags) = (&job.operands(), (&problem.offsets, problem.is_reversed));
    // SAFETY: the CPU contract; each column of each segment belongs to one task.
    unsafe {
        segmented::for_each_segments(problem, job.src.item_bytes, &|segments, items| {
            (job.variant.kernels.bags_on_host)(operands, bags, (segments, items));
        });
    }
}
