//! The executor. Every operation reaches its device through a [`Call`].

use std::iter::empty;

use super::gpu::{Access, Gpu, Stage, Work, recorder};
use super::{Bound, Input, Needs, Output, Places, Steps, Stream};
use crate::base::limits::MAX_BLOCKS;
use crate::base::{Fault, Region, Result, Shape, check_shape};
use crate::driver::Step;

/// The most operands that a call names one by one, which a draw with every option has.
const MAX_OPERANDS: usize = 25;

/// The most operands whose values it has checked.
const MAX_BOUNDS: usize = 2;

/// One operation on its way to a device.
///
/// Naming an operand checks its device, declares the access, and gives the region that a plan works
/// on. The ordering with other streams, the empty case, the choice of the CPU, the scratch memory and
/// the name in errors all follow from that.
pub(crate) struct Call<'a> {
    pub operation: &'static str,
    pub stream: &'a Stream,
    accesses: [Option<Access>; MAX_OPERANDS],
    operands: usize,
    bounds: [Option<Bound>; MAX_BOUNDS],
    writes_any_byte: bool,
    /// Whether the host fills or reads an operand, which the replay of a graph would not repeat.
    involves_host: bool,
}

/// What an operation's CPU code returns: nothing, unless it can fail.
pub(crate) trait Outcome {
    fn into_result(self) -> Result<(), Fault>;
}

impl Outcome for () {
    fn into_result(self) -> Result<(), Fault> {
        Ok(())
    }
}

impl Outcome for Result<(), Fault> {
    fn into_result(self) -> Self {
        self
    }
}

impl<'a> Call<'a> {
    /// A call that runs on `stream`.
    pub fn on(operation: &'static str, stream: &'a Stream) -> Self {
        let accesses = [const { None }; MAX_OPERANDS];
        Self {
            operation,
            stream,
            accesses,
            operands: 0,
            bounds: [None; MAX_BOUNDS],
            writes_any_byte: false,
            involves_host: false,
        }
    }

    /// A call that writes `dst`, and runs on its home stream.
    pub fn writing(operation: &'static str, dst: Output<'a>) -> (Self, Region) {
        let mut call = Self::on(operation, dst.stream);
        call.declare(dst.access(true));
        call.writes_any_byte = !dst.region.is_empty();
        (call, dst.region)
    }

    pub fn read(&mut self, input: Input<'a>) -> Result<Region> {
        self.stream.check_same_device(self.operation, input.stream)?;
        self.declare(input.access(false));
        Ok(input.region)
    }

    /// The call may read it too.
    pub fn write(&mut self, output: Output<'a>) -> Result<Region> {
        self.stream.check_same_device(self.operation, output.stream)?;
        self.declare(output.access(true));
        self.writes_any_byte |= !output.region.is_empty();
        Ok(output.region)
    }

    /// Reads or writes a staging buffer, and returns its address.
    pub fn stage(&mut self, stage: &'a Stage, write: bool) -> u64 {
        self.declare(Some(stage.access(write)));
        self.writes_any_byte |= write;
        self.involves_host = true;
        stage.address()
    }

    /// Has the device check integers that the call reads. A failure is a late error.
    pub fn require(&mut self, bound: Bound) {
        self.bounds[self.bounds.iter().flatten().count()] = Some(bound);
    }

    /// Runs the plan even if the outputs have no bytes, because it checks its inputs.
    pub fn run_even_if_empty(&mut self) {
        self.writes_any_byte = true;
    }

    fn declare(&mut self, access: Option<Access>) {
        self.accesses[self.operands] = access;
        self.operands += 1;
    }

    pub fn check_shape(&self, operand: &str, expected: Shape, found: Region) -> Result<()> {
        check_shape(self.operation, operand, expected, found.shape())
    }

    /// Queues `plan` on a GPU, or runs `on_cpu`. Neither is called if the outputs have no bytes, but
    /// bounds are checked even then.
    ///
    /// # Safety
    /// Both touch only their scratch memory and the regions that this call has given out, and write
    /// only its outputs. Each launch meets its kernel's launch contract.
    pub unsafe fn run<R: Outcome>(
        self,
        plan: impl Fn(&mut Steps),
        on_cpu: impl FnOnce() -> R,
    ) -> Result<()> {
        let result = match self.stream.gpu() {
            Some(gpu) => self.submit_alone(gpu, &plan),
            None => match recorder::check_closed().and_then(|()| self.check_on_cpu()) {
                Ok(()) if self.writes_any_byte => on_cpu().into_result(),
                checked => checked,
            },
        };
        result.map_err(|fault| fault.during(self.operation))
    }

    /// For a call with nothing to do but to check its bounds.
    pub fn check_bounds(mut self) -> Result<()> {
        self.writes_any_byte = false;
        // SAFETY: neither touches anything.
        unsafe { self.run(|_| {}, || ()) }
    }

    /// Like [`Call::run`], for steps that exist only on a GPU.
    pub unsafe fn run_on_gpu(self, plan: impl Fn(&mut Steps)) -> Result<()> {
        // SAFETY: the caller vouches for the plan.
        unsafe { self.run::<()>(plan, || unreachable!("the caller has found a GPU")) }
    }

    /// Like [`Call::run_on_gpu`], with any number of further operands, of which some byte is to be moved.
    ///
    /// # Safety
    /// As for `run`, with the bytes of `parts` too. They are on this call's device and, where they
    /// are written, exclusive.
    pub unsafe fn run_with_parts(
        self,
        parts: impl Iterator<Item = Access>,
        plan: impl Fn(&mut Steps),
    ) -> Result<()> {
        let gpu = self.stream.gpu().expect("the caller has found a GPU");
        let result = self.submit(gpu, parts, &plan);
        result.map_err(|fault| fault.during(self.operation))
    }

    /// Not generic, so that all operations share one copy.
    fn submit_alone(&self, gpu: &Gpu, plan: &dyn Fn(&mut Steps)) -> Result<(), Fault> {
        let mut bounds = self.bounds.iter().flatten();
        match self.writes_any_byte {
            true => self.submit(gpu, empty(), plan),
            false if bounds.any(|it| !it.entries.is_empty()) => self.submit(gpu, empty(), &|_| {}),
            false => Ok(()),
        }
    }

    fn check_on_cpu(&self) -> Result<(), Fault> {
        // SAFETY: the entries are among the call's inputs, which on the CPU are host memory.
        self.bounds.iter().flatten().try_for_each(|bound| unsafe { bound.check_on_cpu() })
    }

    fn submit(
        &self,
        gpu: &Gpu,
        parts: impl Iterator<Item = Access>,
        plan: &dyn Fn(&mut Steps),
    ) -> Result<(), Fault> {
        let plan = &|steps: &mut Steps| {
            self.bounds.iter().flatten().for_each(|&bound| steps.require(bound));
            plan(steps);
        };
        let work = Work {
            operation: self.operation,
            needs: rehearse(gpu, plan)?,
            can_be_captured: !self.involves_host,
            enqueue: &|stream, places| {
                // SAFETY: the plan touches only what is declared below, which the GPU has ordered,
                // and the places that it asked for. Its kernels are loaded.
                let mut enqueue = |step: Step| unsafe { gpu.driver.enqueue(stream, step) };
                Steps::run(&gpu.card, places, plan, &mut enqueue).map(drop)
            },
        };
        let operands = self.accesses[..self.operands].iter().flatten().cloned();
        gpu.submit(self.stream.id(), parts.chain(operands), &work)
    }
}

/// Runs a plan without queuing it, to check its grids and load its kernels before anything is written
/// or locked.
pub(super) fn rehearse(gpu: &Gpu, plan: &dyn Fn(&mut Steps)) -> Result<Needs, Fault> {
    Steps::run(&gpu.card, Places::ANY, plan, &mut |step| {
        let Step::Launch { module, grid, .. } = step else { return Ok(()) };
        let found = grid.blocks as usize;
        if found > MAX_BLOCKS {
            return Err(Fault::TooMany { what: "blocks of GPU threads", limit: MAX_BLOCKS, found });
        }
        gpu.load(module, grid.threads)
    })
}
