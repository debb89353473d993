//! A `no_std` crate around a module of cumat's tests, for `cargo xtask ptx`.

#![no_std]

#[path = "../src/tests/launch/kernels.rs"]
pub mod kernels;
