//! Telling the CPU's caches what is coming, and what to leave out.

#[cfg(target_arch = "x86_64")]
use crate::base::pointer;

pub(crate) const CACHE_LINE: usize = 64;

/// Shorter copies are mostly partial lines, which cannot bypass the cache.
pub(crate) const MIN_BYPASS_BYTES: usize = 4 * CACHE_LINE;

/// A hint, which is harmless at any address.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(crate) fn prefetch(address: u64, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..bytes as u64).step_by(CACHE_LINE) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: a prefetch never faults, and every x86-64 has it.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(pointer(address.wrapping_add(offset))) };
    }
}

/// Copies that write straight to memory. An ordinary store reads its line first, which halves the
/// speed of a gather whose result the CPU will not read soon.
///
/// What they write may be touched again only once this is dropped.
pub(crate) struct Bypass;

impl Bypass {
    /// # Safety
    /// As for [`std::ptr::copy_nonoverlapping`], and as the type says.
    #[inline(always)]
    pub unsafe fn copy(&self, src: *const u8, dst: *mut u8, bytes: usize) {
        let head = dst.align_offset(CACHE_LINE).min(bytes);
        let lines = if cfg!(target_arch = "x86_64") { (bytes - head) / CACHE_LINE } else { 0 };
        let tail = head + lines * CACHE_LINE;
        // SAFETY: the caller's contract; the three stretches cover the bytes once, and the middle
        // one is aligned.
        unsafe {
            dst.copy_from_nonoverlapping(src, head);
            #[cfg(target_arch = "x86_64")]
            for line in 0..lines {
                use std::arch::x86_64::{__m128i, _mm_stream_si128};
                let offset = head + line * CACHE_LINE;
                let vectors = src.add(offset).cast::<[__m128i; 4]>().read_unaligned();
                for (i, vector) in vectors.into_iter().enumerate() {
                    _mm_stream_si128(dst.add(offset).cast::<__m128i>().add(i), vector);
                }
            }
            dst.add(tail).copy_from_nonoverlapping(src.add(tail), bytes - tail);
        }
    }
}

impl Drop for Bypass {
    fn drop(&mut self) {
        // SAFETY: every x86-64 has the fence. It orders those stores before all later ones.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_sfence();
        }
    }
}
