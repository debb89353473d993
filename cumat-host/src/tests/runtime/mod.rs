//! Devices, streams, memory and threads.

mod adoption;
pub mod completion;
mod cuda;
mod devices;
mod emulator;
mod executor;
mod graphs;
#[cfg(target_os = "linux")]
mod process;
mod reuse;
pub mod streams;
mod turns;
mod uses;
