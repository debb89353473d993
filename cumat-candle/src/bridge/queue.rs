//! The stream on which candle works, as cumat sees it.

use std::cell::Cell;
use std::time::{Duration, Instant};

use candle_core::{Device, Tensor};
use cumat::{Imports, Stream};

use crate::error::{Error, Result, named, refuse};

/// Where this thread's work on one of candle's devices goes.
pub(crate) struct Queue {
    pub stream: Stream,
    pub device: Device,
    /// For views that are used on this stream alone.
    pub(super) imports: Imports,
}

impl Queue {
    pub fn of(device: &Device) -> Result<Self> {
        let (stream, imports) = match device {
            Device::Cpu => {
                let cpu = cumat::Device::cpu();
                (cpu.stream().clone(), Imports::new(&cpu)?)
            }
            #[cfg(feature = "cuda")]
            Device::Cuda(device) => super::cuda::adopted_stream(device)?,
            #[cfg(not(feature = "cuda"))]
            Device::Cuda(_) => {
                refuse!("the device is a GPU; turn on cumat-candle's `cuda` feature")
            }
            Device::Metal(_) => refuse!("cumat does not run on Metal; move the tensor to the CPU"),
        };
        Ok(Self { stream, device: device.clone(), imports })
    }

    /// For a call that can have a late error. It may return that of an earlier one, so that a loop which never
    /// calls [`check`] still fails.
    pub fn checked(device: &Device) -> Result<Self> {
        thread_local! {
            static NEXT: Cell<Option<Instant>> = const { Cell::new(None) };
        }
        let (queue, start) = (Self::of(device)?, Instant::now());
        if NEXT.get().is_some_and(|next| start < next) {
            return Ok(queue);
        }
        let result = queue.stream.check();
        // That takes longer the more is queued. It gets a hundredth of the time, but runs at least each second.
        NEXT.set(Some(start + Duration::from_secs(1).min(100 * start.elapsed())));
        match result {
            // It is being captured.
            Ok(()) | Err(cumat::Error::InvalidStream { .. }) => Ok(queue),
            Err(error) => Err(Error::whole(error)),
        }
    }

    pub fn check_device(&self, tensor: &Tensor) -> Result<()> {
        let (found, expected) = (tensor.device(), &self.device);
        if !found.same_device(expected) {
            refuse!("a tensor is on {found:?}, not on {expected:?}; move it with `to_device`");
        }
        Ok(())
    }
}

/// The device on which cumat runs the work of one of candle's.
///
/// Use it to [load all kernels](cumat::Device::load_kernels) at start-up, or to
/// [give scratch memory back](cumat::Device::release_unused_memory).
///
/// # Errors
/// If cumat cannot run there.
pub fn cumat_device(device: &Device) -> candle_core::Result<cumat::Device> {
    named("cumat_device", || Ok(Queue::of(device)?.stream.device()))
}

/// This thread's stream on one of candle's devices, as a home for [`Bags`](cumat::Bags) and cumat's own matrices.
///
/// # Errors
/// If cumat cannot run there.
pub fn cumat_stream(device: &Device) -> candle_core::Result<Stream> {
    named("cumat_stream", || Ok(Queue::of(device)?.stream))
}

/// Returns the [late error](cumat::Error#late-errors) of any call or replay that has finished on this thread's stream, such
/// as an index that a GPU found out of range. It does not wait.
///
/// candle's own reads cannot return such an error. So call this after one, and before you use what it has read.
///
/// ```
/// use candle_core::{Device, Tensor};
/// use cumat_candle::{CumatOps, Pool, check};
///
/// let device = Device::cuda_if_available(0)?;
/// let (table, indices) = (Tensor::new(&[[1f32], [2.0]], &device)?, Tensor::new(&[0u32, 7], &device)?);
/// // The CPU gives the error at the call.
/// let sum = table.embedding_bag(&indices, Pool::sum()).and_then(|sum| sum.to_vec1::<f32>());
/// assert!(sum.and_then(|_| check(&device)).is_err());
/// # Ok::<(), candle_core::Error>(())
/// ```
///
/// # Errors
/// That error, once. Also if the stream is being captured.
pub fn check(device: &Device) -> candle_core::Result<()> {
    named("check", || Queue::of(device)?.stream.check().map_err(Error::whole))
}
