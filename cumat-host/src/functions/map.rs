//! Maps.

use bytemuck::Pod;
use cumat_device::algorithm::map::Shape;
use cumat_device::function::Map;
use cumat_device::function::raw::{Loop, Pass};
use cumat_kernels::OnHost;

use super::Operands;
use super::job::{Job, launch};
use super::operands::List;
use crate::base::{Region, Result};
use crate::matrix::MatrixBase;
use crate::matrix::storage::StorageMut;
use crate::ops::copy::map::{blocks_on_cpu, grid, runs_down};
use crate::runtime::host::{fastest, for_each_block};
use crate::runtime::{Call, Output, Steps};

impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
    /// Sets each element to what a `#[map]` function of your own gives for the [`Operand`](super::Operand)s there.
    ///
    /// ```ignore
    /// #[map]
    /// pub fn add_scaled(x: f32, bias: f32, #[scalar] scale: f32) -> f32 {
    ///     x + scale * bias
    /// }
    ///
    /// y.map_from(&add_scaled, (&x, &bias_row, 0.5))?;
    /// y.map_from(&add_scaled, (InPlace, &bias_column, -1.0))?;
    /// ```
    ///
    /// [`cumat_device::function`] has the rules for such functions, and the repository's `docs/kernels.md` is a
    /// tutorial. It is fastest if all matrices have one storage order; otherwise some are copied to scratch memory.
    ///
    /// # Errors
    /// If an operand has another shape or device. On a GPU, if the PTX was built with another version of cumat.
    ///
    /// # Panics
    /// On the CPU, if the function does, as it may on an overflow in a debug build.
    #[doc(alias("zip_apply", "transform", "elementwise", "ElementwiseKernel"))]
    pub fn map_from<A: Operands<T>, F: Map<A::Parameters, T>>(
        &mut self,
        _function: &F,
        operands: A,
    ) -> Result<()> {
        // SAFETY: the function takes these operands, and gives `T`s.
        unsafe { map(F::MAP, operands.list(), self.output()) }
    }
}

/// # Safety
/// The code is for the types of the operands and of `dst`.
unsafe fn map(code: &Pass<Shape>, operands: List, dst: Output) -> Result<()> {
    let (mut call, dst) = Call::writing("map_from", dst);
    let job = Job::new(&mut call, operands, dst.shape(), Some(dst))?;
    // SAFETY: the regions have one shape, and the caller vouches for their types.
    unsafe { call.run(|steps| plan(steps, code, job), || on_cpu(code, job)) }
}

/// With lines that follow the destination's memory, and are as long as can be. Also gives those of the destination.
fn in_lines(code: &Pass<Shape>, mut job: Job) -> (Job, Region) {
    if !code.stage.has_position {
        // They would keep the columns of a column-major matrix from being joined.
        (job.indices.row_stride, job.indices.col_stride) = (0, 0);
    }
    let is_turned = runs_down(job.destination());
    let turned = job.arranged(|it| it.t_if(is_turned));
    let job = turned.as_one_line().unwrap_or(turned);
    (job, job.destination())
}

pub(super) fn plan(steps: &mut Steps, code @ Pass { stage, .. }: &Pass<Shape>, job: Job) {
    steps.scope(|steps| {
        let (job, dst) = in_lines(code, job.in_order_of(steps, job.destination()));
        let schedule = grid(steps.card, dst, (stage.batch.run_len, stage.batch.runs));
        launch(steps, stage, schedule, job.arguments());
    });
}

pub(super) unsafe fn on_cpu(code: &Pass<Shape>, job: Job) {
    let (job, dst) = in_lines(code, job);
    let (run, arguments) = (fastest_for(code.on_host, &job), job.arguments());
    // SAFETY: the CPU contract; each block belongs to one task.
    for_each_block(blocks_on_cpu(dst, job.is_contiguous()), |lines, items| unsafe {
        run(&arguments, (lines, items), 0)
    });
}

pub(super) fn fastest_for([general, fast]: [Loop; 2], job: &Job) -> Loop {
    fastest(&OnHost { general, fast }, job.is_contiguous())
}
