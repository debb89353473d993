//! The types that can stand for a row number.

use bytemuck::Pod;

use crate::base::{Error, Result};

/// `i32`, `u32`, `i64`, `u64` or `usize`.
pub trait IntegerIndex: Pod + Sync + sealed::Integer {}

/// `f32` or `f64`, for [`Indices::from_floats`](crate::Indices::from_floats).
pub trait FloatIndex: Pod + Into<f64> + sealed::Float {}

/// Checks that the type in which an operation writes positions or counts holds `largest`. All ones
/// is never among them, so that it can stand for -1 in the unsigned types too.
pub(crate) fn check_fits<I: IntegerIndex>(operation: &'static str, largest: usize) -> Result<()> {
    let most =
        (u64::MAX >> (64 - 8 * size_of::<I>() + usize::from(I::SIGNED))) - u64::from(!I::SIGNED);
    if largest as u64 <= most {
        return Ok(());
    }
    let name = std::any::type_name::<I>();
    let reason = format!(
        "a result can be as large as {largest}, but `{name}` holds at most {most}; use `i64`"
    );
    Err(Error::InvalidOption { operation, reason })
}

mod sealed {
    pub trait Integer: Copy {
        const SIGNED: bool;

        fn index_value(self) -> i128;
        /// Its bits, as an unsigned number of the same width.
        fn index_bits(self) -> u64;
    }

    pub trait Float {
        /// From here up the type skips whole numbers, so a value may have been rounded.
        const LIMIT: u64;
    }
}

macro_rules! integers {
    ($($integer:ty as $unsigned:ty),+) => {$(
        impl IntegerIndex for $integer {}

        impl sealed::Integer for $integer {
            const SIGNED: bool = <$integer>::MIN != 0;

            #[inline]
            fn index_value(self) -> i128 {
                self as i128
            }

            #[inline]
            fn index_bits(self) -> u64 {
                self as $unsigned as u64
            }
        }
    )+};
}

integers!(i32 as u32, u32 as u32, i64 as u64, u64 as u64, usize as usize);

impl FloatIndex for f32 {}
impl FloatIndex for f64 {}

impl sealed::Float for f32 {
    const LIMIT: u64 = 1 << Self::MANTISSA_DIGITS;
}

impl sealed::Float for f64 {
    const LIMIT: u64 = 1 << Self::MANTISSA_DIGITS;
}
