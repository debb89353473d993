//! Everything that kernels ask of the hardware, under cuda_std's names where it has them.
//!
//! Each intrinsic has two bodies: its PTX, and a call to the emulator.

// With neither a GPU nor the emulator, the bodies ignore their arguments.
#![cfg_attr(not(any(target_arch = "nvptx64", feature = "emulator")), allow(unused))]

mod bytes;
mod float;
mod memory;
mod overlap;
#[cfg(target_arch = "nvptx64")]
mod ptx_access;
mod thread;

pub use bytes::*;
pub use float::*;
pub use memory::*;
pub use overlap::*;
pub use thread::*;
