//! A `no_std` crate around some modules of cumat's tests, for `cargo xtask ptx`.

#![no_std]

#[path = "../src/tests/launch/arithmetic_kernels.rs"]
pub mod arithmetic_kernels;
#[path = "../src/tests/launch/filter_kernels.rs"]
pub mod filter_kernels;
#[path = "../src/tests/launch/functions.rs"]
pub mod functions;
#[path = "../src/tests/launch/handover_kernels.rs"]
pub mod handover_kernels;
#[path = "../src/tests/launch/kernels.rs"]
pub mod kernels;
#[path = "../src/tests/launch/maths_kernels.rs"]
pub mod maths_kernels;
#[path = "../src/tests/launch/poll_kernels.rs"]
pub mod poll_kernels;
#[path = "../src/tests/launch/reduce_kernels.rs"]
pub mod reduce_kernels;
#[path = "../src/tests/launch/runs_kernels.rs"]
pub mod runs_kernels;
#[path = "../src/tests/launch/scan_kernels.rs"]
pub mod scan_kernels;
