//! What work on the host is built from, for the CPU device and for staging: threads, scratch memory
//! and cache hints.
//!
//! Every `unsafe fn` in an operation's `cpu.rs` has one contract, the *CPU contract*. Its regions are
//! host memory, and its destination is not empty. What it reads is live and not written meanwhile,
//! and what it writes is exclusive.

pub(crate) mod cache;
mod copy;
mod scratch;
pub(crate) mod threads;

use std::ops::Range;

pub(crate) use copy::{copy_bytes, copy_when_ready};
pub(crate) use scratch::{HostScratch, release_scratch};

use crate::base::Blocks;
use cumat_kernels::OnHost;

/// Work that is worth handing to another thread.
pub(crate) const TASK_BYTES: u64 = 256 << 10;

/// Visits the rows and columns of each block, in parallel if there are several.
pub(crate) fn for_each_block(blocks: Blocks, visit: impl Fn(Range<u64>, Range<u64>) + Sync) {
    threads::for_each(blocks.len(), &|number| {
        let (rows, cols) = blocks.get(number);
        visit(rows, cols);
    });
}

/// The fastest form of a loop that this processor can run on such lines.
pub(crate) fn fastest<F: Copy>(forms: &OnHost<F>, are_contiguous: bool) -> F {
    #[cfg(target_arch = "x86_64")]
    let are_contiguous =
        are_contiguous && is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    if are_contiguous { forms.fast } else { forms.general }
}
