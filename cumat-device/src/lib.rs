//! What GPU kernels are made of, in `no_std` Rust.
//!
//! **This is not yet a stable API.** `cumat` pins its exact version.
//!
//! A kernel crate is compiled twice. For `nvptx64`, by `cumat-builder`, each kernel becomes a PTX
//! entry point. For the host it becomes a [`Kernel`], which names that entry point and, with the
//! `emulator` feature, runs on the CPU.
//!
//! Each layer uses only those above it in this table.
//!
//! | Layer | Gives |
//! |---|---|
//! | [`intrinsics`] | Thread numbers, barriers, shuffles, votes, loads, stores and atomics. |
//! | [`shared`], [`operator`] | Typed shared memory, and what reductions and scans combine by. |
//! | [`warp`] | Load, store, reduce, scan, vote and rank, among 32 threads. |
//! | [`block`] | The same for a block. |
//! | [`look_back`] | A scan among the blocks of one launch. |
//!
//! Grids and blocks have one dimension. A kernel must not be able to panic, and every function
//! that it calls must be `#[inline(always)]`; the builder checks both.
//!
//! ```
//! use bytemuck::{Pod, Zeroable};
//! use cumat_device::block::BlockScan;
//! use cumat_device::intrinsics::{load, store, thread_idx_x};
//! use cumat_device::operator::Max;
//! use cumat_device::shared::SharedLayout;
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

#![doc(hidden)]
#![no_std]
#![cfg_attr(
    target_arch = "nvptx64",
    feature(abi_ptx, asm_experimental_arch, link_llvm_intrinsics, stdarch_nvptx),
    allow(internal_features)
)]
// Index loops over register arrays unroll reliably; iterator chains may spill to local memory.
#![allow(clippy::needless_range_loop)]

#[cfg(feature = "emulator")]
extern crate std;

pub mod block;
pub mod divisor;
#[cfg(feature = "emulator")]
pub mod emulator;
mod entry;
pub mod intrinsics;
pub mod look_back;
pub mod operator;
#[cfg(target_arch = "nvptx64")]
mod probe;
pub mod shared;
pub mod warp;

pub use entry::{Entry, Kernel, Params};

/// Threads in a warp.
pub const WARP: u32 = 32;

/// The largest block that a kernel may be launched with.
pub const MAX_THREADS: u32 = 512;

/// The widest access to memory.
pub type Vector = [u32; 4];

/// Bytes in a [`Vector`].
pub const VECTOR_BYTES: u64 = size_of::<Vector>() as u64;

/// Bytes in a sector, the unit in which the L2 cache is read and written.
pub const SECTOR_BYTES: u64 = 32;

const MAX_WARPS: u32 = MAX_THREADS / WARP;

#[cfg(target_arch = "nvptx64")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // Never linked: panics abort at once, and the builder rejects a kernel that can trap.
    loop {}
}
