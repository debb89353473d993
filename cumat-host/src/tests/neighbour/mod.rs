//! Another library in the process, which calls the driver itself in GPU 0's primary context.

// No test uses all of it.
#![allow(dead_code)]

#[cfg(feature = "cuda")]
mod cuda;

#[cfg(feature = "cuda")]
#[allow(unused_imports)]
pub use cuda::{capture_a_graph_during, run_a_kernel_that_traps};

#[cfg(not(feature = "cuda"))]
pub fn run_a_kernel_that_traps() {
    unreachable!("no CUDA device opens without the feature")
}

#[cfg(not(feature = "cuda"))]
pub fn capture_a_graph_during<R>(_: impl FnOnce() -> R) -> R {
    unreachable!("no CUDA device opens without the feature")
}
