//! What statistics need of `f32` and `f64`.

use core::ops::{Add, Div, Mul, Sub};

use super::number::Accumulator;
use crate::float::exponential;
use crate::float::logarithm::ln;

/// `f32` or `f64`.
pub trait Real:
    Accumulator
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    /// Positive zero.
    const ZERO: Self;
    /// Below every number.
    const NEG_INFINITY: Self;
    /// Not a number.
    const NAN: Self;

    /// The nearest to a count.
    fn of(count: u64) -> Self;
    /// Whether it is neither infinite nor a NaN.
    fn is_finite(self) -> bool;
    /// The larger of the two, or either if one is a NaN.
    fn larger(self, other: Self) -> Self;
    /// `e` to this power, as fast as the device can. An `f32` is within 2^-22 plus 2^-23 of the exponent's
    /// size, relatively, and one that would be subnormal may be zero. An `f64` is within two units in the
    /// last place.
    fn quick_exp(self) -> Self;
    /// The natural logarithm, to within two units in the last place.
    fn logarithm(self) -> Self;
}

macro_rules! reals {
    ($($real:ident: $exp:expr;)+) => {$(
        impl Real for $real {
            const ZERO: Self = 0.0;
            const NEG_INFINITY: Self = $real::NEG_INFINITY;
            const NAN: Self = $real::NAN;

            #[inline(always)]
            fn of(count: u64) -> Self {
                count as Self
            }

            #[inline(always)]
            fn is_finite(self) -> bool {
                self.abs() < $real::INFINITY
            }

            #[inline(always)]
            fn larger(self, other: Self) -> Self {
                // Each is a single instruction.
                gpu_or_host! { gpu: self.max(other), host: if other > self { other } else { self } }
            }

            #[inline(always)]
            fn quick_exp(self) -> Self {
                $exp(self)
            }

            #[inline(always)]
            fn logarithm(self) -> Self {
                ln(self)
            }
        }
    )+};
}

reals! {
    f32: quick_exp_f32;
    f64: quick_exp_f64;
}

/// Fusing halves a GPU's instructions.
#[inline(always)]
fn quick_exp_f64(x: f64) -> f64 {
    gpu_or_host! { gpu: exponential::exp(x), host: exponential::unfused_exp(x) }
}

/// The CPU's polynomial, unlike its library's function, is compiled to vector instructions.
#[inline(always)]
fn quick_exp_f32(x: f32) -> f32 {
    gpu_or_host! {
        gpu: super::intrinsics::exp2(x * core::f32::consts::LOG2_E),
        // Subnormal results, and those that underflow, would cost a CPU a hundred cycles each.
        host: {
            let power = exponential::unfused_exp(if x < -87.336 { -87.336 } else { x });
            if x < -87.336 { 0.0 } else { power }
        },
    }
}
