//! Runs small kernels on the emulator, and compares each layer with plain loops.

mod block;
mod divisor;
mod emulator;
mod float;
mod look_back;
#[cfg(target_os = "linux")]
mod out_of_memory;
mod print;
mod search;
mod select;
mod support;
mod tiles;
mod warp;
