//! What holds for every operation that is registered in `ops`.

mod allocations;
mod failures;
mod graphs;
mod hard_inputs;
mod in_flight;
mod kernels;
mod programs;
mod stress;
