//! The types that are read, added and written, on a GPU and on the CPU alike.

use bytemuck::Pod;
pub use half::{bf16, f16};

use super::intrinsics::{f16_to_f32, f32_to_bf16, f32_to_bf16_pair, f32_to_f16};
use crate::operator::Addend;

/// What items are summed in.
pub trait Accumulator: Addend {
    /// Changes nothing in a product.
    const ONE: Self;

    /// The product. Integers wrap.
    fn times(self, other: Self) -> Self;
    /// Divides by `count`, or by one if that is zero.
    fn over(self, count: u64) -> Self;
}

/// An item in memory.
pub trait Number: Pod {
    /// `f32` for a half, and otherwise the item itself.
    type Sum: Accumulator;

    /// The same value.
    fn widen(self) -> Self::Sum;
    /// The nearest item, with ties to even.
    fn round(sum: Self::Sum) -> Self;

    /// Rounds each, which may take fewer instructions than one at a time.
    #[inline(always)]
    fn round_all<const N: usize>(sums: [Self::Sum; N]) -> [Self; N] {
        sums.map(Self::round)
    }

    /// One of the two items around a sum, widened. If the `noise` is uniform, it equals the sum on average. A sum
    /// beyond the largest item, or a NaN, is left for [`Number::round`].
    #[inline(always)]
    fn dither(sum: Self::Sum, _noise: u32) -> Self::Sum {
        sum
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

impl Number for f16 {
    type Sum = f32;

    #[inline(always)]
    fn widen(self) -> f32 {
        f16_to_f32(self.to_bits())
    }

    #[inline(always)]
    fn round(sum: f32) -> Self {
        Self::from_bits(f32_to_f16(sum))
    }

    #[inline(always)]
    fn dither(sum: f32, noise: u32) -> f32 {
        const LEAST_NORMAL: f32 = f16::MIN_POSITIVE.to_f32_const();
        const MOST: f32 = f16::MAX.to_f32_const();

        // Subnormal numbers are as far apart as the least normal ones, so they are rounded among those.
        let lift = if sum.abs() < LEAST_NORMAL { LEAST_NORMAL } else { 0.0 };
        let size = shorten(sum.abs() + lift, Self::MANTISSA_DIGITS, noise) - lift;
        if sum.abs() <= MOST { size.copysign(sum) } else { sum }
    }
}

impl Number for bf16 {
    type Sum = f32;

    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }

    #[inline(always)]
    fn round(sum: f32) -> Self {
        Self::from_bits(f32_to_bf16(sum))
    }

    #[inline(always)]
    fn round_all<const N: usize>(sums: [f32; N]) -> [Self; N] {
        let mut items = [Self::ZERO; N];
        for i in 0..N / 2 {
            let [low, high] = f32_to_bf16_pair([sums[2 * i], sums[2 * i + 1]]);
            [items[2 * i], items[2 * i + 1]] = [Self::from_bits(low), Self::from_bits(high)];
        }
        if N % 2 == 1 {
            items[N - 1] = Self::round(sums[N - 1]);
        }
        items
    }

    #[inline(always)]
    fn dither(sum: f32, noise: u32) -> f32 {
        const MOST: f32 = bf16::MAX.to_f32_const();

        if sum.abs() <= MOST { shorten(sum, Self::MANTISSA_DIGITS, noise) } else { sum }
    }
}

/// Keeps so many digits, after adding the high bits of `noise` to the others.
#[inline(always)]
fn shorten(value: f32, digits: u32, noise: u32) -> f32 {
    let dropped = f32::MANTISSA_DIGITS - digits;
    f32::from_bits(
        value.to_bits().wrapping_add(noise >> (u32::BITS - dropped)) >> dropped << dropped,
    )
}
