//! Products of numbers, and of the steps of a linear recurrence.
//!
//! A parallel scan multiplies stretches of factors that a plain loop never multiplies by themselves, and those can
//! overflow or underflow when no result does.

use bytemuck::{Pod, Zeroable, cast};

use super::Operator;
use crate::raw::real::Real;

/// Multiplication: of unsigned integers, which wrap, or of floats as [`Factors`].
#[derive(Clone, Copy, Debug)]
pub struct Multiply;

macro_rules! integers {
    ($($integer:ty),+) => {$(
        impl Operator<$integer> for Multiply {
            const IDENTITY: $integer = 1;
            const COMMUTES: bool = true;

            #[inline(always)]
            fn combine(self, left: $integer, right: $integer) -> $integer {
                left.wrapping_mul(right)
            }
        }
    )+};
}

integers!(u32, u64);

/// A product of `f32`s or `f64`s, with an exponent so wide that it does not overflow or underflow.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Factors<T> {
    /// From 1 to under 2 in magnitude, or else zero, infinite or NaN.
    mantissa: T,
    /// The bits of a signed integer.
    exponent: T,
}

macro_rules! factors {
    ($($float:ident, $integer:ty;)+) => {$(
        // SAFETY: it is two floats of one type.
        unsafe impl Zeroable for Factors<$float> {}
        // SAFETY: as above.
        unsafe impl Pod for Factors<$float> {}

        impl Factors<$float> {
            const FRACTION_BITS: u32 = $float::MANTISSA_DIGITS - 1;
            const BIAS: $integer = $float::MAX_EXP as $integer - 1;

            #[inline(always)]
            fn power_of_two(exponent: $integer) -> $float {
                cast((exponent + Self::BIAS) << Self::FRACTION_BITS)
            }
        }

        impl From<$float> for Factors<$float> {
            #[inline(always)]
            fn from(factor: $float) -> Self {
                let shift = if factor.abs() < $float::MIN_POSITIVE { Self::FRACTION_BITS as $integer } else { 0 };
                let normal = factor * Self::power_of_two(shift);
                let is_special = (normal == 0.0) | !normal.is_finite();
                let field = cast::<_, $integer>(normal.abs()) >> Self::FRACTION_BITS;
                let exponent = if is_special { 0 } else { field - Self::BIAS };
                let mantissa = cast(cast::<_, $integer>(normal) - (exponent << Self::FRACTION_BITS));
                Self { mantissa, exponent: cast(exponent - shift) }
            }
        }

        impl From<Factors<$float>> for $float {
            /// The nearest float.
            #[inline(always)]
            fn from(it: Factors<$float>) -> Self {
                type It = Factors<$float>;
                let exponent = cast::<_, $integer>(it.exponent).max(2 - 2 * It::BIAS).min(2 * It::BIAS);
                // In two steps, so that each factor is a normal number.
                it.mantissa * It::power_of_two(exponent >> 1) * It::power_of_two(exponent - (exponent >> 1))
            }
        }

        impl Operator<Factors<$float>> for Multiply {
            const IDENTITY: Factors<$float> = Factors { mantissa: 1.0, exponent: 0.0 };

            #[inline(always)]
            fn combine(self, left: Factors<$float>, right: Factors<$float>) -> Factors<$float> {
                /// Two such exponents and a carry do not wrap.
                const MOST: $integer = <$integer>::MAX / 2;
                let product = left.mantissa * right.mantissa;
                let carries = product.abs() >= 2.0;
                let exponent = cast::<_, $integer>(left.exponent)
                    .wrapping_add(cast(right.exponent))
                    .wrapping_add(carries.into());
                let mantissa = if carries { product * 0.5 } else { product };
                Factors { mantissa, exponent: cast(exponent.max(-MOST).min(MOST)) }
            }
        }
    )+};
}

factors! {
    f32, i32;
    f64, i64;
}

/// The step `h -> a * h + b` of a recurrence in `f32` or `f64`, or several in a row.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Affine<T> {
    /// The factor.
    pub a: T,
    /// The result for an `h` of zero.
    pub b: T,
}

impl<T: Real> Affine<T> {
    /// A single step. If `a` is not finite, its result and all later ones are NaN.
    #[inline(always)]
    pub fn new(a: T, b: T) -> Self {
        Self { a, b: a * T::ZERO + b }
    }
}

/// One [`Affine`] step, and then another.
#[derive(Clone, Copy, Debug)]
pub struct Compose;

macro_rules! floats {
    ($($float:ty),+) => {$(
        // SAFETY: it is two floats of one type.
        unsafe impl Zeroable for Affine<$float> {}
        // SAFETY: as above.
        unsafe impl Pod for Affine<$float> {}

        impl Operator<Affine<$float>> for Compose {
            const IDENTITY: Affine<$float> = Affine { a: 1.0, b: 0.0 };

            #[inline(always)]
            fn combine(self, first: Affine<$float>, second: Affine<$float>) -> Affine<$float> {
                // A factor that was not finite to begin with has left a NaN in `b`.
                let a = second.a * first.a;
                let b = if first.b == 0.0 { second.b } else { second.a * first.b + second.b };
                Affine { a: if a.is_nan() { 0.0 } else { a }, b }
            }
        }
    )+};
}

floats!(f32, f64);
