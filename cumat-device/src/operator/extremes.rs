//! The largest and the smallest value as NumPy has them, and where the largest is.

use bytemuck::{Pod, Zeroable};

use super::fold::{FEW, fold_in_any_order};
use super::{Max, Min, Operator, Scalar};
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
///
/// Positions must rise along a line, as those of its items do. If they may not, wrap this in [`InPairs`](super::InPairs).
#[derive(Clone, Copy, Debug)]
pub struct FirstMaximum;

/// Whether a value is the maximum that has been found among it and others.
#[allow(clippy::eq_op, reason = "it tests for a NaN, which is the maximum if there is one")]
#[inline(always)]
fn is_maximum<T: PartialEq>(value: T, maximum: T) -> bool {
    (value == maximum) | (value != value)
}

impl<T: Scalar + PartialEq> Operator<Placed<T>> for FirstMaximum
where
    Maximum: Operator<T>,
{
    const IDENTITY: Placed<T> = Placed { position: u64::MAX, value: Maximum::IDENTITY };
    const COMMUTES: bool = true;

    #[inline(always)]
    fn combine(self, left: Placed<T>, right: Placed<T>) -> Placed<T> {
        let value = Maximum.combine(left.value, right.value);
        let position =
            |it: Placed<T>| if is_maximum(it.value, value) { it.position } else { u64::MAX };
        Placed { position: position(left).min(position(right)), value }
    }

    /// Positions are looked at only if the maximum has risen, which in a long line is rare.
    #[inline(always)]
    fn combine_all(
        self,
        first: Placed<T>,
        count: usize,
        nth: impl Fn(usize) -> Placed<T>,
    ) -> Placed<T> {
        let largest =
            fold_in_any_order(count, inlined!(|i| nth(i).value), |a, b| Maximum.combine(a, b));
        let value = Maximum.combine(first.value, largest);
        if is_maximum(first.value, value) & (first.position != u64::MAX) {
            return first;
        }
        let mut position = u64::MAX;
        if count <= FEW || count > u32::MAX as usize {
            for i in (0..count).rev() {
                position = if is_maximum(nth(i).value, value) { nth(i).position } else { position };
            }
        } else {
            let number =
                inlined!(|i| if is_maximum(nth(i).value, value) { i as u32 } else { u32::MAX });
            // Blocks let the search stop early.
            let (mut found, mut start) = (u32::MAX, 0);
            while found == u32::MAX {
                found = fold_in_any_order(
                    256.min(count - start),
                    inlined!(|i| number(start + i)),
                    u32::min,
                );
                start += 256;
            }
            position = nth(found as usize).position;
        }
        Placed { position, value }
    }
}
