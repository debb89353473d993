//! The work that the benchmarks time, all through cumat's public API.
//!
//! A [`Workload`] is plain data: an operation and the sizes of its operands. It can say how many bytes it
//! moves, describe itself to the Python peers, and prepare a [`Job`] to be timed.

pub mod cases;
pub mod clock;
mod data;
pub mod operations;
pub mod sweep;
pub mod twist;
mod workloads;

pub use data::Element;
pub use workloads::{Job, Step, Workload};
