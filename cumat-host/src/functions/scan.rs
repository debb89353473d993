//! Scans.

use bytemuck::Pod;
use cumat_device::algorithm::scan::Method;
use cumat_device::function::raw::{Arguments, ScanCode};
use cumat_device::function::{self, Each};

use super::Operands;
use super::bags::OverBags;
use super::job::{Job, launch};
use super::operands::{Given, List, list_of};
use crate::base::{Axis, Order, Result, check_shape};
use crate::indices::Over;
use crate::matrix::MatrixBase;
use crate::matrix::storage::StorageMut;
use crate::ops::scan::bags::turn_down;
use crate::ops::scan::{Scan, Scannable, Scans, cpu, plan, read_bags};
use crate::runtime::{Call, Input, Output, Steps};

impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
    /// Sets each element to what a `#[scan]` function of your own gives for the total of its
    /// [`Operand`](super::Operand)s up to there. It goes as [`scan`](Self::scan) does, so also within bags.
    ///
    /// ```ignore
    /// #[scan]
    /// pub fn moving_average(x: f32, #[scalar] decay: f32) -> f32 {
    ///     let steps: Affine = combine!(compose, Affine { a: decay, b: (1.0 - decay) * x });
    ///     steps.b
    /// }
    ///
    /// smooth.scan_from(Axis::Rows, &moving_average, (&x, 0.9))?;
    /// ```
    ///
    /// Values that the [`Scan`] meets earlier are on the operator's left, and an exclusive one starts with the
    /// identity. The same values, shape and storage orders give the same bits on the same kind of device.
    ///
    /// # Errors
    /// As for [`map_from`](Self::map_from), if a layout does not allow [`Axis::All`](Scan), or if bags
    /// [do not suit](crate::Bags#checks) the lines.
    #[doc(alias("transform_inclusive_scan", "associative_scan"))]
    pub fn scan_from<'a, A: Operands<T>, F: function::Scan<A::Parameters, T>>(
        &mut self,
        scan: impl Into<Over<'a, Scan>>,
        _function: &F,
        operands: A,
    ) -> Result<()> {
        // SAFETY: the function takes these operands, and gives `T`s.
        unsafe { run("scan_from", F::SCAN, scan.into(), operands.list(), self.output()) }
    }
}

impl<T: Pod, U, F: function::Scan<(Each<T>,), U>> Scannable<&F, U> for T {}

#[allow(private_interfaces, reason = "the trait is sealed")]
impl<T: Pod, U, F: function::Scan<(Each<T>,), U>> Scans<&F, U> for T {
    unsafe fn run(
        operation: &'static str,
        scan: Over<Scan>,
        src: Input,
        dst: Output,
    ) -> Result<()> {
        // Otherwise it could be repeated.
        check_shape(operation, "the destination", src.shape(), dst.shape())?;
        let operands = list_of([Given::Matrix(src, Order::RowMajor)].into_iter());
        // SAFETY: the function takes `T`s and gives `U`s, for which the caller vouches.
        unsafe { run(operation, F::SCAN, scan, operands, dst) }
    }
}

/// # Safety
/// The code is for the types of the operands and of `dst`.
unsafe fn run(
    operation: &'static str,
    code: &'static ScanCode,
    over @ Over { lines: scan, .. }: Over<Scan>,
    operands: List,
    dst: Output,
) -> Result<()> {
    let (mut call, dst) = Call::writing(operation, dst);
    let job = Job::new(&mut call, operands, dst.shape(), Some(dst))?;
    let job = if scan.axis == Axis::All { job.in_one_line(operation)? } else { job };
    let arguments = |job: Job| Arguments { is_exclusive: scan.exclusive.into(), ..job.arguments() };
    if let Some(segments) = read_bags(&mut call, over, job.destination().shape())? {
        let pass = |job: Job| {
            let (turn, problem) = turn_down(scan, segments, job.destination());
            OverBags { code: &code.bags, problem, arguments: arguments(job.arranged(turn)) }
        };
        let on_gpu =
            |steps: &mut Steps| pass(job.in_order_of(steps, job.destination())).plan(steps);
        // SAFETY: as below, and the bags have been checked against the lines.
        return unsafe { call.run(on_gpu, || pass(job).on_cpu(false)) };
    }
    let in_lines = |job: Job| {
        let (turn, is_along) = scan.lines(job.destination());
        let job = job.arranged(turn);
        (arguments(job), job.destination(), is_along)
    };
    let on_gpu = |steps: &mut Steps| {
        let (arguments, lines, is_along) = in_lines(job.in_order_of(steps, job.destination()));
        let schedule = plan::schedule(steps, lines, (is_along, false), (code.sizes)());
        let [short, long, across, narrow, serial] = &code.methods;
        let stage = match schedule.0.method() {
            Method::Short => short,
            Method::Long => long,
            Method::Across => across,
            Method::Narrow => narrow,
            Method::Serial => serial,
            Method::Overlapping => unreachable!("the plan was not asked to overlap"),
        };
        launch(steps, stage, schedule, arguments);
    };
    let on_cpu = || {
        let (arguments, lines, is_along) = in_lines(job);
        // SAFETY: the CPU contract; each scan belongs to one task.
        cpu::for_each_task(lines, is_along, |scans, len| unsafe {
            (code.on_host)(&arguments, is_along, scans, len)
        });
    };
    // SAFETY: the regions have one shape, and the caller vouches for their types.
    unsafe { call.run(on_gpu, on_cpu) }
}
