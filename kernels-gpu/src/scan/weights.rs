//! Turns negative weights into NaNs as a scan reads them. Their row's total is then NaN, so sampling
//! refuses the row with no pass of its own.

use cumat_device::raw::warp::WarpBuffer;

use super::ScanParams;
use crate::number::{Number, bf16, f16};

/// An item of a scan.
pub(super) trait Term: Number {
    /// The sign bits of the items in 64 bits. Integers are never weights, and have none.
    const SIGNS: u64 = 0;

    /// Itself, or NaN if it is below zero.
    #[inline(always)]
    fn as_weight(self) -> Self {
        self
    }
}

impl Term for u32 {}
impl Term for u64 {}

macro_rules! floats {
    ($($float:ty as $bits:ty),+) => {$(
        impl Term for $float {
            const SIGNS: u64 = (u64::MAX / <$bits>::MAX as u64) << (<$bits>::BITS - 1);

            #[inline(always)]
            fn as_weight(self) -> Self {
                let (bits, negative_zero) = (bytemuck::cast::<Self, $bits>(self), Self::SIGNS as $bits);
                bytemuck::cast(if bits > negative_zero { <$bits>::MAX } else { bits })
            }
        }
    )+};
}

floats!(f16 as u16, bf16 as u16, f32 as u32, f64 as u64);

impl ScanParams {
    /// The constants keep the code out of the kernels that sampling never launches.
    #[inline(always)]
    fn has_weights<I: Term, O>(&self) -> bool {
        I::SIGNS != 0 && size_of::<O>() >= 4 && self.are_weights != 0
    }

    /// The items that a scan with outputs of type `O` adds.
    #[inline(always)]
    pub(super) fn terms<I: Term, O, const N: usize>(&self, items: [I; N]) -> [I; N] {
        if self.has_weights::<I, O>() { items.map(I::as_weight) } else { items }
    }

    /// Like [`ScanParams::terms`], in place, for this lane's run of a buffer that has just been loaded.
    #[inline(always)]
    pub(super) unsafe fn make_terms<I: Term, O, const N: usize>(&self, buffer: WarpBuffer<N>) {
        // SAFETY: the load has ended with a barrier, and no other lane uses this run until the next.
        unsafe {
            if self.has_weights::<I, O>() && buffer.set_bits::<I>() & I::SIGNS != 0 {
                buffer.write(buffer.read::<I>().map(I::as_weight));
            }
        }
    }
}
