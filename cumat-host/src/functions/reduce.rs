//! Reductions, with or without a map after them.

use bytemuck::Pod;
use cumat_device::algorithm::map::Shape;
use cumat_device::algorithm::reduce::Schedule;
use cumat_device::function::raw::{self, Arguments, Part, ReduceCode, Stage};
use cumat_device::function::{Reduce, ReduceThenMap};

use super::job::{Job, check_aligned, common_shape, launch};
use super::operands::sealed::Apart;
use super::operands::{Given, List};
use super::{Operands, map};
use crate::base::{Axis, Fault, Order, Region, Result};
use crate::driver::LaunchShape;
use crate::matrix::MatrixBase;
use crate::matrix::storage::StorageMut;
use crate::ops::reduce::pass::{Pass, Reading, Work};
use crate::ops::reduce::{as_column, cpu, plan, result_shape};
use crate::runtime::host::HostScratch;
use crate::runtime::{Call, Output, Steps};

impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
    /// Sets this row or column to what a `#[reduce]` function of your own gives for each line of its
    /// [`Operand`](super::Operand)s.
    ///
    /// ```ignore
    /// #[reduce]
    /// pub fn dot<T: Float>(a: T, b: T) -> f32 {
    ///     combine!(Add, a.to_f32() * b.to_f32())
    /// }
    ///
    /// scores.reduce_from(Axis::Rows, &dot, (&keys, &query_row))?;
    /// ```
    ///
    /// The total of an empty line is the operator's identity. Unless the operator commutes, values are combined in
    /// their order, which over [`Axis::All`] is row after row. Results are batch-invariant, as those of
    /// [`reduce`](Self::reduce) are, by the storage order of the first operand that is not repeated.
    ///
    /// # Errors
    /// As for [`map_from`](Self::map_from), or if this matrix has not one element for each line.
    #[doc(alias("transform_reduce", "map_reduce", "ReductionKernel"))]
    pub fn reduce_from<A: Operands<Apart>, F: Reduce<A::Parameters, T>>(
        &mut self,
        axis: Axis,
        _function: &F,
        operands: A,
    ) -> Result<()> {
        // SAFETY: the function takes these operands, and gives `T`s.
        unsafe { reduce("reduce_from", F::REDUCE, axis, operands.list(), self.output()) }
    }

    /// Sets each element to what a `#[reduce_then_map]` function of your own gives for the
    /// [`Operand`](super::Operand)s there, and for the total of their line.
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
    /// Totals are as in [`reduce_from`](Self::reduce_from), by the storage order of this matrix.
    ///
    /// # Errors
    /// As for [`map_from`](Self::map_from).
    #[doc(alias("normalize", "layer_norm", "rms_norm"))]
    pub fn reduce_then_map_from<A: Operands<T>, F: ReduceThenMap<A::Parameters, T>>(
        &mut self,
        axis: Axis,
        _function: &F,
        operands: A,
    ) -> Result<()> {
        let code = ThenMap { whole_lines: F::WHOLE_LINES, reduce: F::REDUCE, map: F::MAP };
        // SAFETY: the function takes these operands, and gives `T`s.
        unsafe { code.run((axis, self.order()), operands.list(), self.output()) }
    }
}

/// # Safety
/// The code is for the types of the operands and of `dst`.
pub(super) unsafe fn reduce(
    operation: &'static str,
    code: &'static ReduceCode,
    axis: Axis,
    operands: List,
    dst: Output,
) -> Result<()> {
    let ((mut call, dst), shape) = (Call::writing(operation, dst), common_shape(&operands));
    let job = Job::new(&mut call, operands, shape, None)?;
    let results = as_column(&call, "the destination", result_shape(axis, shape), dst)?;
    check_aligned(&call, results)?;
    let order = operands.iter().find_map(|given| match given {
        Some(Given::Matrix(it, order)) if it.shape() == shape => Some(*order),
        _ => None,
    });
    let lines = (axis, order.unwrap_or(Order::RowMajor));
    let first = |job| Reducing::first(code, job, lines, Results::Finished(results));
    let on_gpu = |steps: &mut Steps| {
        let job = job.in_order_of(steps, model(&job, lines.1));
        plan::reduce(steps, first(job));
    };
    // SAFETY: the operands have one shape, there is a result for each line, and the caller vouches for the types.
    unsafe { call.run(on_gpu, || cpu::reduce(first(job))) }
}

/// A region of the job's shape that has this order.
fn model(job: &Job, order: Order) -> Region {
    let is_turned = order == Order::ColMajor;
    job.indices.t_if(is_turned).dense_at(0).t_if(is_turned)
}

/// A column that receives something for each line.
#[derive(Clone, Copy)]
enum Results {
    Finished(Region),
    /// The totals themselves, for a map.
    Totals(Region),
}

/// A function's reduction, whose operands have been turned as its first pass reads them.
#[derive(Clone, Copy)]
struct Reducing {
    code: &'static ReduceCode,
    job: Job,
    results: Results,
    /// The number of the first element of each line.
    firsts: Region,
}

impl Reducing {
    fn first(code: &'static ReduceCode, job: Job, (axis, order): (Axis, Order), results: Results) -> Pass<Self> {
        let reading = Reading::first(job.work(), order, axis, (code.commutes)());
        let (firsts, job) = (job.indices.t_if(axis == Axis::Cols), job.arranged(|it| it.t_if(reading.is_turned)));
        Pass { reading, work: Self { code, job, results, firsts } }
    }

    fn code(&self, reading: &Reading) -> &raw::Pass<Schedule> {
        match (reading.reads_totals, reading.is_across) {
            (true, _) => &self.code.totals,
            (_, true) => &self.code.across,
            _ => &self.code.along,
        }
    }

    fn arguments(&self, reading: &Reading, totals: Option<Region>) -> Arguments {
        let (dst, totals) = match self.results {
            Results::Finished(results) => (Some(results), totals),
            Results::Totals(results) => (None, totals.or(Some(results))),
        };
        let [dst, totals, earlier_totals, result_indices] =
            [dst, totals, Some(reading.src), Some(self.firsts)].map(|it| Region::lines_if_any(it).typed());
        Arguments { dst, totals, earlier_totals, result_indices, ..self.job.arguments() }
    }
}

impl Work for Reducing {
    fn batch(&self, reading: &Reading) -> (usize, usize) {
        let batch = self.code(reading).stage.batch;
        (batch.run_len, batch.runs)
    }

    fn total_bytes(&self) -> u64 {
        self.code.total_bytes
    }

    fn launch(&self, steps: &mut Steps, reading: &Reading, totals: Option<Region>, schedule: (Schedule, LaunchShape)) {
        launch(steps, &self.code(reading).stage, schedule, self.arguments(reading, totals));
    }

    unsafe fn on_host(&self, reading: &Reading, totals: Option<Region>) -> impl Fn(Part, u64) + Sync {
        let run = map::fastest_for(self.code(reading).on_host, &self.job);
        let arguments = self.arguments(reading, totals);
        // SAFETY: the trait's conditions.
        move |part, span| unsafe { run(&arguments, part, span) }
    }
}

/// The kernels of a reduction and then a map.
struct ThenMap {
    whole_lines: &'static Stage<Schedule>,
    reduce: &'static ReduceCode,
    map: &'static raw::Pass<Shape>,
}

impl ThenMap {
    /// # Safety
    /// The code is for the types of the operands and of `dst`.
    unsafe fn run(&self, lines: (Axis, Order), operands: List, dst: Output) -> Result<()> {
        let (mut call, dst) = Call::writing("reduce_then_map_from", dst);
        let job = Job::new(&mut call, operands, dst.shape(), Some(dst))?;
        // SAFETY: the regions have one shape, and the caller vouches for their types.
        unsafe { call.run(|steps| self.plan(steps, lines, job), || self.on_cpu(lines, job)) }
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
        let (rows, cols) = result_shape(axis, job.indices.shape());
        Region::dense(address, ((rows * cols) as u64, 1), self.reduce.total_bytes)
    }

    /// The reduction that leaves the totals at an address, and the map that reads them.
    fn in_two_passes(&self, address: u64, lines @ (axis, _): (Axis, Order), job: Job) -> (Pass<Reducing>, Job) {
        let (totals, Region { rows, cols, .. }) = (self.totals_at(address, axis, &job), job.indices);
        let stride = |of| if axis == of { totals.item_bytes } else { 0 };
        let spread = Region { rows, cols, row_stride: stride(Axis::Rows), col_stride: stride(Axis::Cols), ..totals };
        let mut then = job;
        then.totals = Some(spread);
        (Reducing::first(self.reduce, job, lines, Results::Totals(totals)), then)
    }
}
