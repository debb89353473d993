//! The types that the CPU reads, adds and writes.

use std::num::Wrapping;
use std::ops::{Add, Mul};

use bytemuck::Pod;
use half::{bf16, f16};

/// A running sum.
pub(crate) trait Accumulator:
    Pod + Send + Sync + Add<Output = Self> + Mul<Output = Self>
{
    /// Changes nothing when added. For floats that is -0.0, since `-0.0 + 0.0` is `0.0`.
    const IDENTITY: Self;

    fn from_bits(bits: u64) -> Self;
    /// Divides by `count`, or by one if that is zero.
    fn over(self, count: u64) -> Self;
}

/// An item in memory.
pub(crate) trait Number: Pod {
    type Sum: Accumulator;

    fn widen(self) -> Self::Sum;
    fn round(sum: Self::Sum) -> Self;
}

macro_rules! native {
    ($($sum:ty as $bits:ty: $identity:expr, $count:expr;)+) => {$(
        impl Accumulator for $sum {
            const IDENTITY: Self = $identity;

            fn from_bits(bits: u64) -> Self {
                bytemuck::cast(bits as $bits)
            }

            fn over(self, count: u64) -> Self {
                self / $count(count.max(1))
            }
        }

        impl Number for $sum {
            type Sum = Self;

            #[inline]
            fn widen(self) -> Self {
                self
            }

            #[inline]
            fn round(sum: Self) -> Self {
                sum
            }
        }
    )+};
}

native! {
    Wrapping<u32> as u32: Wrapping(0), |count| Wrapping(count as u32);
    Wrapping<u64> as u64: Wrapping(0), Wrapping;
    f32 as u32: -0.0, |count| count as f32;
    f64 as u64: -0.0, |count| count as f64;
}

macro_rules! half {
    ($($half:ty),+) => {$(
        impl Number for $half {
            type Sum = f32;

            #[inline]
            fn widen(self) -> f32 {
                self.to_f32()
            }

            #[inline]
            fn round(sum: f32) -> Self {
                Self::from_f32(sum)
            }
        }
    )+};
}

half!(f16, bf16);
