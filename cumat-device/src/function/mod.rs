//! Your functions of one element, which cumat runs over whole matrices: on a GPU, on the emulator and on the CPU.
//!
//! | Attribute | The function gives | Run it with `cumat`'s |
//! |---|---|---|
//! | [`map`](crate::map) | An element of the result | `map_from` |
//! | [`operator`](macro@crate::operator) | Two values, combined | `reduce`, `scan` |
//! | [`reduce`](crate::reduce) | A line's result, from its [total](crate::combine) | `reduce_from` |
//! | [`reduce_then_map`](crate::reduce_then_map) | An element, from its operands and the total of its line | `reduce_then_map_from` |
//! | [`scan`](crate::scan) | An element, from the total up to it | `scan_from` |
//! | [`filter`](crate::filter) | Whether an element is kept | `filter`, `filter_positions` |
//!
//! The repository's `docs/kernels.md` is a tutorial, which begins with the `build.rs` that these need.
//!
//! # Parameters
//!
//! | Parameter | A call passes | The function gets |
//! |---|---|---|
//! | `x: T` | A matrix of `T`, or a row or a column that is to be repeated | One element |
//! | `#[scalar] x: T` | A `T` | That value |
//! | `at: Position` | Nothing | The element's [`Position`] |
//!
//! A call passes up to eight. They, the total and the result are any `Pod` of 1 to 32 bytes.
//!
//! # Generics
//!
//! A function is compiled for each type that it may be called with. `T: Float` stands for all four floats.
//! Otherwise list the types, as in `#[map(T = [i32, i64])]`. A shorter list builds sooner.
//!
//! # What a function may do
//!
//! It may call any `no_std` code. It is called in no fixed order, and may be called several times for an element.
//! `cumat-builder` refuses one that can panic or recurse, that indexes a local array by a variable, or that uses
//! [`thread`](crate::thread), [`warp`](crate::warp) or [`block`](crate::block).
//!
//! An operator that is not associative, or a function that gives different results for the same values, gives
//! unspecified results, but never undefined behaviour: no address depends on either.

mod arguments;
mod batch;
mod body;
mod built;
mod code;
mod declare;
mod loops;
mod position;
mod stages;

pub use arguments::Each;
pub use code::{Filter, Map, Reduce, ReduceThenMap, Scan};
pub use position::Position;

/// What the attributes expand to, and what `cumat` launches. It is not a stable API.
#[doc(hidden)]
pub mod raw {
    pub use super::arguments::{Arguments, Launch, MAX_PARAMETERS, Parameters, Slot};
    pub use super::batch::Batch;
    pub use super::body::{Body, Values, Words, commutes, words};
    pub use super::built::{Built, Index, LIBRARY, Ptx, check_sizes, layout};
    pub use super::code::{BagPass, FilterCode, Pass, ReduceCode, ScanCode, Stage};
    pub use super::loops::*;
    pub use super::position::Frame;
    pub use super::stages::*;
}
