//! [`Driver`](super::Driver) on the CUDA driver API.

#[macro_use]
mod status;
mod api;
mod assemble;
mod context;
pub(crate) mod decompress;
mod driver;
mod graph;
mod interop;
mod launch;
#[cfg(not(feature = "cuda"))]
mod library;
mod modules;
mod pool;
mod properties;
pub(crate) mod specialise;

pub(crate) use driver::Cuda;
#[cfg(all(test, feature = "emulator"))]
pub(crate) use pool::Reserve;
pub(crate) use properties::Properties;
pub(crate) use status::{Status, code};

const OLD_DRIVER_REMEDY: &str = "install NVIDIA driver 520 or later";

/// Why a GPU cannot be opened, in words.
#[derive(Debug)]
pub(crate) enum Unavailable {
    /// The machine has no driver, or the driver sees no GPU.
    NoGpu(String),
    Unusable(String),
}

impl From<Status> for Unavailable {
    fn from(status: Status) -> Self {
        match status.code {
            code::NO_DEVICE => Self::NoGpu(status.into()),
            _ => Self::Unusable(status.into()),
        }
    }
}

/// A new driver for the GPU with this number.
pub(crate) fn connect(ordinal: usize) -> Result<(Cuda, Properties), Unavailable> {
    api::load()?;
    let (device, visible) = properties::find(ordinal)?;
    let properties = Properties::query(device)?;
    properties.check().map_err(Unavailable::Unusable)?;
    Ok((Cuda::new(device, visible, &properties)?, properties))
}
