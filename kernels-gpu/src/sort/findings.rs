//! What the first launch of a long sort tells the later ones about the keys.

use cumat_device::raw::intrinsics::{atomic_or, load};

use super::runs::FEWEST_LOW_BYTES;

/// Two sets of small numbers, in a `u32` that starts as zero.
#[derive(Clone, Copy)]
pub(super) struct Findings(u32);

impl Findings {
    /// Bit `i` of `bytes` is set if byte `i` of the ordinals varies within some line.
    #[inline(always)]
    pub fn of_varying(bytes: u32) -> Self {
        Self(bytes)
    }

    /// This many low bytes can be left to a sort of [runs](super::runs).
    #[inline(always)]
    pub fn of_low_bytes(bytes: u32) -> Self {
        Self(1 << 8 << bytes)
    }

    /// # Safety
    /// The whole grid only adds to the findings at this address.
    #[inline(always)]
    pub unsafe fn add_to(self, address: u64) {
        // SAFETY: the caller vouches for the word.
        unsafe { atomic_or(address, self.0) }
    }

    /// # Safety
    /// An earlier launch has finished the findings at this address.
    #[inline(always)]
    pub unsafe fn load(address: u64) -> Self {
        // SAFETY: the caller vouches for the word.
        Self(unsafe { load(address) })
    }

    /// A bit for each byte that varies.
    #[inline(always)]
    pub fn varying(self) -> u32 {
        self.0 & 0xff
    }

    /// How many low bytes the passes leave to the sort of the runs. If none, there is no such sort.
    #[inline(always)]
    pub fn low_bytes(self) -> u32 {
        let low = (self.0 >> 8 | 1).ilog2();
        if (self.varying() & !(u32::MAX << low)).count_ones() < FEWEST_LOW_BYTES { 0 } else { low }
    }
}
