//! Calling the driver, and explaining its failures.

use std::ffi::CStr;
use std::fmt;

use super::{OLD_DRIVER_REMEDY, api};
use crate::base::Fault;

/// Calls a driver function, giving `Result<(), Status>`. One that is marked `optional` fails with
/// [`code::NOT_FOUND`] if the driver lacks it.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        super::Status::check(stringify!($function), (super::api::get().$function)($($argument),*))
    };
    (optional $function:ident($($argument:expr),*)) => {{
        let code = super::api::get().$function.map(|function| function($($argument),*));
        super::Status::check(stringify!($function), code.unwrap_or(super::code::NOT_FOUND))
    }};
}

/// The values of `CUresult` that cumat tells apart.
pub(crate) mod code {
    pub const INVALID_VALUE: i32 = 1;
    pub const OUT_OF_MEMORY: i32 = 2;
    pub const STUB_LIBRARY: i32 = 34;
    pub const NO_DEVICE: i32 = 100;
    pub const UNSUPPORTED_PTX_VERSION: i32 = 222;
    pub const NOT_FOUND: i32 = 500;
    pub const NOT_READY: i32 = 600;
    pub const ILLEGAL_ADDRESS: i32 = 700;
    pub const LAUNCH_TIMEOUT: i32 = 702;
    pub const ASSERT: i32 = 710;
    /// The first of the ways in which a kernel can crash, which end with the next.
    pub const HARDWARE_STACK_ERROR: i32 = 714;
    pub const LAUNCH_FAILED: i32 = 719;
    pub const SYSTEM_DRIVER_MISMATCH: i32 = 803;
    pub const STREAM_CAPTURE_IMPLICIT: i32 = 906;
}

/// A failed call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Status {
    pub function: &'static str,
    pub code: i32,
}

impl Status {
    #[inline]
    pub fn check(function: &'static str, code: i32) -> Result<(), Self> {
        if code == 0 { Ok(()) } else { Err(Self { function, code }) }
    }

    /// The fault of a call that needs memory. `bytes` is zero if only the driver knows how much.
    pub fn needing(self, bytes: usize, memory: &'static str) -> Fault {
        match self.code {
            code::OUT_OF_MEMORY => Fault::OutOfMemory { bytes, memory },
            _ => self.into(),
        }
    }

    fn name(&self) -> Option<&'static str> {
        let mut name = std::ptr::null();
        // SAFETY: the pointer is to a live variable. On success the driver gives a static C string.
        unsafe {
            let is_known = (api::get().cuGetErrorName)(self.code, &raw mut name) == 0;
            is_known.then(|| CStr::from_ptr(name).to_str().ok())?
        }
    }

    pub fn advice(&self) -> Option<&'static str> {
        Some(match self.code {
            code::OUT_OF_MEMORY => "the GPU's memory is full; free some, or end what else uses it",
            code::STUB_LIBRARY => {
                "libcuda is the toolkit's stub; take its folder out of LD_LIBRARY_PATH, \
                 and install the NVIDIA driver"
            }
            code::NO_DEVICE => "no GPU is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES",
            code::SYSTEM_DRIVER_MISMATCH => {
                "the driver's library and kernel module differ; reboot, or reinstall the driver"
            }
            code::UNSUPPORTED_PTX_VERSION | code::NOT_FOUND => OLD_DRIVER_REMEDY,
            code::LAUNCH_TIMEOUT => {
                "a kernel in this process outlasted the display's watchdog, and the GPU is unusable \
                 until the process restarts; use smaller calls, or a GPU that drives no display"
            }
            code::ILLEGAL_ADDRESS
            | code::ASSERT
            | code::HARDWARE_STACK_ERROR..=code::LAUNCH_FAILED => {
                "a kernel in this process has faulted, and the GPU is unusable until it restarts"
            }
            _ => return None,
        })
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name().unwrap_or("error");
        write!(f, "{} failed with {name} ({})", self.function, self.code)?;
        self.advice().map_or(Ok(()), |advice| write!(f, ": {advice}"))
    }
}

impl From<Status> for String {
    fn from(status: Status) -> Self {
        status.to_string()
    }
}

impl From<Status> for Fault {
    fn from(status: Status) -> Self {
        Self::Device(status.into())
    }
}
