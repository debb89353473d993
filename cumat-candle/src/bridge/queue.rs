//! The stream on which candle works, as cumat sees it.

use std::ops::Deref;

use candle_core::{Device, Tensor};
use cumat::Stream;

use crate::error::{Result, named, refuse};

/// Where this thread's work on one of candle's devices goes.
///
/// Whatever is made on `stream` must be dropped before the queue is, or be [kept](Self::keep).
#[derive(Clone)]
pub(crate) struct Queue {
    pub stream: Stream,
    /// It owns the CUDA stream, so it is dropped last.
    pub device: Device,
}

impl Queue {
    pub fn of(device: &Device) -> Result<Self> {
        let stream = match device {
            Device::Cpu => cumat::Device::cpu().stream().clone(),
            #[cfg(feature = "cuda")]
            Device::Cuda(device) => super::cuda::adopted_stream(device)?,
            #[cfg(not(feature = "cuda"))]
            Device::Cuda(_) => {
                refuse!("the device is a GPU; turn on cumat-candle's `cuda` feature")
            }
            Device::Metal(_) => refuse!("cumat does not run on Metal; move the tensor to the CPU"),
        };
        Ok(Self { stream, device: device.clone() })
    }

    pub fn check_device(&self, tensor: &Tensor) -> Result<()> {
        let (found, expected) = (tensor.device(), &self.device);
        if !found.same_device(expected) {
            refuse!("a tensor is on {found:?}, not on {expected:?}; move it with `to_device`");
        }
        Ok(())
    }

    /// Lets something that was made on the stream outlive the call.
    pub fn keep<T>(&self, value: T) -> Kept<T> {
        Kept { value, _queue: self.clone() }
    }
}

pub(crate) struct Kept<T> {
    value: T,
    /// Dropped after the value.
    _queue: Queue,
}

impl<T> Deref for Kept<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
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
