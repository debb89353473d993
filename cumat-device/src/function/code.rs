//! What the host has of a function: a trait for each algorithm, and through that its kernels.

use super::arguments::Launch;
use super::batch::Batch;
use super::built::Ptx;
use super::loops::{BagLoop, FilterLoop, Loop, ScanLoop};
use super::stages::Filtering;
use crate::Kernel;
use crate::algorithm::map::Shape;
use crate::algorithm::{bags, reduce, scan};

/// One kernel of a function.
pub struct Stage<S> {
    /// Its name, and its code for the emulator.
    pub kernel: Kernel<Launch<S>>,
    /// Its code for a GPU.
    pub ptx: &'static Ptx,
    /// What it was compiled for.
    pub batch: Batch,
    /// Whether it reads the elements' numbers.
    pub has_position: bool,
}

/// A kernel, and the loop that does the same on the CPU.
pub struct Pass<S> {
    /// For a GPU.
    pub stage: Stage<S>,
    /// For any operands, and for contiguous ones.
    pub on_host: [Loop; 2],
}

/// The same over bags.
pub struct BagPass {
    /// For a GPU.
    pub stage: Stage<bags::Schedule>,
    /// For a [`Plan`](bags::Plan).
    pub sizes: fn() -> bags::Sizes,
    /// For the CPU.
    pub on_host: BagLoop,
}

/// The kernels of a reduction.
pub struct ReduceCode {
    /// Reads elements, along lines.
    pub along: Pass<reduce::Schedule>,
    /// Reads elements, across lines.
    pub across: Pass<reduce::Schedule>,
    /// Reads the totals that either has left.
    pub totals: Pass<reduce::Schedule>,
    /// Reads elements, in bags.
    pub bags: BagPass,
    /// The size of a total.
    pub total_bytes: u64,
    /// Whether the operator does.
    pub commutes: fn() -> bool,
}

/// The kernels of a scan.
pub struct ScanCode {
    /// One for each [`Method`](scan::Method) but the overlapping one, in their order.
    pub methods: [Stage<scan::Schedule>; 5],
    /// For a [`Plan`](scan::Plan).
    pub sizes: fn() -> scan::Sizes,
    /// For the CPU.
    pub on_host: ScanLoop,
    /// Within bags.
    pub bags: BagPass,
}

/// The kernels of a filter.
pub struct FilterCode {
    /// Gives the first operand's elements.
    pub values: Stage<Filtering>,
    /// Gives their positions.
    pub positions: Stage<Filtering>,
    /// Either, on the CPU.
    pub on_host: FilterLoop,
}

macro_rules! traits {
    ($($(#[$doc:meta])+ $name:ident, $message:literal { $($field:ident: $code:ty),+ })+) => {$(
        $(#[$doc])+
        ///
        /// `P` is the tuple of its parameters, with an [`Each`](super::Each) for each matrix.
        ///
        /// # Safety
        /// Only the attribute implements it, which ties the function to its PTX.
        #[diagnostic::on_unimplemented(
            message = $message,
            note = "pass a reference to a matrix for each `Each`, and a value for each scalar",
            note = "a generic function takes only the types that its attribute lists"
        )]
        pub unsafe trait $name<P, U> {
            $(
                #[doc(hidden)]
                const $field: &'static $code;
            )+
        }
    )+};
}

traits! {
    /// A [`map`](crate::map) that gives `U`s.
    Map, "`{Self}` is not a `#[map]` from `{P}` to `{U}`" { MAP: Pass<Shape> }
    /// A [`reduce`](crate::reduce) or an [`operator`](macro@crate::operator) that gives `U`s.
    Reduce, "`{Self}` is not a `#[reduce]` or an `#[operator]` from `{P}` to `{U}`" { REDUCE: ReduceCode }
    /// A [`reduce_then_map`](crate::reduce_then_map) that gives `U`s.
    ReduceThenMap, "`{Self}` is not a `#[reduce_then_map]` from `{P}` to `{U}`" {
        WHOLE_LINES: Stage<reduce::Schedule>, REDUCE: ReduceCode, MAP: Pass<Shape>, MAP_BAGS: [BagPass; 2]
    }
    /// A [`scan`](crate::scan) or an [`operator`](macro@crate::operator) that gives `U`s.
    Scan, "`{Self}` is not a `#[scan]` or an `#[operator]` from `{P}` to `{U}`" { SCAN: ScanCode }
    /// A [`filter`](crate::filter) of `U`s, which are its first parameter's.
    Filter, "`{Self}` is not a `#[filter]` of `{P}`" { FILTER: FilterCode }
}
