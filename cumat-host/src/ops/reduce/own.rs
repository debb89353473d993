//! The work of cumat's own reductions.

use cumat_device::algorithm::reduce::Schedule;
use cumat_kernels::Kernel;
use cumat_kernels::reduce::{
    FEW_ITEMS, FEW_RESULTS, FewParams, Job, Operands, Part, ReduceParams, Stage, Stages, Variant,
};

use super::Source;
use super::pass::{Pass, Reading, Work};
use crate::base::{Order, Region};
use crate::driver::LaunchShape;
use crate::ops::copy::map;
use crate::runtime::Steps;
use crate::runtime::host::fastest;

#[derive(Clone, Copy)]
pub(crate) struct Own {
    first: &'static Stage,
    later: &'static Stage,
    thin_kernel: Option<&'static Kernel<ReduceParams>>,
    /// Whether that takes the first stage's place.
    is_thin: bool,
    few_kernel: Option<&'static Kernel<FewParams>>,
    is_exact: bool,
    job: Job,
}

impl Pass<Own> {
    /// The `results` are columns.
    pub fn first(
        source: Source,
        (stages, variant): (&'static Stages, Variant),
        results: (Region, Option<Region>),
    ) -> Self {
        let lines = [results.0.as_lines(), Region::lines_if_any(results.1)];
        let mut job = Job::new(variant, source.items, lines, results.0.item_bytes);
        let reading @ Reading { src, is_across, .. } =
            Reading::first(source.region, source.order, source.axis, true);
        job.count = source.count();
        job.position_steps = match (reading.merges, source.order) {
            (true, Order::RowMajor) => [src.cols, 1],
            (true, Order::ColMajor) => [1, src.rows],
            _ => [is_across.into(), (!is_across).into()],
        };
        let (first, later) = (stages.first(source.items, is_across), stages.later(source.items));
        let (thin_kernel, is_exact) = (stages.thin(source.items), stages.is_exact(source.items));
        let has_few = is_across && !reading.merges && (1..=FEW_ITEMS).contains(&src.rows);
        let few_kernel = stages.few(source.items).filter(|_| has_few);
        let work = Own { first, later, thin_kernel, is_thin: false, few_kernel, is_exact, job };
        Self { reading, work }
    }
}

impl Own {
    fn stage(&self, reading: &Reading) -> &'static Stage {
        if reading.reads_totals { self.later } else { self.first }
    }

    fn thin_for(&self, reading: &Reading) -> Option<&'static Kernel<ReduceParams>> {
        self.thin_kernel.filter(|_| self.is_thin && reading.is_across)
    }

    fn operands(&self, reading: &Reading, totals: Option<Region>) -> Operands {
        Operands {
            src: reading.src.as_lines(),
            totals: Region::lines_if_any(totals),
            job: self.job,
        }
    }
}

impl Work for Own {
    fn batch(&self, reading: &Reading) -> (usize, usize) {
        let (run_len, batch_runs) = self.stage(reading).batch;
        (if self.thin_for(reading).is_some() { 1 } else { run_len }, batch_runs)
    }

    fn total_bytes(&self) -> u64 {
        self.first.total_bytes
    }

    fn is_exact(&self) -> bool {
        self.is_exact
    }

    fn thin(&self) -> Option<Self> {
        self.thin_kernel.map(|_| Self { is_thin: true, ..*self })
    }

    fn launch(
        &self,
        steps: &mut Steps,
        reading: &Reading,
        totals: Option<Region>,
        (schedule, grid): (Schedule, LaunchShape),
    ) {
        if let Some(kernel) = self.few_kernel {
            let first_line = reading.src.block(0..1, 0..reading.src.cols);
            let (shape, grid) = map::grid(steps.card, first_line, (1, FEW_RESULTS));
            let params = FewParams { src: reading.src.as_lines(), job: self.job, shape };
            return steps.launch(kernel, grid, &params);
        }
        let params = ReduceParams { operands: self.operands(reading, totals), schedule };
        steps.launch(self.thin_for(reading).unwrap_or(&self.stage(reading).kernel), grid, &params);
    }

    unsafe fn on_host(
        &self,
        reading: &Reading,
        totals: Option<Region>,
    ) -> impl Fn(Part, u64) + Sync {
        let run = fastest(&self.stage(reading).on_host, reading.src.has_dense_rows());
        let operands = self.operands(reading, totals);
        // SAFETY: the trait's conditions.
        move |part, span| unsafe { run(&operands, part, span) }
    }
}
