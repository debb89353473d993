//! Reductions, scans and maps over bags.

use cumat_device::algorithm::bags::Problem;
use cumat_device::function::raw::{Arguments, BagPass};

use super::job::launch;
use crate::ops::reduce::segmented;
use crate::runtime::Steps;

/// One pass over the rows of some bags.
#[derive(Clone, Copy)]
pub(super) struct OverBags {
    pub code: &'static BagPass,
    pub problem: Problem,
    pub arguments: Arguments,
}

impl OverBags {
    /// For a reduction or a scan.
    pub fn plan(&self, steps: &mut Steps) {
        let (schedule, past_end) = segmented::schedule(steps, (self.code.sizes)(), &self.problem);
        launch(steps, &self.code.stage, schedule, Arguments { past_end, ..self.arguments });
    }

    pub fn plan_map(&self, steps: &mut Steps) {
        let schedule = segmented::map_schedule(steps.card, (self.code.sizes)(), &self.problem);
        launch(steps, &self.code.stage, schedule, self.arguments);
    }

    /// A reduction takes only the bags, and the others the rows outside them too.
    pub unsafe fn on_cpu(&self, is_reduction: bool) {
        let Self { code, problem, arguments } = self;
        let for_each =
            if is_reduction { segmented::for_each_bags } else { segmented::for_each_segments };
        // SAFETY: the CPU contract; each column of each segment belongs to one task.
        unsafe {
            for_each(problem, (code.sizes)().item_bytes.max(1).into(), &|some, items| {
                (code.on_host)(arguments, (&problem.offsets, problem.is_reversed), (some, items));
            });
        }
    }
}
