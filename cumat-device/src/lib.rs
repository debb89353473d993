//! Write GPU kernels in `no_std` Rust, and test them with no GPU.
//!
//! ```
//! use cumat_device::prelude::*;
//!
//! /// Scales each row to a length of one. A warp takes a row.
//! #[kernel]
//! pub fn normalise(rows: ViewMut<f32>) {
//!     let row = thread::index_1d() / warp::WARP_SIZE;
//!     if row >= rows.nrows() {
//!         return;
//!     }
//!     let cols = || (warp::lane_id() as usize..rows.ncols()).step_by(warp::WARP_SIZE);
//!     let squares: f32 = cols().map(|col| rows.load(row, col) * rows.load(row, col)).sum();
//!     let length = warp::reduce(squares, Add).sqrt();
//!     for col in cols() {
//!         rows.store(row, col, rows.load(row, col) / length);
//!     }
//! }
//! ```
//!
//! A kernel crate is compiled twice. For a GPU, by `cumat-builder`, each [`kernel`] becomes a PTX entry
//! point. For the host it becomes a [`Kernel`], which `cumat::Function` launches on a GPU or on cumat's
//! emulator. The repository's `docs/kernels.md` is a tutorial.
//!
//! | To | See |
//! |---|---|
//! | read and write matrices, also atomically | [`View`], [`ViewMut`] |
//! | find this thread's place, or wait for its block | [`thread`] |
//! | work together | [`warp`], [`block`], [`Shared`], [`operator`](mod@operator) |
//! | map, reduce, scan or filter whole matrices | [`algorithm`] |
//! | compute with floats and halves | [`GpuFloat`], [`fast`], [`Float`] |
//! | draw random numbers | [`Philox`] |
//! | print on the emulator | [`debug_println!`] |
//!
//! # What a kernel must keep to
//!
//! All functions here are safe to call. Whoever launches a kernel, which is `unsafe`, vouches for the first
//! two rules.
//!
//! | Rule | Checked by |
//! |---|---|
//! | No two threads use one element unless both only read, both are atomic, or a barrier or a [release and its acquire](ViewMut::store_release) is between them. Shared memory is written before it is read. | The emulator |
//! | A whole block reaches each barrier, and a whole warp each function of [`warp`]. | The emulator |
//! | Indices are in bounds. A load outside gives zero, a store outside does nothing, and the next wait is an error. | The emulator, and a GPU |
//! | Nothing can panic, every function is inlined, and arrays are indexed only by constants or in loops with constant bounds. | `cumat-builder` |
//!
//! Grids have one dimension, and a block is whole warps, up to 512 threads. The modules, the attribute, the
//! functions of [`thread`] and [`GpuFloat`] have the names that rust-cuda's `cuda_std` gives them. Shuffles and
//! votes take no mask of lanes, and so have shorter ones.

#![no_std]
#![cfg_attr(
    target_arch = "nvptx64",
    feature(abi_ptx, asm_experimental_arch, core_float_math, link_llvm_intrinsics, stdarch_nvptx),
    allow(internal_features)
)]
// Index loops over register arrays unroll reliably; iterator chains may spill to local memory.
#![allow(clippy::needless_range_loop)]

#[cfg(not(target_arch = "nvptx64"))]
extern crate std;

#[macro_use]
mod target;

pub mod algorithm;
mod atomic;
pub mod block;
#[cfg(feature = "emulator")]
#[doc(hidden)]
pub mod emulator;
mod entry;
pub mod fast;
mod float;
pub mod function;
pub mod operator;
mod outside;
mod print;
#[cfg(target_arch = "nvptx64")]
mod probe;
mod random;
#[doc(hidden)]
pub mod raw;
mod shared;
pub mod thread;
mod view;
pub mod warp;

pub use atomic::{Atomic, AtomicInteger};
pub use cumat_macros::{filter, kernel, map, operator, reduce, reduce_then_map, scan};
pub use entry::Kernel;
#[doc(hidden)]
pub use entry::{Entry, PackedArguments, Params};
pub use float::{Float, GpuFloat};
pub use half::{bf16, f16};
#[doc(hidden)]
pub use outside::*;
#[doc(hidden)]
pub use print::print_line;
pub use random::Philox;
pub use shared::Shared;
pub use view::{View, ViewMut};

/// All that a plain kernel needs, for one glob import.
pub mod prelude {
    pub use bytemuck::{Pod, Zeroable};
    pub use cumat_macros::{filter, map, operator, reduce, reduce_then_map, scan};

    pub use crate::function::Position;
    pub use crate::operator::{Add, Max, Min};
    pub use crate::{
        Float, GpuFloat, Philox, Shared, View, ViewMut, bf16, block, combine, debug_println, f16,
        fast, kernel, thread, warp,
    };
}

/// The largest block that a kernel may be launched with.
#[doc(hidden)]
pub const MAX_THREADS: u32 = 512;

/// Threads in a warp.
#[doc(hidden)]
pub const WARP: u32 = 32;

/// The widest access to memory.
#[doc(hidden)]
pub type Vector = [u32; 4];

/// Bytes in a [`Vector`].
#[doc(hidden)]
pub const VECTOR_BYTES: u64 = size_of::<Vector>() as u64;

/// Bytes in a sector, the unit in which the L2 cache is read and written.
#[doc(hidden)]
pub const SECTOR_BYTES: u64 = 32;

const MAX_WARPS: u32 = MAX_THREADS / WARP;

#[cfg(target_arch = "nvptx64")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // Never linked: panics abort at once, and the builder rejects a kernel that can trap.
    loop {}
}
