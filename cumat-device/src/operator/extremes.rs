//! The largest and the smallest value as NumPy has them, and where the largest is.

use bytemuck::{Pod, Zeroable};

use super::{Max, Min, Operator, Scalar, fold_in_any_order};
use crate::raw::intrinsics;

/// The larger of two numbers. A NaN spreads.
#[derive(Clone, Copy, Debug)]
pub struct Maximum;

/// The smaller of two numbers. A NaN spreads.
#[derive(Clone, Copy, Debug)]
pub struct Minimum;

macro_rules! extremes {
    ($($operator:ident like $ignoring:ident: $($number:ty => $combine:expr),+;)+) => {$($(
        impl Operator<$number> for $operator {
            const IDENTITY: $number = <$ignoring as Operator<$number>>::IDENTITY;
            const COMMUTES: bool = true;

            #[inline(always)]
            fn combine(self, left: $number, right: $number) -> $number {
                $combine(left, right)
            }
        }
    )+)+};
}

extremes! {
    Maximum like Max: i32 => Ord::max, u32 => Ord::max, i64 => Ord::max, u64 => Ord::max,
        f32 => intrinsics::maximum, f64 => |a: f64, b| if (a > b) | a.is_nan() { a } else { b };
    Minimum like Min: i32 => Ord::min, u32 => Ord::min, i64 => Ord::min, u64 => Ord::min,
        f32 => intrinsics::minimum, f64 => |a: f64, b| if (a < b) | a.is_nan() { a } else { b };
}

/// A number and its position.
#[repr(C, packed(4))]
#[derive(Clone, Copy)]
pub struct Placed<T> {
    /// Where it is.
    pub position: u64,
    /// The number.
    pub value: T,
}

// SAFETY: both fields are plain data of whole words, so there is no padding.
unsafe impl<T: Scalar> Zeroable for Placed<T> {}
// SAFETY: as above.
unsafe impl<T: Scalar> Pod for Placed<T> {}

/// The [`Maximum`] with its position. Among equals, and among NaNs, the lowest position wins.
#[derive(Clone, Copy, Debug)]
pub struct FirstMaximum;

impl<T: Scalar + PartialEq> Operator<Placed<T>> for FirstMaximum
where
    Maximum: Operator<T>,
{
    const IDENTITY: Placed<T> = Placed { position: u64::MAX, value: Maximum::IDENTITY };
    const COMMUTES: bool = true;

    #[inline(always)]
    fn combine(self, left: Placed<T>, right: Placed<T>) -> Placed<T> {
        self.combine_all(left, &[right])
    }

    /// Positions are looked at only if the maximum is among the rest, which in a long line is rare.
    #[inline(always)]
    fn combine_all(self, first: Placed<T>, rest: &[Placed<T>]) -> Placed<T> {
        if rest.is_empty() {
            return first;
        }
        let largest = fold_in_any_order(rest, |it| it.value, |a, b| Maximum.combine(a, b));
        let value = Maximum.combine(first.value, largest);
        #[allow(clippy::eq_op, reason = "it tests for a NaN, which is the maximum if there is one")]
        let is_maximum = |it: T| (it == value) | (it != it);
        if !is_maximum(largest) {
            return first;
        }
        let position = |it: Placed<T>| if is_maximum(it.value) { it.position } else { u64::MAX };
        Placed { position: position(first).min(fold_in_any_order(rest, position, u64::min)), value }
    }
}
