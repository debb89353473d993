//! The float functions that `core` lacks.

mod element;
mod erf;
pub(crate) mod exponential;
mod format;
pub(crate) mod logarithm;
mod power;
mod trigonometry;

pub use element::Float;

use crate::raw::intrinsics::Exact;

/// Declares the trait, and implements it for both types. A body is inlined only for a GPU, so that the host
/// compiles it once.
macro_rules! functions {
    ($(#[$attribute:meta])* $trait:ident $methods:tt) => {
        functions!(@declare $(#[$attribute])* $trait $methods);
        functions!(@implement $trait for f32 $methods);
        functions!(@implement $trait for f64 $methods);
    };
    (@declare $(#[$attribute:meta])* $trait:ident {
        $($(#[$doc:meta])* fn $name:ident $parameters:tt -> $result:ty $body:block)+
    }) => {
        $(#[$attribute])*
        pub trait $trait: sealed::Float {
            $($(#[$doc])* fn $name $parameters -> $result;)+
        }
    };
    (@implement $trait:ident for $float:ident {
        $($(#[$doc:meta])* fn $name:ident $parameters:tt -> $result:ty $body:block)+
    }) => {
        impl sealed::Float for $float {}

        impl $trait for $float {$(
            #[cfg_attr(target_arch = "nvptx64", inline(always))]
            fn $name $parameters -> $result $body
        )+}
    };
}

functions! {
    /// Functions of an `f32` or an `f64`, under the names that `std` has for them.
    ///
    /// Errors are in units in the last place (ulp) of the exact result, for every argument and both types. NaNs,
    /// infinities, signed zeros and subnormals give what C and `std` give. [`fast`](crate::fast) has the
    /// hardware's approximations.
    ///
    /// | Functions | Error |
    /// |---|---|
    /// | `mul_add`, `sqrt`, `recip` | Correctly rounded |
    /// | `floor`, `ceil`, `round`, `round_ties_even`, `trunc`, `fract` | Exact |
    /// | `log2`, `log10`, `powf` | 1 ulp |
    /// | `exp`, `exp2`, `exp_m1`, `ln`, `ln_1p`, `powi`, `rsqrt`, `sin`, `cos`, `sin_cos`, `erf` | 2 ulp |
    /// | `tanh` | 3 ulp |
    ///
    /// This trait's functions give the same bits on a GPU, the emulator and the CPU. But on the last two, Rust
    /// prefers `std`'s method where the type is named, so there `x.exp()` may differ in the last bits.
    /// `GpuFloat::exp(x)`, and `x.exp()` of a type parameter, are always this trait's.
    ///
    /// As a bound it also gives the arithmetic operators, comparisons, and `From<f32>` for constants.
    GpuFloat {
        /// `self * a + b`, rounded once. It is one instruction, and a GPU fuses nothing else.
        #[doc(alias = "fma")]
        fn mul_add(self, a: Self, b: Self) -> Self { Exact::fused(self, a, b) }
        /// The square root.
        fn sqrt(self) -> Self { Exact::root(self) }
        /// One over the square root.
        fn rsqrt(self) -> Self { 1.0 / Exact::root(self) }
        /// `e` to this power.
        fn exp(self) -> Self { exponential::exp(self) }
        /// Two to this power.
        fn exp2(self) -> Self { exponential::exp2(self) }
        /// `exp(self) - 1`, which keeps its digits near zero.
        #[doc(alias = "expm1")]
        fn exp_m1(self) -> Self { exponential::exp_m1(self) }
        /// The natural logarithm.
        fn ln(self) -> Self { logarithm::ln(self) }
        /// The logarithm to base two.
        fn log2(self) -> Self { logarithm::log2(self) }
        /// The logarithm to base ten.
        fn log10(self) -> Self { logarithm::log10(self) }
        /// `ln(1 + self)`, which keeps its digits near zero.
        #[doc(alias = "log1p")]
        fn ln_1p(self) -> Self { logarithm::ln_1p(self) }
        /// This to the power of `n`.
        #[doc(alias = "pow")]
        fn powf(self, n: Self) -> Self { power::powf(self, n) }
        /// This to an integer power. Unlike `std`'s, its error does not grow with `n`. It costs as much as
        /// [`powf`](Self::powf), unless `n` is from -1 to 3.
        fn powi(self, n: i32) -> Self { power::powi(self, n) }
        /// The sine, of radians. It is slower above 2^20 for an `f32`, and above 2^40 for an `f64`.
        fn sin(self) -> Self { trigonometry::sin_cos(self).0 }
        /// The cosine, likewise.
        fn cos(self) -> Self { trigonometry::sin_cos(self).1 }
        /// The sine and the cosine, for the price of one.
        #[doc(alias = "sincos")]
        fn sin_cos(self) -> (Self, Self) { trigonometry::sin_cos(self) }
        /// The hyperbolic tangent.
        fn tanh(self) -> Self { exponential::tanh(self) }
        /// The error function. `std` has an unstable method of this name, so Rust warns of `x.erf()` where the
        /// type is named. Write `GpuFloat::erf(x)` there.
        fn erf(self) -> Self { erf::erf(self) }
        /// The largest integer that is not above it.
        fn floor(self) -> Self { Exact::down(self) }
        /// The smallest integer that is not below it.
        fn ceil(self) -> Self { Exact::up(self) }
        /// The nearest integer, with ties away from zero.
        fn round(self) -> Self {
            // With a whole half, the sum of the float just below a half would round up to one.
            Exact::toward_zero(self + Self::next_down(0.5).copysign(self))
        }
        /// The nearest integer, with ties to even.
        #[doc(alias = "rint")]
        fn round_ties_even(self) -> Self { Exact::nearest(self) }
        /// It without its fraction.
        fn trunc(self) -> Self { Exact::toward_zero(self) }
        /// `self - self.trunc()`.
        fn fract(self) -> Self { self - Exact::toward_zero(self) }
        /// `core`'s method, for generic code, as are those that follow.
        fn abs(self) -> Self { Self::abs(self) }
        /// Its size, with the sign of `sign`.
        fn copysign(self, sign: Self) -> Self { Self::copysign(self, sign) }
        /// The larger of the two. A NaN is ignored.
        fn max(self, other: Self) -> Self { Self::max(self, other) }
        /// The smaller of the two. A NaN is ignored.
        fn min(self, other: Self) -> Self { Self::min(self, other) }
        /// `1 / self`.
        fn recip(self) -> Self { Self::recip(self) }
        /// Whether it is a NaN.
        fn is_nan(self) -> bool { Self::is_nan(self) }
        /// Whether it is neither infinite nor a NaN.
        fn is_finite(self) -> bool { Self::is_finite(self) }
    }
}

mod sealed {
    use core::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

    pub trait Float:
        Copy
        + PartialOrd
        + From<f32>
        + Add<Output = Self>
        + Sub<Output = Self>
        + Mul<Output = Self>
        + Div<Output = Self>
        + Neg<Output = Self>
        + AddAssign
        + SubAssign
        + MulAssign
        + DivAssign
    {
    }
}
