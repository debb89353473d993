//! Kernels of the user's own, launched under the same ordering as cumat's.

mod arguments;
mod grid;
mod ptx;

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;

pub use arguments::{Argument, Arguments, SharedLen, Signature};
use cumat_device::{Entry, Kernel};
pub use grid::Grid;

use crate::base::{Error, Fault, Result, Rule, check_limit};
use crate::driver::{Step, UserKernel, UserLaunch};
use crate::runtime::{Call, Device, Steps};
use arguments::Packed;

/// A kernel of your own, loaded on a device. `S` is the tuple of its parameters' types.
///
/// ```
/// # use cumat::{Device, Function, Grid, Matrix};
/// # fn example(ptx: &str) -> cumat::Result<()> {
/// // In a `no_std` crate, which `cumat-builder` compiles to `ptx`:
/// use cumat_device::prelude::*;
///
/// #[kernel]
/// pub fn scale(values: ViewMut<f32>, factor: f32) {
///     let col = thread::index_1d();
///     if let Some(value) = values.get(0, col) {
///         values.store(0, col, value * factor);
///     }
/// }
///
/// // On the host:
/// let device = Device::cuda(0)?;
/// let function = Function::load(&device, &scale, ptx)?;
/// let mut values = Matrix::from_slice(&device, (1, 3), &[1.0, 2.0, 3.0])?;
/// // SAFETY: each thread has an element of its own.
/// unsafe { function.launch(Grid::new(1, 32), (&mut values, 2.0))? };
/// assert_eq!(values.to_vec()?, [2.0, 4.0, 6.0]);
/// # Ok(())
/// # }
/// ```
///
/// Loading may wait for all work on the GPU, so do it once, before a loop or a capture. The code stays loaded
/// until the device is closed, so a function may be dropped while its launches are queued or in a graph.
#[doc(alias("RawKernel", "CudaFunction", "Module"))]
pub struct Function<S> {
    device: Device,
    name: String,
    kernel: UserKernel,
    /// Whether it is written with `cumat-device`, whose grids and shared memory have rules of their own.
    is_rust: bool,
    /// Its name in errors, if it takes a note for reporting an index that is outside.
    reports_as: Option<&'static str>,
    signature: PhantomData<fn(S)>,
}

impl<S: Signature> Function<S> {
    /// Loads a `#[kernel]`, given PTX that `cumat-builder` has made of its crate. A GPU compiles and
    /// runs that kernel's part of the PTX, and the emulator runs the Rust.
    ///
    /// # Errors
    /// On the CPU device, which runs no kernels. If the PTX has no such kernel, or one with other parameters,
    /// as stale PTX may. If the driver cannot compile it, with the driver's log.
    pub fn load(device: &Device, kernel: &Kernel<S>, ptx: &str) -> Result<Self> {
        Self::new(
            "Function::load",
            device,
            kernel.name(),
            &ptx::module_of(ptx, kernel.name()),
            Some(kernel.entry),
        )
    }

    /// Loads the entry point `name` of PTX from elsewhere, such as nvcc or `cuda_builder`, on a GPU.
    ///
    /// ```no_run
    /// # use cumat::{Device, Function};
    /// # let (device, ptx) = (Device::cuda(0)?, "");
    /// // extern "C" __global__ void saxpy(size_t n, float a, const float *x, float *y)
    /// let saxpy = Function::<(usize, f32, *const f32, *mut f32)>::from_ptx(&device, "saxpy", ptx)?;
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// A slice in a `cuda_std` kernel is two parameters: a pointer and a `usize`.
    ///
    /// # Errors
    /// As for [`load`](Self::load), and on the emulator. Only the number and the sizes of the parameters are
    /// checked, since PTX says no more of them.
    pub fn from_ptx(device: &Device, name: &str, ptx: &str) -> Result<Self> {
        Self::new("Function::from_ptx", device, name, ptx, None)
    }

    fn new(
        operation: &'static str,
        device: &Device,
        name: &str,
        ptx: &str,
        entry: Option<Entry>,
    ) -> Result<Self> {
        let Some(gpu) = device.stream().gpu() else {
            let reason = "the CPU device runs no kernels; use a GPU, or `Device::emulated`".into();
            return Err(Error::InvalidOption { operation, reason });
        };
        let declared = ptx::check_entry(ptx, name, S::SIZES).map_err(Fault::InvalidPtx);
        let kernel = match gpu.load_user(name, ptx, entry) {
            // The driver's log explains broken PTX best, but not a missing kernel.
            Err(log @ Fault::InvalidPtx(_)) => Err(log),
            loaded => declared.and_then(|has_note| Ok((loaded?, has_note))),
        };
        let (kernel, has_note) = kernel.map_err(|fault| fault.during(operation))?;
        // Like the code, the name is never freed.
        let reports_as =
            has_note.then(|| entry.map_or_else(|| &*String::from(name).leak(), |it| it.name));
        let (device, name, is_rust) = (device.clone(), name.into(), entry.is_some());
        Ok(Self { device, name, kernel, is_rust, reports_as, signature: PhantomData })
    }

    /// Queues the kernel, with a tuple of one [`Argument`] for each parameter. A grid of no blocks does nothing.
    ///
    /// It runs on the home stream of its first `&mut` matrix, or else on the device's own. Like any operation,
    /// it follows earlier writes of its matrices, and earlier reads of the `&mut` ones. It can be captured in
    /// a graph.
    ///
    /// # Safety
    /// On a GPU, with this grid and these arguments:
    ///
    /// - The PTX is that of a kernel whose parameters are `S`.
    /// - Its threads do not race, read no shared memory that they have not written, and all reach each barrier
    ///   and each warp function.
    /// - It touches only the elements of its matrices, and writes only those of the `&mut` ones. A `#[kernel]`
    ///   with no `unsafe` code cannot do otherwise.
    ///
    /// On the emulator, a launch of such a `#[kernel]` is always sound. The next wait for the device reports a
    /// mistake as an [`Error::Device`] that names the kernel, the thread and the line.
    ///
    /// # Errors
    /// If a matrix is on another device, or is passed as a pointer and is not contiguous and row-major. If the
    /// grid or the shared memory is more than the kernel or the GPU takes. On a GPU, an index outside a view or
    /// a `Shared` is a [late error](Error#late-errors).
    pub unsafe fn launch(&self, grid: Grid, arguments: impl Arguments<S>) -> Result<()> {
        // SAFETY: the caller vouches for the kernel.
        unsafe { self.launch_packed(grid, arguments.pack()?) }
    }
}

const LAUNCH: &str = "Function::launch";

impl<S> Function<S> {
    unsafe fn launch_packed(&self, grid: Grid, packed: Packed) -> Result<()> {
        let own = self.device.stream();
        let mut matrices = packed.matrices.iter();
        matrices.try_for_each(|(matrix, _)| own.check_same_device(LAUNCH, matrix.stream))?;
        let UserKernel { code, max_threads, max_shared_bytes } = self.kernel;
        let (blocks, threads) = grid.check(max_threads, self.is_rust)?;
        let shared_bytes =
            grid.shared_bytes.max(if self.is_rust { packed.shared_bytes } else { 0 });
        check_limit(LAUNCH, "bytes of shared memory", max_shared_bytes as usize, shared_bytes)?;
        if packed.has_shared && !self.is_rust {
            let reason = "only a `#[kernel]` takes a `SharedLen`; use `Grid::shared_bytes`".into();
            return Err(Error::InvalidOption { operation: LAUNCH, reason });
        }
        if blocks.contains(&0) {
            return Ok(());
        }

        let Packed { mut words, mut starts, matrices, .. } = packed;
        let rule = self.reports_as.map(|kernel| Rule::Inside { kernel, threads: threads[0] });
        starts.extend(rule.map(|_| words.len()));
        words.push(0);
        let (words, starts, shared_bytes) = (RefCell::new(words), &starts, shared_bytes as u32);
        let plan = |steps: &mut Steps| {
            let words = &mut *words.borrow_mut();
            *words.last_mut().expect("the note has a word") = steps.note(rule).address;
            steps.push(Step::LaunchUser(&UserLaunch {
                code,
                blocks,
                threads,
                shared_bytes,
                words,
                starts,
            }));
        };
        let written = matrices.iter().find(|&&(_, write)| write);
        let call = Call::on(LAUNCH, written.map_or(own, |(matrix, _)| matrix.stream));
        let accesses = matrices.iter().filter_map(|(matrix, write)| matrix.access(*write));
        // SAFETY: the matrices are on this GPU, and the written ones are mutably borrowed. The caller vouches
        // that the kernel touches nothing else.
        unsafe { call.run_with_parts(accesses, plan) }
    }
}

impl<S> Clone for Function<S> {
    fn clone(&self) -> Self {
        Self { device: self.device.clone(), name: self.name.clone(), ..*self }
    }
}

impl<S> fmt::Debug for Function<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Function").field("name", &self.name).field("device", &self.device).finish()
    }
}
