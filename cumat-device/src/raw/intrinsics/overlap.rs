//! Lets a kernel work beside the one before it on its stream, from sm_90 on. Elsewhere these do nothing.
//!
//! The loader begins each of cumat's kernels with [`wait_for_previous_kernel`], unless it makes that call itself.

/// An instruction that the loader puts in for sm_90 and later.
macro_rules! on_sm_90 {
    ($instruction:literal) => {
        gpu_or_host! {
            // SAFETY: the instruction only orders work, and the compiler moves no access across it.
            gpu: unsafe { core::arch::asm!(concat!("{{}} // sm_90: ", $instruction), options(nostack)) },
            host: (),
        }
    };
}

/// Lets the next kernel start once each block of this one has made the call, or has ended.
#[inline(always)]
pub fn let_next_kernel_start() {
    on_sm_90!("griddepcontrol.launch_dependents;")
}

/// Waits until the kernel before this one has ended, and its writes are visible.
///
/// If a kernel has this call, all of its threads must make it, so that its own end implies that of all before.
#[inline(always)]
pub fn wait_for_previous_kernel() {
    on_sm_90!("griddepcontrol.wait;")
}

/// Lets a thread that has not yet waited read what was written before the previous kernel began. That kernel has
/// waited for those writes, but this multiprocessor may have older values in its cache.
#[inline(always)]
pub fn see_earlier_kernels() {
    on_sm_90!("fence.acq_rel.gpu;")
}
