//! Functions and kernels, as a user would write them. Their PTX is committed, in `ptx/`.

#![no_std]
#![forbid(unsafe_code)]

pub mod functions;
mod neighbours;
mod optimiser;
pub mod paging;
pub mod routing;

pub use neighbours::sample_neighbours;
pub use optimiser::adagrad;
