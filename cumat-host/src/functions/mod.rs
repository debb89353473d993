//! Users' functions, such as those with `#[map]`. Their kernels are compiled in the user's crate, and launched by the
//! plans of cumat's own operations.
//!
//! A function's trait vouches that its kernels have the parameters and the result that it names, and an operand's
//! trait gives the parameter that it fits. So once the shapes are checked here, every launch is sound.

mod bags;
mod filter;
mod job;
mod map;
mod operands;
mod reduce;
mod reduce_then_map;
mod scan;

pub use operands::{InPlace, Operand, Operands};
