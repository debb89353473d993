//! What reductions and scans combine, and how.

mod extremes;
mod fold;
mod products;
mod statistics;

use core::ops::Not;

use bytemuck::Pod;
pub use extremes::{FirstMaximum, Maximum, Minimum, Placed};
use fold::fold_in_any_order;
pub use products::{Affine, Compose, Factors, Multiply};
pub use statistics::{ExpSum, LogSumExp, MeanAndVariance, Moments};

/// An associative way to combine two values. It need not be commutative: the values of lower threads are
/// always on the left.
pub trait Operator<T>: Copy {
    /// Changes nothing when it is combined with a value, on either side.
    const IDENTITY: T;

    /// Whether the order of two values makes no difference, apart from rounding. A reduction is faster if so.
    const COMMUTES: bool = false;

    /// Whether a scan must keep rounding from undoing the order of its results, as a sum of floats must if it is
    /// to be searched. That takes about eight more combinations for each item.
    const IS_MONOTONE: bool = false;

    /// Combines a value with a later one.
    fn combine(self, left: T, right: T) -> T;

    /// Combines `first` with `count` later values in turn. There is at least one, and `nth` gives each.
    ///
    /// Write your own where many values take less work together than one by one, as when they can share a
    /// division. Asking for a value again costs little.
    #[inline(always)]
    fn combine_all(self, mut first: T, count: usize, nth: impl Fn(usize) -> T) -> T
    where
        T: Copy,
    {
        if Self::COMMUTES {
            return self.combine(
                first,
                fold_in_any_order(count, nth, inlined!(|a, b| self.combine(a, b))),
            );
        }
        for i in 0..count {
            first = self.combine(first, nth(i));
        }
        first
    }
}

/// Another operator, without its own [`combine_all`](Operator::combine_all).
#[derive(Clone, Copy, Debug)]
pub struct InPairs<O>(pub O);

impl<T, O: Operator<T>> Operator<T> for InPairs<O> {
    const IDENTITY: T = O::IDENTITY;
    const COMMUTES: bool = O::COMMUTES;

    #[inline(always)]
    fn combine(self, left: T, right: T) -> T {
        self.0.combine(left, right)
    }
}

/// An integer or a float of 32 or 64 bits. It cannot be implemented outside this crate.
pub trait Scalar: Pod + sealed::Number {
    /// One or two.
    #[doc(hidden)]
    const WORDS: usize = size_of::<Self>() / 4;

    /// The words of the value. The second is ignored if there is only one.
    #[doc(hidden)]
    fn to_words(self) -> [u32; 2];
    /// The inverse of [`Scalar::to_words`].
    #[doc(hidden)]
    fn from_words(words: [u32; 2]) -> Self;
}

mod sealed {
    pub trait Number {}
}

/// A number that [`Add`] applies to.
#[doc(hidden)]
pub trait Addend: Scalar {
    /// Changes nothing when added. For floats that is -0.0, since `-0.0 + 0.0` is `0.0`.
    const IDENTITY: Self;
    /// Whether it is a float.
    const ROUNDS: bool;

    /// The sum. Integers wrap.
    fn plus(self, other: Self) -> Self;
}

macro_rules! numbers {
    ($($number:ty as $bits:ty: $identity:expr, $plus:expr;)+) => {$(
        impl sealed::Number for $number {}

        impl Scalar for $number {
            #[inline(always)]
            fn to_words(self) -> [u32; 2] {
                let bits = u64::from(bytemuck::cast::<Self, $bits>(self));
                [bits as u32, (bits >> 32) as u32]
            }

            #[inline(always)]
            fn from_words([low, high]: [u32; 2]) -> Self {
                bytemuck::cast((u64::from(high) << 32 | u64::from(low)) as $bits)
            }
        }

        impl Addend for $number {
            const IDENTITY: Self = $identity;
            const ROUNDS: bool = 0.5 as Self > $identity;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
        }
    )+};
}

numbers! {
    u32 as u32: 0, u32::wrapping_add;
    u64 as u64: 0, u64::wrapping_add;
    usize as u64: 0, usize::wrapping_add;
    i32 as u32: 0, i32::wrapping_add;
    i64 as u64: 0, i64::wrapping_add;
    f32 as u32: -0.0, core::ops::Add::add;
    f64 as u64: -0.0, core::ops::Add::add;
}

/// Addition. Integers wrap.
#[derive(Clone, Copy, Debug)]
pub struct Add;

impl<T: Addend> Operator<T> for Add {
    const IDENTITY: T = T::IDENTITY;
    const COMMUTES: bool = true;
    const IS_MONOTONE: bool = T::ROUNDS;

    #[inline(always)]
    fn combine(self, left: T, right: T) -> T {
        left.plus(right)
    }
}

/// The larger of two numbers. A NaN is ignored, unlike in [`Maximum`].
#[derive(Clone, Copy, Debug)]
pub struct Max;

/// The smaller of two numbers. A NaN is ignored, unlike in [`Minimum`].
#[derive(Clone, Copy, Debug)]
pub struct Min;

/// `u32` or `u64`.
#[doc(hidden)]
pub trait Unsigned: Scalar + Ord + Not<Output = Self> {
    /// Zero.
    const MIN: Self;
    /// All ones.
    const MAX: Self;
}

impl Unsigned for u32 {
    const MIN: Self = 0;
    const MAX: Self = !0;
}

impl Unsigned for u64 {
    const MIN: Self = 0;
    const MAX: Self = !0;
}

impl<T: Unsigned> Operator<T> for Max {
    const IDENTITY: T = T::MIN;
    const COMMUTES: bool = true;

    #[inline(always)]
    fn combine(self, left: T, right: T) -> T {
        left.max(right)
    }
}

impl<T: Unsigned> Operator<T> for Min {
    const IDENTITY: T = T::MAX;
    const COMMUTES: bool = true;

    #[inline(always)]
    fn combine(self, left: T, right: T) -> T {
        left.min(right)
    }
}

macro_rules! extremes {
    ($($number:ty: $least:ident, $most:ident;)+) => {$(
        impl Operator<$number> for Max {
            const IDENTITY: $number = <$number>::$least;
            const COMMUTES: bool = true;

            #[inline(always)]
            fn combine(self, left: $number, right: $number) -> $number {
                left.max(right)
            }
        }

        impl Operator<$number> for Min {
            const IDENTITY: $number = <$number>::$most;
            const COMMUTES: bool = true;

            #[inline(always)]
            fn combine(self, left: $number, right: $number) -> $number {
                left.min(right)
            }
        }
    )+};
}

extremes! {
    usize: MIN, MAX;
    i32: MIN, MAX;
    i64: MIN, MAX;
    f32: NEG_INFINITY, INFINITY;
    f64: NEG_INFINITY, INFINITY;
}

/// The bits that are set in either value.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Or;

impl Operator<u32> for Or {
    const IDENTITY: u32 = 0;

    #[inline(always)]
    fn combine(self, left: u32, right: u32) -> u32 {
        left | right
    }
}
