//! Sharing memory and streams with other libraries.

#[cfg(feature = "cuda")]
mod cust;
#[cfg(feature = "dlpack")]
mod dlpack;
mod graphs;
pub mod lending;
#[cfg(feature = "ndarray")]
mod ndarray;
mod owners_graph;
mod page_locked;
mod per_thread;
#[cfg(feature = "dlpack")]
mod strides;
