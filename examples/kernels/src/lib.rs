//! Two kernels, as a user would write them. Their PTX is committed, in `ptx/`.

#![no_std]
#![forbid(unsafe_code)]

mod neighbours;
mod optimiser;

pub use neighbours::sample_neighbours;
pub use optimiser::adagrad;
