//! Products of numbers, and of the steps of a linear recurrence.
//!
//! A parallel scan multiplies stretches of factors that a plain loop never multiplies by themselves, and those can
//! overflow when no result does. After a zero, such an infinity must not make a NaN.

use bytemuck::{Pod, Zeroable};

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

/// Consecutive factors, which are `f32`s or `f64`s.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Factors<T> {
    /// Their product.
    pub product: T,
    /// What they make of a zero: a zero with the product's sign, or NaN if any is not finite.
    pub of_zero: T,
}

impl<T: Real> Factors<T> {
    /// A single factor.
    #[inline(always)]
    pub fn new(factor: T) -> Self {
        Self { product: factor, of_zero: factor * T::ZERO }
    }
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
        unsafe impl Zeroable for Factors<$float> {}
        // SAFETY: as above.
        unsafe impl Pod for Factors<$float> {}
        // SAFETY: as above.
        unsafe impl Zeroable for Affine<$float> {}
        // SAFETY: as above.
        unsafe impl Pod for Affine<$float> {}

        impl Operator<Factors<$float>> for Multiply {
            const IDENTITY: Factors<$float> = Factors { product: 1.0, of_zero: 0.0 };

            #[inline(always)]
            fn combine(self, left: Factors<$float>, right: Factors<$float>) -> Factors<$float> {
                let factor = if left.product == 0.0 { right.of_zero } else { right.product };
                Factors { product: left.product * factor, of_zero: left.of_zero * right.of_zero }
            }
        }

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
