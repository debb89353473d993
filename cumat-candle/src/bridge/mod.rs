//! Tensors as cumat's operands, and its results as tensors. All `unsafe` code is in here.

mod computed;
#[cfg(feature = "cuda")]
mod cuda;
mod element;
mod integers;
pub(crate) mod lines;
mod output;
mod queue;
mod read;

pub(crate) use computed::{Computed, Partial};
pub(crate) use element::{Element, Number, for_dtype, unsupported_dtype};
pub(crate) use output::Output;
pub(crate) use queue::Queue;
pub use queue::cumat_device;
