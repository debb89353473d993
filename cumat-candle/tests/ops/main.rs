//! Every test body, on the CPU and on both kinds of CUDA device. Expected values come from plain loops,
//! or from candle's own operations on the CPU.

#[macro_use]
mod support;

mod add;
mod bag;
mod draw;
mod names;
mod order;
mod scan;
mod sets;
mod sharing;
mod tables;
