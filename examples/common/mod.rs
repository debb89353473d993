//! What the examples share.

pub mod array;

use cumat::{Device, Emulation};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum DeviceKind {
    Cpu,
    Cuda,
    Emulated,
}

/// Opens the chosen device, or else the best that the machine has, and prints which it is.
pub fn open_device(kind: Option<DeviceKind>) -> cumat::Result<Device> {
    let device = match kind {
        // Tests use a GPU only when the `cuda` feature asks for one.
        None if cfg!(all(test, feature = "cuda")) => Device::cuda(0)?,
        None if cfg!(test) => Device::cpu(),
        None => Device::cuda_or_cpu()?,
        Some(DeviceKind::Cpu) => Device::cpu(),
        Some(DeviceKind::Cuda) => Device::cuda(0)?,
        Some(DeviceKind::Emulated) => Device::emulated(Emulation::new()),
    };
    println!("device: {device}");
    Ok(device)
}
