//! The element types that both libraries know, and the step from a `DType` to one of them.

#[cfg(feature = "cuda")]
use candle_core::cuda::{CudaDType, cudarc::driver::DeviceRepr};
use candle_core::{DType, WithDType};
use cumat::{Pod, Sortable, Summable};

use crate::error::Error;

#[cfg(feature = "cuda")]
pub(crate) trait Element: Pod + WithDType + CudaDType + DeviceRepr {}
#[cfg(feature = "cuda")]
impl<T: Pod + WithDType + CudaDType + DeviceRepr> Element for T {}

#[cfg(not(feature = "cuda"))]
pub(crate) trait Element: Pod + WithDType {}
#[cfg(not(feature = "cuda"))]
impl<T: Pod + WithDType> Element for T {}

pub(crate) trait Number: Element + Sortable + Summable<Accumulator: Element> {}
impl<T: Element + Sortable + Summable<Accumulator: Element>> Number for T {}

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
