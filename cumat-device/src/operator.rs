//! What reductions and scans combine, and how.

use core::ops::Not;

use bytemuck::Pod;

/// An associative way to combine two values. It need not be commutative: every primitive keeps the
/// values of lower threads on the left.
pub trait Operator<T>: Copy {
    /// Changes nothing when it is combined with a value, on either side.
    const IDENTITY: T;

    /// Combines a value with a later one.
    fn combine(self, left: T, right: T) -> T;
}

/// A value of 32 or 64 bits, which travels between threads as 32-bit words.
pub trait Words: Pod {
    /// One or two.
    const WORDS: usize = size_of::<Self>() / 4;

    /// The words of the value. The second is ignored if there is only one.
    fn to_words(self) -> [u32; 2];
    /// The inverse of [`Words::to_words`].
    fn from_words(words: [u32; 2]) -> Self;
}

/// A number that [`Add`] applies to.
pub trait Addend: Words {
    /// Changes nothing when added. For floats that is -0.0, since `-0.0 + 0.0` is `0.0`.
    const IDENTITY: Self;

    /// The sum. Integers wrap.
    fn plus(self, other: Self) -> Self;
}

macro_rules! numbers {
    ($($number:ty as $bits:ty: $identity:expr, $plus:expr;)+) => {$(
        impl Words for $number {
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
    f32 as u32: -0.0, core::ops::Add::add;
    f64 as u64: -0.0, core::ops::Add::add;
}

/// Addition. Integers wrap.
#[derive(Clone, Copy, Debug)]
pub struct Add;

impl<T: Addend> Operator<T> for Add {
    const IDENTITY: T = T::IDENTITY;

    #[inline(always)]
    fn combine(self, left: T, right: T) -> T {
        left.plus(right)
    }
}

/// The larger of two unsigned integers.
#[derive(Clone, Copy, Debug)]
pub struct Max;

/// The smaller of two unsigned integers.
#[derive(Clone, Copy, Debug)]
pub struct Min;

/// `u32` or `u64`.
pub trait Unsigned: Words + Ord + Not<Output = Self> {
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

    #[inline(always)]
    fn combine(self, left: T, right: T) -> T {
        left.max(right)
    }
}

impl<T: Unsigned> Operator<T> for Min {
    const IDENTITY: T = T::MAX;

    #[inline(always)]
    fn combine(self, left: T, right: T) -> T {
        left.min(right)
    }
}

/// The bits that are set in either value.
#[derive(Clone, Copy, Debug)]
pub struct Or;

impl Operator<u32> for Or {
    const IDENTITY: u32 = 0;

    #[inline(always)]
    fn combine(self, left: u32, right: u32) -> u32 {
        left | right
    }
}
