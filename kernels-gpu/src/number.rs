//! The types that kernels read, add and write. The halves are named as in the `half` crate, so that
//! the table of element types serves both the kernels and the host.

use bytemuck::{Pod, Zeroable};
use cumat_device::operator::Addend;
use cumat_device::raw::intrinsics::{f16_to_f32, f32_to_bf16, f32_to_bf16_pair, f32_to_f16};

/// What items are summed in.
pub(crate) trait Accumulator: Addend {
    const ONE: Self;

    fn times(self, other: Self) -> Self;
    /// Divides by `count`, or by one if that is zero.
    fn over(self, count: u64) -> Self;
}

/// An item in memory.
pub(crate) trait Number: Pod {
    type Sum: Accumulator;

    fn widen(self) -> Self::Sum;
    fn round(sum: Self::Sum) -> Self;

    /// Rounds each, which may take fewer instructions than one at a time.
    #[inline(always)]
    fn round_all<const N: usize>(sums: [Self::Sum; N]) -> [Self; N] {
        sums.map(Self::round)
    }
}

macro_rules! native {
    ($($number:ty: $times:expr;)+) => {$(
        impl Accumulator for $number {
            const ONE: Self = 1 as Self;

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }

            #[inline(always)]
            fn over(self, count: u64) -> Self {
                self / (count as Self).max(Self::ONE)
            }
        }

        impl Number for $number {
            type Sum = Self;

            #[inline(always)]
            fn widen(self) -> Self {
                self
            }

            #[inline(always)]
            fn round(sum: Self) -> Self {
                sum
            }
        }
    )+};
}

native! {
    u32: u32::wrapping_mul;
    u64: u64::wrapping_mul;
    f32: core::ops::Mul::mul;
    f64: core::ops::Mul::mul;
}

#[repr(transparent)]
#[derive(Clone, Copy, Pod, Zeroable)]
#[allow(non_camel_case_types)]
pub(crate) struct f16(u16);

impl Number for f16 {
    type Sum = f32;

    #[inline(always)]
    fn widen(self) -> f32 {
        f16_to_f32(self.0)
    }

    #[inline(always)]
    fn round(sum: f32) -> Self {
        Self(f32_to_f16(sum))
    }
}

#[repr(transparent)]
#[derive(Clone, Copy, Pod, Zeroable)]
#[allow(non_camel_case_types)]
pub(crate) struct bf16(u16);

impl Number for bf16 {
    type Sum = f32;

    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.0) << 16)
    }

    #[inline(always)]
    fn round(sum: f32) -> Self {
        Self(f32_to_bf16(sum))
    }

    #[inline(always)]
    fn round_all<const N: usize>(sums: [f32; N]) -> [Self; N] {
        let mut items = [Self(0); N];
        for i in 0..N / 2 {
            [items[2 * i].0, items[2 * i + 1].0] = f32_to_bf16_pair([sums[2 * i], sums[2 * i + 1]]);
        }
        if N % 2 == 1 {
            items[N - 1] = Self::round(sums[N - 1]);
        }
        items
    }
}
