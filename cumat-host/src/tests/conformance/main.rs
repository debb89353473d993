//! One suite for every device. Each result is compared with a plain loop on the host.

use cumat::{Device, Emulation};

/// Runs each function on every device.
macro_rules! conformance {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn cpu() -> cumat::Result<()> {
                super::$test(&cumat::Device::cpu())
            }

            #[test]
            fn emulated() -> cumat::Result<()> {
                super::$test(&cumat::Device::emulated(cumat::Emulation::new().seed(1)))
            }

            #[test]
            fn emulated_small_tiles() -> cumat::Result<()> {
                super::$test(&crate::small_tiles(2))
            }

            #[test]
            #[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU and the cuda feature")]
            fn cuda() -> cumat::Result<()> {
                super::$test(&cumat::Device::cuda(0)?)
            }
        }
    )+};
}

mod alignment;
mod case;
mod cast;
mod columns;
mod concat;
mod dlpack;
mod format;
mod gather;
mod hard_inputs;
mod huge;
mod in_flight;
mod interop;
mod limits;
mod loader;
mod matrix;
#[path = "../model/mod.rs"]
mod model;
mod ndarray;
mod pack;
mod pageable;
mod programs;
mod sample;
mod scan;
mod scatter;
mod search;
mod streams;
mod sums;
mod support;

fn small_tiles(seed: u64) -> Device {
    Device::emulated(Emulation::new().seed(seed).small_tiles())
}
