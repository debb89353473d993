//! A reduction of each bag, on every device.

use cumat_device::algorithm::bags::Problem;
use cumat_kernels::reduce::{BagOperands, BagStage, Job, Stages, Variant};

use super::{Source, segmented};
use crate::base::Region;
use crate::indices::Segments;
use crate::runtime::Steps;

pub(crate) struct BagReduction {
    stage: &'static BagStage,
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
        Self {
            stage: stages.over_bags(source.items),
            operands: BagOperands { src: source.region.as_lines(), job, empty },
            problem: segmented::problem(segments, source.region),
        }
    }

    pub fn plan(&self, steps: &mut Steps) {
        let kernel = (&self.stage.kernel, self.stage.sizes);
        steps.scope(|steps| segmented::launch(steps, kernel, &self.problem, |_| self.operands));
    }

    pub unsafe fn on_cpu(&self) {
        let Self { stage, operands, problem } = self;
        // SAFETY: the CPU contract; each result belongs to one task.
        unsafe {
            segmented::for_each_bags(problem, stage.sizes.item_bytes.into(), &|bags, items| {
                (stage.on_host)(operands, &problem.offsets, (bags, items));
            });
        }
    }
}
