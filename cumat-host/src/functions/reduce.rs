//! Reductions.

use bytemuck::Pod;
use cumat_device::algorithm::reduce::Schedule;
use cumat_device::function::raw::{self, Arguments, Part, ReduceCode};
use cumat_device::function::{Each, Reduce};

use super::bags::OverBags;
use super::job::{Job, check_aligned, common_shape, launch};
use super::operands::sealed::Apart;
use super::operands::{Given, List, list_of};
use super::{Operands, map};
use crate::base::{Axis, Order, Region, Result, counted};
use crate::driver::LaunchShape;
use crate::indices::Over;
use crate::matrix::storage::StorageMut;
use crate::matrix::{Matrix, MatrixBase};
use crate::ops::reduce::pass::{Pass, Reading, Work};
use crate::ops::reduce::results::sealed::{Gives, Reduces, Subject};
use crate::ops::reduce::{Reduction, cpu, fitted, plan, segmented};
use crate::runtime::{Call, Output, Steps};

impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
    /// Sets this row or column to what a `#[reduce]` function of your own gives for each line of its
    /// [`Operand`](super::Operand)s. Over [bags](Over), this matrix has a row for each.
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
    /// The total of an empty line or bag is the operator's identity. Unless the operator commutes, values are combined in
    /// their order, which over [`Axis::All`] is row after row. Results are batch-invariant, as those of
    /// [`reduce`](Self::reduce) are, by the storage order of the first operand that is not repeated.
    ///
    /// # Errors
    /// As for [`map_from`](Self::map_from), if this matrix has not one element for each result, or if bags
    /// [do not suit](crate::Bags#checks) the rows.
    #[doc(alias("transform_reduce", "map_reduce", "ReductionKernel"))]
    pub fn reduce_from<'a, A: Operands<Apart>, F: Reduce<A::Parameters, T>>(
        &mut self,
        over: impl Into<Over<'a>>,
        _function: &F,
        operands: A,
    ) -> Result<()> {
        // SAFETY: the function takes these operands, and gives `T`s.
        unsafe { reduce("reduce_from", F::REDUCE, over.into(), operands.list(), self.output()) }
    }
}

impl<T: Pod, F: Reduce<(Each<T>,), T>> Reduction<T> for &F {
    type Output = Matrix<T>;
}

impl<T: Pod, F: Reduce<(Each<T>,), T>> Gives<T, T, 1> for &F {}

#[allow(private_interfaces, reason = "the trait is sealed")]
impl<T: Pod, F: Reduce<(Each<T>,), T>> Reduces<T> for &F {
    fn check(&self, Subject { operation, src, over, .. }: Subject) -> Result<()> {
        over.bags.map_or(Ok(()), |bags| bags.check_end(operation, counted::BAG_ROWS, src.nrows()))
    }

    unsafe fn run(&self, subject: Subject, (dst, _): (Output, Option<Output>)) -> Result<()> {
        let operands = list_of([Given::Matrix(subject.src, subject.order)].into_iter());
        // SAFETY: the function takes and gives `T`s, for which the caller vouches.
        unsafe { reduce(subject.operation, F::REDUCE, subject.over, operands, dst) }
    }
}

/// # Safety
/// The code is for the types of the operands and of `dst`.
unsafe fn reduce(
    operation: &'static str,
    code: &'static ReduceCode,
    over: Over,
    operands: List,
    dst: Output,
) -> Result<()> {
    let ((mut call, dst), shape) = (Call::writing(operation, dst), common_shape(&operands));
    let job = Job::new(&mut call, operands, shape, None)?;
    let results = fitted(&call, "the destination", (over, shape), dst)?;
    check_aligned(&call, results)?;
    let order = operands.iter().find_map(|given| match given {
        Some(Given::Matrix(it, order)) if it.shape() == shape => Some(*order),
        _ => None,
    });
    let order = order.unwrap_or(Order::RowMajor);
    let is_turned = order == Order::ColMajor;
    let model = job.indices.t_if(is_turned).dense_at(0).t_if(is_turned);
    let segments =
        over.bags.map(|it| it.read_segments(&mut call, counted::BAG_ROWS, shape.0)).transpose()?;
    // SAFETY: the operands have one shape, there is a place for each result, and the caller vouches for the types.
    unsafe {
        if let Some(segments) = segments {
            let pass = |job: Job| {
                let arguments = Arguments { dst: results.as_lines().typed(), ..job.arguments() };
                OverBags {
                    code: &code.bags,
                    problem: segmented::problem(segments, model),
                    arguments,
                }
            };
            return call.run(
                |steps| pass(job.in_order_of(steps, model)).plan(steps),
                || pass(job).on_cpu(true),
            );
        }
        let first =
            |job| Reducing::first(code, job, (over.lines, order), Results::Finished(results));
        let on_gpu = |steps: &mut Steps| {
            let job = job.in_order_of(steps, model);
            plan::reduce(steps, first(job));
        };
        call.run(on_gpu, || cpu::reduce(first(job)))
    }
}

/// A column that receives something for each line.
#[derive(Clone, Copy)]
pub(super) enum Results {
    Finished(Region),
    /// The totals themselves, for a map.
    Totals(Region),
}

/// A function's reduction, whose operands have been turned as its first pass reads them.
#[derive(Clone, Copy)]
pub(super) struct Reducing {
    code: &'static ReduceCode,
    job: Job,
    results: Results,
    /// The number of the first element of each line.
    firsts: Region,
}

impl Reducing {
    pub fn first(
        code: &'static ReduceCode,
        job: Job,
        (axis, order): (Axis, Order),
        results: Results,
    ) -> Pass<Self> {
        let reading = Reading::first(job.work(), order, axis, (code.commutes)());
        let (firsts, job) =
            (job.indices.t_if(axis == Axis::Cols), job.arranged(|it| it.t_if(reading.is_turned)));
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
            [dst, totals, Some(reading.src), Some(self.firsts)]
                .map(|it| Region::lines_if_any(it).typed());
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

    fn launch(
        &self,
        steps: &mut Steps,
        reading: &Reading,
        totals: Option<Region>,
        schedule: (Schedule, LaunchShape),
    ) {
        launch(steps, &self.code(reading).stage, schedule, self.arguments(reading, totals));
    }

    unsafe fn on_host(
        &self,
        reading: &Reading,
        totals: Option<Region>,
    ) -> impl Fn(Part, u64) + Sync {
        let run = map::fastest_for(self.code(reading).on_host, &self.job);
        let arguments = self.arguments(reading, totals);
        // SAFETY: the trait's conditions.
        move |part, span| unsafe { run(&arguments, part, span) }
    }
}
