//! A scan within each bag, on every device.

use cumat_device::algorithm::bags::Problem;

use super::Scan;
use super::job::Job;
use super::plan::in_one_order;
use crate::base::{Axis, Region};
use crate::indices::Segments;
use crate::ops::reduce::segmented;
use crate::runtime::Steps;

/// What turns regions so that a scan goes forward and down their rows, and its problem for those of a model.
pub(crate) fn turn_down(
    scan: Scan,
    segments: Segments,
    model: Region,
) -> (impl Fn(Region) -> Region + Copy, Problem) {
    let turn = move |region: Region| match region.t_if(scan.axis != Axis::Cols) {
        rows if scan.reverse => rows.flip_rows(),
        rows => rows,
    };
    (turn, Problem { is_reversed: scan.reverse, ..segmented::problem(segments, turn(model)) })
}

fn downwards(job: Job, segments: Segments) -> (Job, Problem) {
    let (turn, problem) = turn_down(job.scan, segments, job.src);
    (Job { src: turn(job.src), factors: job.factors.map(turn), dst: turn(job.dst), ..job }, problem)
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
