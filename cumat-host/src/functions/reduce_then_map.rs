//! Reductions with a map after them.

use bytemuck::Pod;
use cumat_device::algorithm::bags::Problem;
use cumat_device::algorithm::map::Shape;
use cumat_device::algorithm::reduce::Schedule;
use cumat_device::function::ReduceThenMap;
use cumat_device::function::raw::{self, BagPass, ReduceCode, Stage};

use super::bags::OverBags;
use super::job::{Job, launch};
use super::operands::List;
use super::reduce::{Reducing, Results};
use super::{Operands, map};
use crate::base::{Axis, Fault, Order, Region, Result, counted};
use crate::indices::Over;
use crate::matrix::MatrixBase;
use crate::matrix::storage::StorageMut;
use crate::ops::reduce::{Pass, cpu, plan, result_shape, segmented};
use crate::runtime::host::HostScratch;
use crate::runtime::{Call, Output, Steps};

impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
    /// Sets each element to what a `#[reduce_then_map]` function of your own gives for the
    /// [`Operand`](super::Operand)s there, and for the total of their line or [bag](Over).
    ///
    /// ```ignore
    /// #[reduce_then_map]
    /// pub fn centre(x: f32, at: Position) -> f32 {
    ///     let sum: f32 = combine!(Add, x);
    ///     x - sum / at.ncols() as f32
    /// }
    ///
    /// x.reduce_then_map_from(Axis::Rows, &centre, InPlace)?;
    /// ```
    ///
    /// Lines of up to 256 KiB that are contiguous in this matrix take one launch, and are read from memory once.
    /// Totals are as in [`reduce_from`](Self::reduce_from), by the storage order of this matrix. A row that is in
    /// no bag gets the operator's identity.
    ///
    /// # Errors
    /// As for [`map_from`](Self::map_from), or if bags [do not suit](crate::Bags#checks) the rows.
    #[doc(alias("normalize", "layer_norm", "rms_norm"))]
    pub fn reduce_then_map_from<'a, A: Operands<T>, F: ReduceThenMap<A::Parameters, T>>(
        &mut self,
        over: impl Into<Over<'a>>,
        _function: &F,
        operands: A,
    ) -> Result<()> {
        let code = ThenMap {
            whole_lines: F::WHOLE_LINES,
            reduce: F::REDUCE,
            map: F::MAP,
            map_bags: F::MAP_BAGS,
        };
        // SAFETY: the function takes these operands, and gives `T`s.
        unsafe { code.run((over.into(), self.order()), operands.list(), self.output()) }
    }
}

/// The kernels of a reduction and then a map.
struct ThenMap {
    whole_lines: &'static Stage<Schedule>,
    reduce: &'static ReduceCode,
    map: &'static raw::Pass<Shape>,
    map_bags: &'static [BagPass; 2],
}

impl ThenMap {
    /// # Safety
    /// The code is for the types of the operands and of `dst`.
    unsafe fn run(&self, (over, order): (Over, Order), operands: List, dst: Output) -> Result<()> {
        let (mut call, dst) = Call::writing("reduce_then_map_from", dst);
        let job = Job::new(&mut call, operands, dst.shape(), Some(dst))?;
        let segments =
            over.bags.map(|it| it.read_segments(&mut call, counted::BAG_ROWS, dst.shape().0));
        let (problem, lines) =
            (segments.transpose()?.map(|it| segmented::problem(it, dst)), (over.lines, order));
        // SAFETY: the regions have one shape, any bags have been checked against it, and the caller vouches for the types.
        unsafe {
            match problem {
                None => call.run(|steps| self.plan(steps, lines, job), || self.on_cpu(lines, job)),
                Some(it) => {
                    call.run(|steps| self.plan_bags(steps, it, job), || self.bags_on_cpu(it, job))
                }
            }
        }
    }

    fn plan(&self, steps: &mut Steps, lines @ (axis, order): (Axis, Order), job: Job) {
        let job = job.in_order_of(steps, job.destination());
        let along = job.arranged(|it| it.t_if(order == Order::ColMajor));
        let batch = (self.whole_lines.batch.run_len, self.whole_lines.batch.runs);
        match plan::whole_lines(steps.card, along.destination(), lines, batch) {
            Some(schedule) => launch(steps, self.whole_lines, schedule, along.arguments()),
            None => {
                let totals = steps.scratch::<u8>(self.totals_at(0, axis, &job).span().end).address;
                let (first, then) = self.in_two_passes(totals, lines, job);
                plan::reduce(steps, first);
                map::plan(steps, self.map, then);
            }
        }
    }

    unsafe fn on_cpu(&self, lines: (Axis, Order), job: Job) -> Result<(), Fault> {
        let totals = HostScratch::new(self.totals_at(0, lines.0, &job).span().end as usize)?;
        let (first, then) = self.in_two_passes(totals.address(), lines, job);
        // SAFETY: the CPU contract; the scratch memory holds the totals, which the first pass writes.
        unsafe { cpu::reduce(first).map(|()| map::on_cpu(self.map, then)) }
    }

    /// A column with the total of each line.
    fn totals_at(&self, address: u64, axis: Axis, job: &Job) -> Region {
        let (rows, cols) = result_shape(axis.into(), job.indices.shape());
        Region::dense(address, ((rows * cols) as u64, 1), self.reduce.total_bytes)
    }

    /// The reduction that leaves the totals at an address, and the map that reads them.
    fn in_two_passes(
        &self,
        address: u64,
        lines @ (axis, _): (Axis, Order),
        job: Job,
    ) -> (Pass<Reducing>, Job) {
        let (totals, Region { rows, cols, .. }) =
            (self.totals_at(address, axis, &job), job.indices);
        let stride = |of| if axis == of { totals.item_bytes } else { 0 };
        let spread = Region {
            rows,
            cols,
            row_stride: stride(Axis::Rows),
            col_stride: stride(Axis::Cols),
            ..totals
        };
        let mut then = job;
        then.totals = Some(spread);
        (Reducing::first(self.reduce, job, lines, Results::Totals(totals)), then)
    }

    fn plan_bags(&self, steps: &mut Steps, problem: Problem, job: Job) {
        let job = job.in_order_of(steps, job.destination());
        let totals = segmented::result_scratch(steps, &problem, self.reduce.total_bytes);
        let [first, then] = self.over_bags(totals, problem, job);
        first.plan(steps);
        then.plan_map(steps);
    }

    unsafe fn bags_on_cpu(&self, problem: Problem, job: Job) -> Result<(), Fault> {
        let totals =
            HostScratch::new(segmented::result_bytes(&problem, self.reduce.total_bytes) as usize)?;
        let [first, then] = self.over_bags(totals.address(), problem, job);
        // SAFETY: the CPU contract; the scratch memory holds the totals, which the first pass writes.
        unsafe {
            first.on_cpu(true);
            then.on_cpu(false);
        }
        Ok(())
    }

    /// The same two passes, over bags.
    fn over_bags(&self, address: u64, problem: Problem, job: Job) -> [OverBags; 2] {
        let mut arguments = job.arguments();
        arguments.totals =
            segmented::results_at(&problem, address, self.reduce.total_bytes).as_lines().typed();
        let [wide, narrow] = self.map_bags;
        let map = if segmented::has_runs(&problem, wide.stage.batch.run_len as u32) {
            wide
        } else {
            narrow
        };
        [&self.reduce.bags, map].map(|code| OverBags { code, problem, arguments })
    }
}
