//! A kernel that exists to be inspected: the builder checks it and does not ship it.
//!
//! Given a barrier or a shuffle between two branches on one condition, compilers like to copy it
//! into both arms. Threads then wait at different instructions, and hang or race.

use bytemuck::{Pod, Zeroable};

use crate::Params;
use crate::raw::intrinsics::{
    load, store, sync_threads, sync_warp, thread_idx_x, warp_shuffle_idx,
};

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct ProbeParams {
    src: u64,
    dst: u64,
    len: u64,
}

crate::kernels! { ProbeParams, registers = 32:
    convergence_probe = probe,
}

#[inline(always)]
unsafe fn probe(params: Params<ProbeParams>) {
    let ProbeParams { src, dst, len } = *params;
    let thread = u64::from(thread_idx_x());
    let inside = thread < len;
    // SAFETY: this kernel is never launched.
    unsafe {
        let value = if inside { load(src + thread * 4) } else { 0 };
        sync_threads();
        sync_warp();
        let value = warp_shuffle_idx(value, 0);
        if inside {
            store(dst + thread * 4, value);
        }
    }
}
