//! Devices, and how to open them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, Weak};

use cumat_kernels::MODULES;

use super::gpu::Gpu;
use super::{Stream, host};
use crate::base::{Error, Fault, Result, lock};
use crate::driver::cuda::{self, Unavailable};
#[cfg(feature = "emulator")]
use crate::driver::emulator::{Counts, Emulation};
use crate::driver::{Card, Driver};

/// A GPU, or the CPU standing in for one. Clones are handles to the same device.
///
/// Every device has the same operations and the same errors, and none falls back to another.
/// Whatever was created on a device keeps it open, so things can be dropped in any order.
#[derive(Clone, PartialEq, Eq)]
pub struct Device {
    stream: Stream,
}

/// The memory that cumat holds for one device: see [`Device::memory_usage`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// GPU memory: matrices, indices, the tables of plans, and each stream's scratch.
    pub device_bytes: usize,
    /// Page-locked host memory: [`HostMatrix`](crate::HostMatrix) elements, and staging buffers.
    pub page_locked_bytes: usize,
}

/// What all handles to one device share.
pub(crate) struct Context {
    name: String,
    /// `None` for the CPU, which finishes each operation before it returns.
    gpu: Option<Gpu>,
}

impl Context {
    pub fn gpu(&self) -> Option<&Gpu> {
        self.gpu.as_ref()
    }
}

impl Device {
    pub(crate) fn from_context(context: Arc<Context>) -> Self {
        Self { stream: Stream::own(context) }
    }

    /// A new device on a driver of its own.
    pub(crate) fn on_driver(
        name: String,
        driver: Arc<dyn Driver>,
        card: Card,
    ) -> Result<Self, Fault> {
        Ok(Self::from_context(Arc::new(Context { name, gpu: Some(Gpu::new(driver, card)?) })))
    }

    /// GPU 0 if the machine has one, and the CPU if it has no NVIDIA driver or no visible GPU.
    ///
    /// ```
    /// println!("running on {}", cumat::Device::cuda_or_cpu()?);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Unavailable`], if a driver is there but does not work, or the GPU cannot be used.
    /// With `CUDA_VISIBLE_DEVICES` set to nothing, a working driver hides its GPUs.
    pub fn cuda_or_cpu() -> Result<Self> {
        match open_cuda(0) {
            Err(Unavailable::NoGpu(_)) => Ok(Self::cpu()),
            result => result.map_err(|cause| unavailable(0, cause)),
        }
    }

    /// The CPU. Large operations use a thread for each core, or `RAYON_NUM_THREADS`.
    pub fn cpu() -> Self {
        static CPU: LazyLock<Arc<Context>> =
            LazyLock::new(|| Arc::new(Context { name: "cpu".into(), gpu: None }));
        Self::from_context(CPU.clone())
    }

    /// The CUDA GPU with this number, through its primary context, which other libraries share.
    /// Opening a GPU twice gives the same device. The first call loads the driver.
    ///
    /// # Errors
    /// [`Error::Unavailable`], with the cause: no driver, no such GPU, one older than Turing (sm_75),
    /// or a driver older than CUDA 11.8.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        open_cuda(ordinal).map_err(|cause| unavailable(ordinal, cause))
    }

    /// A new emulated GPU, which runs the real kernels on the CPU. It is slow, and meant for tests.
    #[cfg(feature = "emulator")]
    pub fn emulated(emulation: Emulation) -> Self {
        use std::sync::atomic::{AtomicUsize, Ordering};

        static OPENED: AtomicUsize = AtomicUsize::new(0);
        let name = format!("emulated:{}", OPENED.fetch_add(1, Ordering::Relaxed));
        let (emulator, card) = emulation.connect();
        Self::on_driver(name, Arc::new(emulator), card).expect("a new emulator has had no fault")
    }

    /// Runs `work`, and returns what all threads have meanwhile asked this emulated GPU to do. A real one would
    /// wait and launch as often, so a test can show that a step never waits.
    ///
    /// Run the step once beforehand, since its first calls take scratch memory. The emulator keeps no dropped
    /// matrix for reuse, so each new one is an allocation.
    ///
    /// ```
    /// # use cumat::{Device, Emulation, Matrix};
    /// let device = Device::emulated(Emulation::new());
    /// let mut matrix = Matrix::<f32>::zeros(&device, (2, 3))?;
    /// let counts = device.count(|| matrix.fill(1.0))?;
    /// assert_eq!((counts.waits, counts.launches, counts.allocations), (0, 1, 0));
    /// assert_eq!(device.count(|| matrix.wait())?.waits, 1);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `work` fails, or the device is not emulated.
    #[cfg(feature = "emulator")]
    pub fn count<E: From<Error>>(&self, work: impl FnOnce() -> Result<(), E>) -> Result<Counts, E> {
        let counts = || {
            self.stream.gpu().and_then(|gpu| gpu.driver.counts()).ok_or_else(|| {
                Error::InvalidOption {
                    operation: "Device::count",
                    reason: format!("{self} counts nothing; use `Device::emulated`"),
                }
            })
        };
        let before = counts()?;
        work()?;
        Ok(counts()?.since(before))
    }

    /// The device's own stream: the home of matrices that are given no other.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// Waits for the work queued so far on all of the device's streams.
    ///
    /// # Errors
    /// If that work failed.
    pub fn synchronize(&self) -> Result<()> {
        let result = self.stream.gpu().map_or(Ok(()), Gpu::synchronize);
        result.map_err(|fault| fault.during("Device::synchronize"))
    }

    /// Compiles and loads every kernel now, on all cores, so that no later call does.
    ///
    /// Otherwise a kernel is loaded at its first use, and that call waits for all work on the GPU,
    /// other libraries' included. Call this at start-up if some of that work waits for other
    /// processes, as NCCL's does, or if the first step's latency counts. The driver keeps what it has
    /// compiled on disk, so only the first run on a machine is slow.
    ///
    /// A program that calls this carries every kernel's PTX, and not only that of the operations it uses.
    ///
    /// # Errors
    /// If the kernels do not fit in memory, or the device has failed.
    pub fn load_kernels(&self) -> Result<()> {
        let (Some(gpu), failure) = (self.stream.gpu(), OnceLock::new()) else { return Ok(()) };
        host::threads::for_each(MODULES.len() as u64, &|kernel| {
            if failure.get().is_none()
                && let Err(fault) = gpu.load(MODULES[kernel as usize], 0)
            {
                let _ = failure.set(fault);
            }
        });
        failure.into_inner().map_or(Ok(()), |fault| Err(fault.during("Device::load_kernels")))
    }

    /// The bytes that cumat holds for this device now. It does not wait for queued work.
    ///
    /// A matrix stops counting when it is dropped, though the driver may keep its memory for reuse.
    /// On the CPU both counts are always zero: its matrices are ordinary heap memory.
    ///
    /// ```
    /// # #[cfg(feature = "emulator")] {
    /// # use cumat::{Device, Emulation, Matrix};
    /// # let device = Device::emulated(Emulation::new());
    /// let matrix = Matrix::<f32>::from_slice(&device, (1, 2), &[1.0, 2.0])?;
    /// device.release_unused_memory()?; // the upload's staging buffer
    /// let usage = device.memory_usage();
    /// assert_eq!((usage.device_bytes, usage.page_locked_bytes), (8, 0));
    /// # }
    /// # Ok::<(), cumat::Error>(())
    /// ```
    pub fn memory_usage(&self) -> MemoryUsage {
        self.stream.gpu().map(Gpu::memory_usage).unwrap_or_default()
    }

    /// Waits for all queued work, and gives back all that is kept for reuse: the memory of dropped
    /// matrices, scratch memory, idle staging buffers, and what CUDA graphs that are gone had kept.
    ///
    /// A GPU keeps up to an eighth of its memory for reuse. Call this if another library needs it.
    ///
    /// # Errors
    /// If the queued work failed.
    pub fn release_unused_memory(&self) -> Result<()> {
        let Some(gpu) = self.stream.gpu() else {
            host::release_scratch();
            return Ok(());
        };
        let result = gpu.release_unused_memory().and_then(|()| gpu.synchronize());
        result.map_err(|fault| fault.during("Device::release_unused_memory"))
    }
}

fn open_cuda(ordinal: usize) -> Result<Device, Unavailable> {
    static OPEN: Mutex<BTreeMap<usize, Weak<Context>>> = Mutex::new(BTreeMap::new());
    let mut open = lock(&OPEN);
    if let Some(context) = open.get(&ordinal).and_then(Weak::upgrade) {
        return Ok(Device::from_context(context));
    }
    let (driver, properties) = cuda::connect(ordinal)?;
    let name = format!("cuda:{ordinal} ({})", properties.name);
    let device = Device::on_driver(name, Arc::new(driver), properties.card)
        .map_err(|fault| Unavailable::Unusable(fault.during("set-up").to_string()))?;
    open.insert(ordinal, Arc::downgrade(device.stream.context()));
    Ok(device)
}

fn unavailable(ordinal: usize, cause: Unavailable) -> Error {
    let (Unavailable::NoGpu(reason) | Unavailable::Unusable(reason)) = cause;
    Error::Unavailable { device: format!("cuda:{ordinal}"), reason }
}

/// Whatever takes a stream also takes a device, and uses its own.
impl AsRef<Stream> for Device {
    fn as_ref(&self) -> &Stream {
        &self.stream
    }
}

/// The device's name, such as `cuda:0 (NVIDIA H100 80GB HBM3)`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.stream.context().name)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.stream.context().name).finish()
    }
}
