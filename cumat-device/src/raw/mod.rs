//! The layers that cumat's own kernels are written in, with raw addresses and no checks on a GPU. They are
//! not a stable API: `cumat` pins this crate's exact version.
//!
//! Each layer uses only those above it in this table.
//!
//! | Layer | Gives |
//! |---|---|
//! | [`intrinsics`] | Thread numbers, barriers, shuffles, votes, loads, stores and atomics. |
//! | [`number`], [`real`] | Widening and rounding, exponentials and logarithms. They work on the CPU too. |
//! | [`convert`] | Conversions between any two number types, likewise. |
//! | [`words`] | Any plain value as 32-bit words. |
//! | [`note`] | Reports of bad input, for the host. |
//! | [`tiling`] | How a matrix is cut into a rectangle for each block. |
//! | [`shared`] | Typed shared memory. |
//! | [`warp`] | Load, store, reduce, scan, vote and rank, among 32 threads. |
//! | [`search`] | Binary search by a thread, and a wider one by several lanes. |
//! | [`block`] | The same as `warp` for a block, and its histogram, selection and sort. |
//! | [`look_back`] | A scan among the blocks of one launch. |
//!
//! Grids and blocks have one dimension. A kernel must not be able to panic, and every function
//! that it calls must be `#[inline(always)]`; the builder checks both. Some large ones are inlined only
//! for a GPU, so that the emulator's kernels share them and compile sooner.
//!
//! ```
//! use bytemuck::{Pod, Zeroable};
//! use cumat_device::raw::block::BlockScan;
//! use cumat_device::raw::intrinsics::{load, store, thread_idx_x};
//! use cumat_device::operator::Max;
//! use cumat_device::raw::shared::SharedLayout;
//! use cumat_device::{Params, kernels};
//!
//! #[repr(C)]
//! #[derive(Clone, Copy, Pod, Zeroable)]
//! pub struct Values {
//!     /// The address of a `u32` for each thread of one block.
//!     pub address: u64,
//! }
//!
//! kernels! { Values, registers = 32:
//!     running_max = replace_with_running_max,
//! }
//!
//! #[inline(always)]
//! unsafe fn replace_with_running_max(values: Params<Values>) {
//!     let scan = BlockScan::<u32>::new(&mut SharedLayout::new());
//!     let own = values.address + 4 * u64::from(thread_idx_x());
//!     // SAFETY: each thread has a value of its own, and all of them reach the scan.
//!     unsafe { store(own, scan.inclusive(load(own), Max)) }
//! }
//!
//! // The host asks for as much shared memory as the same layout takes.
//! let mut layout = SharedLayout::new();
//! BlockScan::<u32>::new(&mut layout);
//! assert_eq!((running_max.entry.name, layout.bytes()), ("running_max", 128));
//! ```

pub mod block;
pub mod convert;
pub mod divisor;
pub mod intrinsics;
pub mod look_back;
pub mod note;
pub mod number;
pub mod real;
pub mod search;
pub mod shared;
pub mod tiling;
pub mod warp;
pub mod words;
