//! Move, order and sum the rows of matrices on NVIDIA GPUs, from safe Rust.
//!
//! ```
//! use cumat::{Device, Matrix, Scan};
//!
//! let device = Device::cuda_or_cpu()?;
//! let table = Matrix::from_slice(&device, (3, 2), &[1, 2, 3, 4, 5, 6])?;
//! let batch = table.gather_rows(&[2, 0])?;
//! let sums = batch.prefix_sum(Scan::along_rows())?;
//! assert_eq!(sums.to_vec()?, [5, 11, 1, 3]);
//! # Ok::<(), cumat::Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | pick a GPU, or the CPU | [`Device`] |
//! | hold data, and view parts of it | [`Matrix`], [`HostMatrix`], [`MatrixBase`], [`Layout`] |
//! | gather rows, on the device or from the host | [`MatrixBase::gather_rows`], [`Indices`] |
//! | fetch from a plain slice or a memory map | [`MatrixBase::gather_rows_from_slice`] |
//! | iterate over shuffled minibatches | [`Loader`], [`Spliced`] |
//! | write rows by index, or cache them | [`MatrixBase::scatter_rows`], [`MatrixBase::scatter_along_rows`], [`CachedTable`] |
//! | keep the least or the greatest of rows by index | [`MatrixBase::scatter_reduce_rows`] |
//! | add rows by index, or pool them | [`MatrixBase::scatter_add_rows`], [`MatrixBase::gather_rows_pooled`] |
//! | sort rows, or take their largest | [`MatrixBase::sort`], [`MatrixBase::argsort`], [`MatrixBase::top_k`], [`MatrixBase::argmax`], [`MatrixBase::take_along_rows`] |
//! | find distinct or nonzero values, and count them | [`MatrixBase::unique`], [`MatrixBase::nonzero`], [`MatrixBase::bincount`], [`Matrix::arange`] |
//! | group by key, and gather or pad ragged rows | [`MatrixBase::group_by`], [`Bags`], [`MatrixBase::gather_bags`], [`MatrixBase::pad_bags`] |
//! | send tokens to experts, and bring them back | [`MatrixBase::dispatch_rows`], [`Blocks`], [`MatrixBase::combine_rows`] |
//! | reduce along an axis, or take a softmax | [`MatrixBase::reduce`], [`op`], [`Axis`], [`MatrixBase::softmax`] |
//! | convert between number types | [`MatrixBase::cast`] |
//! | scale and cast floats on their way | [`MatrixBase::gather_rows_scaled`], [`PackPlan::pack_scaled`] |
//! | keep rows in `fp8`, 8 bits or 4, and convert them as they move | [`Quantised`], [`MatrixBase::quantise`] |
//! | take running sums, products or extremes, or run a recurrence | [`MatrixBase::scan`], [`MatrixBase::prefix_sum`], [`MatrixBase::recurrence`], [`Scan`] |
//! | search sorted rows, or sample by weight | [`MatrixBase::search_sorted`], [`MatrixBase::sample`] |
//! | draw tokens from logits, or make random numbers | [`MatrixBase::draw`], [`Draw`], [`Random`], [`MatrixBase::fill_uniform`] |
//! | penalise, mask, speculate, or get log-probabilities | [`Draw`], [`LogProbs`], [`MatrixBase::log_probs`] |
//! | join and split | [`concat_rows`], [`concat_cols`], [`MatrixBase::split_rows`], [`PackPlan`] |
//! | map, reduce, scan or filter by a function of your own | [`MatrixBase::map_from`], [`MatrixBase::reduce_from`], [`MatrixBase::reduce_then_map_from`], [`MatrixBase::scan_from`], [`MatrixBase::filter`] |
//! | launch a kernel of your own | [`Function`] |
//! | overlap work, or await it | [`Stream`], [`Completion`] |
//! | replay a step with one launch | [`Graph`] |
//! | use several devices | [`MatrixBase::to_device`], [`HostMatrix::share`] |
//! | share memory, streams and CUDA graphs with other libraries | [`MatrixBase::lend`], [`ForeignView`], [`Stream::adopt`] |
//!
//! Operations check their arguments, enqueue their work and return. One that makes a new matrix has an
//! `_into` form that writes to yours; the others change the matrix that they are called on. Bad input
//! gives an [`Error`] and changes nothing. If only the device can see it, the error is [late](Error#late-errors).
//!
//! # Features
//!
//! The default build reaches the GPU, by loading the NVIDIA driver when one is first asked for.
//!
//! - `cuda`: links the driver through rust-cuda's `cust` instead, and adds views of its buffers. A
//!   program built with it needs the driver to start.
//! - `emulator`: a device that runs the GPU kernels on the CPU, for tests.
//! - `dlpack`: `into_dlpack` and `from_dlpack`, which exchange matrices with PyTorch and others.
//! - `ndarray`: `from_ndarray` and `to_ndarray`, for ndarray 0.17.

// The reference lists methods in the order of their modules, so operations come before accessors.
mod ops;

mod base;
mod driver;
mod functions;
mod indices;
mod interop;
mod launch;
mod loader;
mod matrix;
mod runtime;
#[cfg(any(test, doctest))]
mod tests;

pub use base::number::{Numeric, Real};
pub use base::{Axis, Error, FromVecError, IntoShapeError, Layout, Order, Result, Shape};
pub use bytemuck::Pod;
#[cfg(feature = "emulator")]
pub use driver::emulator::{Counts, Emulation};
pub use float8::F8E4M3;
pub use functions::{InPlace, Operand, Operands};
pub use half::{bf16, f16};
pub use indices::{AsIndices, Bags, FloatIndex, Indices, IntegerIndex, Lenient, Over};
#[cfg(feature = "dlpack")]
pub use interop::DlpackElement;
pub use interop::{ForeignView, ForeignViewMut, Imports, Loan};
pub use launch::{Argument, Arguments, Function, Grid, SharedLen, Signature};
pub use loader::{Batch, Loader, LoaderOptions, PageableTable, Spliced, Tables};
pub use matrix::{
    AsView, AsViewMut, HostMatrix, Matrix, MatrixBase, SharedHostMatrix, View, ViewMut,
};
pub use ops::copy::scaled::Castable;
pub use ops::experts::combine::CombineWeights;
pub use ops::experts::dispatch::{Blocks, Dispatched, Shares};
pub use ops::pack::concat::{concat_cols, concat_cols_into, concat_rows, concat_rows_into};
pub use ops::pack::{Align, PackPlan};
pub use ops::reduce::{MeanAndVariance, ReduceInto, Reduction, op};
pub use ops::rows::cached::CachedTable;
pub use ops::rows::quantised::{Packed, Per, Quantised, Scales};
pub use ops::sampling::draw::{Draw, LogProbs, Logit, PerRow, Scoring};
pub use ops::sampling::random::{Random, Uniform};
pub use ops::sampling::sample::Weight;
pub use ops::scan::nonzero::MaskElement;
pub use ops::scan::{Scan, Scannable, Summable};
pub use ops::sort::bags::Ranked;
pub use ops::sort::bincount::Countable;
pub use ops::sort::group_by::Grouped;
pub use ops::sort::search::{Searchable, Side};
pub use ops::sort::unique::Unique;
pub use ops::sort::{Direction, Sortable};
pub use ops::sums::gradient::{Gradient, KeySums, Update};
pub use ops::sums::pool::Pool;
pub use ops::sums::scatter_reduce::Scatterable;
pub use runtime::{Completion, Device, Graph, MemoryUsage, Stream};

/// What a [`Quantised`] table is made of. Programs name these only to be generic over all such tables.
pub mod quantised {
    pub use crate::ops::rows::quantised::{Code, Codes, CodesMut, Format};
}

/// The kinds of [`MatrixBase`]: who owns the elements, and who may write them.
///
/// Programs name these only to be generic over all kinds. [`AsView`] is usually simpler for that.
pub mod storage {
    pub use crate::interop::kinds::{Foreign, ForeignMut};
    pub use crate::matrix::storage::{
        Exclusive, Mapped, Owned, Owner, PageLocked, Shared, Storage, StorageMut,
    };
}
