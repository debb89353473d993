//! Every test body, on the CPU and on both kinds of CUDA device. Expected values come from plain loops,
//! or from candle's own operations on the CPU.

#[macro_use]
mod support;

mod add;
mod bags;
mod draw;
mod embedding;
mod experts;
#[cfg(feature = "cuda")]
mod graphs;
mod lend;
mod names;
mod order;
mod scan;
mod server;
mod sets;
mod sharing;
mod tables;
