//! A reduction of each bag, on every device.

use cumat_device::algorithm::bags::Problem;
use cumat_kernels::reduce::{BagKernel, BagOperands, BagStage, Job, Stages, Variant};

use super::{Source, segmented};
use crate::base::Region;
use crate::indices::Segments;
use crate::runtime::Steps;

pub(crate) struct BagReduction {
    stage: &'static BagStage,
    kernel: &'static BagKernel,
    operands: BagOperands,
    pub problem: Problem,
}

impl BagReduction {
    /// The `results` have a row for each bag, and are not empty when it runs. An empty bag's have the bits `empty`.
    pub fn new(
        (source, segments): (Source, Segments),
        (stages, variant): (&'static Stages, Variant),
        results: (Region, Option<Region>),
        empty: u64,
    ) -> Self {
        let lines = [results.0.as_lines(), Region::lines_if_any(results.1)];
        let mut job = Job::new(variant, source.items, lines, results.0.item_bytes);
        job.position_steps = [1, 0];
        let (stage, problem) =
            (stages.over_bags(source.items), segmented::problem(segments, source.region));
        let wide = stages
            .over_wide_bags(source.items)
            .filter(|(_, sizes)| segmented::has_runs(&problem, sizes.run_len));
        Self {
            stage,
            kernel: wide.unwrap_or(&stage.kernel),
            operands: BagOperands { src: source.region.as_lines(), job, empty },
            problem,
        }
    }

    pub fn plan(&self, steps: &mut Steps) {
        let kernel = (&self.kernel.0, self.kernel.1);
        steps.scope(|steps| segmented::launch(steps, kernel, &self.problem, |_| self.operands));
    }

    pub unsafe fn on_cpu(&self) {
        let Self { stage, kernel: (_, sizes), operands, problem } = self;
        // SAFETY: the CPU contract; each result belongs to one task.
        unsafe {
            segmented::for_each_bags(problem, sizes.item_bytes.into(), &|bags, items| {
                (stage.on_host)(operands, &problem.offsets, (bags, items));
            });
        }
    }
}
