//! The four float types that a matrix can hold.

use super::GpuFloat;
use crate::raw::convert::Primitive;
use crate::raw::number::{Number, bf16, f16};

/// `f16`, `bf16`, `f32` or `f64`, for a function that serves them all. It cannot be implemented outside this crate.
///
/// It has conversions and no arithmetic, since halves are best computed in `f32` and rounded once:
///
/// ```
/// use cumat_device::prelude::*;
///
/// fn swiglu<T: Float>(gate: T, up: T) -> T {
///     let (x, y) = (gate.to_f32(), up.to_f32());
///     T::from_f32(x / (1.0 + (-x).exp()) * y)
/// }
///
/// /// This one keeps the precision of an `f64`.
/// fn softplus<T: Float>(x: T) -> T {
///     T::narrow(x.widen().exp().ln_1p())
/// }
///
/// assert_eq!(swiglu(bf16::narrow(20.0), bf16::narrow(0.5)).widen(), 10.0);
/// assert!((softplus(0.0f64) - core::f64::consts::LN_2).abs() < 1e-15);
/// ```
///
/// Each rounding is to the nearest, with ties to even. A GPU converts in hardware, except that sm_75 has no
/// instruction to round to `bf16`.
///
/// Where the type is named, as in `bf16::from_f32(x)`, Rust prefers the `half` crate's method of the same name.
/// That one and `half`'s operators work in software, so write [`widen`](Self::widen) and
/// [`narrow`](Self::narrow) there.
pub trait Float: sealed::Element {
    /// What it is computed in: `f64` for an `f64`, and otherwise `f32`.
    type Wide: GpuFloat + Float<Wide = Self::Wide>;

    /// The same value.
    fn widen(self) -> Self::Wide;
    /// The nearest value.
    fn narrow(wide: Self::Wide) -> Self;
    /// The same value, or for an `f64` the nearest.
    fn to_f32(self) -> f32;
    /// The nearest value.
    fn from_f32(value: f32) -> Self;
    /// The same value.
    fn to_f64(self) -> f64;
    /// The nearest value. It is rounded only once.
    fn from_f64(value: f64) -> Self;
}

mod sealed {
    pub trait Element: bytemuck::Pod + PartialOrd + core::fmt::Debug + Send + Sync {}
}

macro_rules! elements {
    ($($element:ty: $wide:ty, $from_f64:ident;)+) => {$(
        impl sealed::Element for $element {}

        impl Float for $element {
            type Wide = $wide;

            #[inline(always)]
            fn widen(self) -> $wide {
                Number::widen(self)
            }

            #[inline(always)]
            fn narrow(wide: $wide) -> Self {
                Number::round(wide)
            }

            #[inline(always)]
            fn to_f32(self) -> f32 {
                Number::widen(self) as f32
            }

            #[inline(always)]
            fn from_f32(value: f32) -> Self {
                Number::round(<$wide>::from(value))
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                Number::widen(self).into()
            }

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                Number::round(Primitive::$from_f64(value))
            }
        }
    )+};
}

elements! {
    f16: f32, to_odd_f32;
    bf16: f32, to_odd_f32;
    f32: f32, to_f32;
    f64: f64, to_f64;
}
