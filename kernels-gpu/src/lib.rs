//! The GPU kernels behind `cumat`, with their parameter structs.
//!
//! This crate is an implementation detail: use `cumat`, which pins its exact version.
//!
//! The same source is compiled twice. For `nvptx64` each kernel becomes a PTX entry point. For the
//! host it becomes a [`Kernel`] that holds that PTX, compressed, and can run on an emulator.
//!
//! Kernels are built from the layers of `cumat_device::raw`.
//!
//! # The launch contract
//!
//! Every `unsafe fn` here relies on one contract, which the planner in `cumat` upholds:
//!
//! - each address that the parameters describe is live for the whole launch, and aligned to the
//!   kernel's access width;
//! - nothing else writes what the kernel reads, or touches what it writes;
//! - the grid, the block and the shared memory are as the kernel's module asks.
//!
//! The *values* of indices are not trusted: kernels stay in bounds whatever they are, and never trap.
//! [`check`] tells the host of bad ones.

#![no_std]
// Index loops over register arrays unroll reliably; iterator chains may spill to local memory.
#![allow(clippy::needless_range_loop)]

pub mod arange;
pub mod bags;
pub mod bincount;
pub mod cast;
pub mod check;
pub mod columns;
pub mod copy;
pub mod draw;
pub mod duplicates;
mod element;
mod embedded;
pub mod experts;
mod gathered;
pub mod hot_rows;
pub mod index;
pub mod integers;
pub mod key;
pub mod lines;
pub mod nonzero;
mod on_host;
pub mod ordinals;
pub mod pool;
pub mod quantised;
pub mod ragged;
pub mod random;
pub mod reduce;
pub mod scan;
pub mod scatter_add;
pub mod scatter_along;
pub mod search;
pub mod select;
pub mod softmax;
pub mod sort;
pub mod table;
pub mod take_along;
pub mod unique;
pub mod zero;

pub use cumat_device::raw::{divisor, number, tiling};
pub use cumat_device::{Entry, MAX_THREADS, SECTOR_BYTES, VECTOR_BYTES, Vector, WARP};
pub use element::{ByElement, ByWidth, ElementType};
pub use embedded::{Compressed, Kernel, MODULE_COUNT, MODULES, Module};
pub use on_host::OnHost;
