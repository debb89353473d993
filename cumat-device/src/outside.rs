//! Reporting that a user's kernel has indexed outside a view or its shared memory.
//!
//! A view is a plain value, with nowhere to keep a flag. So on a GPU each thread has a named PTX register,
//! which a bad access sets and the end of the kernel tests. That puts no store among the kernel's loads.
//! The host knows by the register's name that the entry point takes a [`Note`] after its own parameters.

#[cfg(target_arch = "nvptx64")]
use core::arch::asm;

#[cfg(any(doc, target_arch = "nvptx64"))]
use crate::raw::note::Note;

/// The register's name, which the PTX of a kernel that reports such accesses declares.
pub const OUTSIDE_REGISTER: &str = "%cumat_outside";

/// Makes a closure one that can only be called once. Any other is called through a shim, which is not inlined if
/// the kernel is large.
#[inline(always)]
pub fn only_once<F: FnOnce()>(kernel: F) -> F {
    kernel
}

/// Runs a whole kernel, and reports this thread if it has been outside.
///
/// # Safety
/// It is called once, at the start of an entry point. The note is as [`Note::report`] asks.
#[cfg(target_arch = "nvptx64")]
#[inline(always)]
pub unsafe fn report_outside(note: Note, kernel: impl FnOnce()) {
    let was_outside: u32;
    // SAFETY: these touch only the register, and statements with side effects keep their order.
    unsafe {
        asm!(".reg .b32 %cumat_outside;", "mov.b32 %cumat_outside, 0;", options(nomem, nostack));
        kernel();
        asm!("mov.b32 {}, %cumat_outside;", out(reg32) was_outside, options(nomem, nostack));
    }
    if was_outside != 0 {
        // SAFETY: the caller vouches for the note.
        unsafe { note.report(crate::raw::intrinsics::index_1d(), 0) };
    }
}

/// Marks this thread unless its access `is_inside`. The emulator has checks of its own.
#[inline(always)]
#[cfg_attr(not(target_arch = "nvptx64"), allow(unused_variables))]
pub(crate) fn expect_inside(is_inside: bool) {
    // SAFETY: it changes only the register that the entry point has declared. A branch would cost more.
    #[cfg(target_arch = "nvptx64")]
    unsafe {
        asm!("or.b32 %cumat_outside, %cumat_outside, {};",
            in(reg32) u32::from(!is_inside), options(nomem, nostack));
    }
}
