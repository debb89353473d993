//! Turns negative weights into NaNs as a scan reads them. Their row's total is then NaN, so sampling
//! refuses the row with no pass of its own.

use cumat_device::algorithm::staging::Span;
use cumat_device::algorithm::{Load, Memory, Place, Run, Strided};
use cumat_device::raw::warp::WarpBuffer;

use crate::number::{Number, bf16, f16};

/// An item of a sum.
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

/// The terms of a sum, which may be weights.
#[derive(Clone, Copy)]
pub(super) struct Terms<I> {
    pub items: Strided<I>,
    pub are_weights: bool,
}

impl<I: Term> Load for Terms<I> {
    type Item = I;
    type Value = I::Sum;

    #[inline(always)]
    unsafe fn read<M: Memory, const N: usize, const K: usize>(
        &self,
        runs: [Run; K],
    ) -> [[I; N]; K] {
        // SAFETY: the caller vouches for the runs.
        let mut items = unsafe { self.items.read::<M, N, K>(runs) };
        if I::SIGNS != 0 && self.are_weights {
            for k in 0..K {
                for i in 0..N {
                    items[k][i] = items[k][i].as_weight();
                }
            }
        }
        items
    }

    #[inline(always)]
    fn value(&self, item: I, _: Place) -> I::Sum {
        item.widen()
    }

    #[inline(always)]
    unsafe fn prefetch(&self, place: Place) {
        // SAFETY: the caller vouches for the place.
        unsafe { self.items.prefetch(place) }
    }

    #[inline(always)]
    unsafe fn read_below<const K: usize>(&self, top: Place, lines: [u32; K]) -> [I; K] {
        // SAFETY: the caller vouches for the places.
        let items = unsafe { self.items.read_below(top, lines) };
        if I::SIGNS != 0 && self.are_weights { items.map(I::as_weight) } else { items }
    }

    #[inline(always)]
    fn staged_bytes<const N: usize>() -> Option<usize> {
        Strided::<I>::staged_bytes::<N>()
    }

    /// A staged run is read twice, so it is mended in the buffer, and only if it has a sign bit.
    #[inline(always)]
    unsafe fn stage<const N: usize>(&self, buffer: WarpBuffer<N>, span: &Span) {
        // SAFETY: the load ends with a barrier, and no other lane uses this run until the next.
        unsafe {
            self.items.stage(buffer, span);
            if I::SIGNS != 0 && self.are_weights && buffer.set_bits::<I>() & I::SIGNS != 0 {
                buffer.write(buffer.read::<I>().map(I::as_weight));
            }
        }
    }

    #[inline(always)]
    unsafe fn staged<const N: usize>(&self, buffer: WarpBuffer<N>) -> [I; N] {
        // SAFETY: the caller vouches for the buffer.
        unsafe { self.items.staged(buffer) }
    }
}
