//! The element types that both libraries know, and the step from a `DType` to one of them.

#[cfg(feature = "cuda")]
use candle_core::cuda::{CudaDType, cudarc::driver::DeviceRepr};
use candle_core::{DType, WithDType};
use cumat::{F8E4M3, Pod, Sortable, Summable, bf16, f16};

use crate::error::Error;

/// A type that a tensor can be [lent](crate::lend) as: that of its dtype.
///
/// candle has no `i8`, `u16` or `u64`. To keep codes or a generator's state in a tensor, lend the bits of `U8`, `I16` or `I64`
/// as those.
pub trait Element: Pod + sealed::Element {}

mod sealed {
    pub trait Element {
        const STORED_AS: super::DType;
    }
}

macro_rules! elements {
    ($($($element:ty),+: $dtype:ident;)+) => {$($(
        impl Element for $element {}

        impl sealed::Element for $element {
            const STORED_AS: DType = DType::$dtype;
        }
    )+)+};
}

elements! {
    u8, i8: U8;
    i16, u16: I16;
    u32: U32;
    i32: I32;
    i64, u64: I64;
    F8E4M3: F8E4M3;
    f16: F16;
    bf16: BF16;
    f32: F32;
    f64: F64;
}

/// An element that candle has too.
#[cfg(feature = "cuda")]
pub(crate) trait Native: Element + WithDType + CudaDType + DeviceRepr {}
#[cfg(feature = "cuda")]
impl<T: Element + WithDType + CudaDType + DeviceRepr> Native for T {}

/// An element that candle has too.
#[cfg(not(feature = "cuda"))]
pub(crate) trait Native: Element + WithDType {}
#[cfg(not(feature = "cuda"))]
impl<T: Element + WithDType> Native for T {}

pub(crate) trait Number: Native + Sortable + Summable<Accumulator: Native> {}
impl<T: Native + Sortable + Summable<Accumulator: Native>> Number for T {}

/// Evaluates `$body` with `$T` as the type of `$dtype`, which must be in a named or listed set.
macro_rules! for_dtype {
    ($T:ident = $dtype:expr, floats, $body:expr) => {
        for_dtype!($T = $dtype, [cumat::f16, cumat::bf16, f32, f64], $body)
    };
    ($T:ident = $dtype:expr, numbers $(and $more:ty)*, $body:expr) => {
        for_dtype!(
            $T = $dtype,
            [cumat::f16, cumat::bf16, f32, f64, u32, i32, i64 $(, $more)*],
            $body
        )
    };
    ($T:ident = $dtype:expr, [$($element:ty),+], $body:expr) => {
        match $dtype {
            $(<$element as candle_core::WithDType>::DTYPE => {
                type $T = $element;
                $body
            })+
            other => {
                let supported = [$(<$element as candle_core::WithDType>::DTYPE),+];
                Err($crate::bridge::unsupported_dtype(other, &supported))
            }
        }
    };
}

pub(crate) use for_dtype;

pub(crate) fn unsupported_dtype(found: DType, supported: &[DType]) -> Error {
    Error::Reason(format!(
        "a tensor is {found:?}, where one of {supported:?} is needed; convert it with `to_dtype`"
    ))
}
