//! Which types each operator scans, and with which kernels. A program carries only the rows that it names.

#![allow(private_interfaces, reason = "only sealed traits name private types")]

use bytemuck::Pod;
use cumat_kernels::scan::{Options, extremes, products, sums};
use half::{bf16, f16};

use super::Scan;
use super::job::Variant;
use crate::base::Result;
use crate::base::number::Real;
use crate::base::number::sealed::Element;
use crate::indices::Over;
use crate::ops::reduce::op::{Max, Min, Product, Sum};
use crate::runtime::{Input, Output};

/// An element that [`scan`](crate::MatrixBase::scan) combines with the operator `O`, into an `Output`.
///
/// | Element | `Output` of `Sum` and `Product` | Of `Min` and `Max` |
/// |---|---|---|
/// | `f32`, `f64`, `i64`, `u64` | Itself | Itself |
/// | `f16`, `bf16` | Itself, or `f32` | Itself |
/// | `i32`, `u32` | Itself, or a 64-bit integer that holds it | Itself |
/// | `i8`, `u8`, `i16`, `u16` | A 64-bit integer that holds it | Itself |
///
/// `O` may also be a reference to an `#[operator]` of your own.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be scanned by `{O}` into `{Output}`",
    note = "sums and products of 8- and 16-bit integers need `scan_into` and a destination of 64-bit integers"
)]
pub trait Scannable<O, Output = Self>: Pod + sealed::Scans<O, Output> {}

pub(super) mod sealed {
    use super::{Input, Output, Over, Result, Scan};

    pub trait Scanned<O, Output> {
        fn variant() -> super::Variant;
    }

    pub trait Scans<O, U> {
        /// # Safety
        /// `src` has this type, and `dst` has `U`s. They are the same items, or share none.
        unsafe fn run(
            operation: &'static str,
            scan: Over<Scan>,
            src: Input,
            dst: Output,
        ) -> Result<()>;
    }
}

macro_rules! scannable {
    ($operator:ty, $element:ty, $output:ty) => {
        impl Scannable<$operator, $output> for $element {}

        impl sealed::Scans<$operator, $output> for $element {
            unsafe fn run(
                operation: &'static str,
                scan: Over<Scan>,
                src: Input,
                dst: Output,
            ) -> Result<()> {
                super::run(
                    operation,
                    <Self as sealed::Scanned<$operator, $output>>::variant(),
                    scan,
                    src,
                    None,
                    dst,
                )
            }
        }
    };
}

/// Each row has some pairs of an element and an output, and the kernels for them.
macro_rules! variants {
    ($operator:ty; $($($element:ty => $output:ty),+: $kernels:path;)+) => {$($(
        scannable!($operator, $element, $output);

        impl sealed::Scanned<$operator, $output> for $element {
            fn variant() -> Variant {
                Variant { kernels: &$kernels, options: Options::new(Self::TYPE, size_of::<$output>() as u64) }
            }
        }
    )+)+};
}

variants! { Sum;
    f16 => f16: sums::F16;
    f16 => f32: sums::F16_TO_F32;
    bf16 => bf16: sums::BF16;
    bf16 => f32: sums::BF16_TO_F32;
    f32 => f32: sums::F32;
    f64 => f64: sums::F64;
    i32 => i32, u32 => u32: sums::U32;
    i64 => i64, u64 => u64: sums::U64;
    i8 => i64, i16 => i64, i32 => i64: sums::TO_64_BITS;
    u8 => i64, u16 => i64, u32 => i64, u8 => u64, u16 => u64, u32 => u64: sums::TO_64_BITS;
}

variants! { Product;
    f16 => f16, f16 => f32, bf16 => bf16, bf16 => f32: products::HALVES;
    f32 => f32: products::F32;
    f64 => f64: products::F64;
    i32 => i32, u32 => u32: products::U32;
    i8 => i64, i16 => i64, i32 => i64, i64 => i64, u64 => u64: products::TO_64_BITS;
    u8 => i64, u16 => i64, u32 => i64, u8 => u64, u16 => u64, u32 => u64: products::TO_64_BITS;
}

pub(super) fn recurrence<T: Real<U>, U>() -> Variant {
    let kernels = const {
        match size_of::<T>() {
            2 => &products::RECURRENCE_HALVES,
            4 => &products::RECURRENCE_F32,
            _ => &products::RECURRENCE_F64,
        }
    };
    Variant { kernels, options: Options::new(T::TYPE, size_of::<U>() as u64) }
}

/// A minimum is a maximum in the opposite order.
macro_rules! extremes {
    ($($($element:ty),+: $kernels:path;)+) => {$($(
        variants! { Max; $element => $element: $kernels; }

        scannable!(Min, $element, $element);

        impl sealed::Scanned<Min, $element> for $element {
            fn variant() -> Variant {
                Variant { kernels: &$kernels, options: Options::minimum(Self::TYPE) }
            }
        }
    )+)+};
}

extremes! {
    i8, u8: extremes::BITS_8;
    i16, u16, f16, bf16: extremes::BITS_16;
    i32, u32, f32: extremes::BITS_32;
    i64, u64, f64: extremes::BITS_64;
}
