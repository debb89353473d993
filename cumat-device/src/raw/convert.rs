//! Conversions between any two number types, on a GPU and on the CPU alike.
//!
//! | To | Result |
//! |---|---|
//! | A float | The nearest, with ties to even. It is rounded once, even by way of another type. |
//! | An integer | The value without its fraction. One that does not fit gives the nearest that does, and a NaN gives 0. |

use bytemuck::Pod;

use super::number::{Number, bf16, f16};

/// Converts up to 32 numbers, and sets bit `i` of `misfits` if an integer type cannot hold number `i`.
// Returned as a pair, the mask and the results would be packed into 64 bits, whose arithmetic is slow.
#[inline(always)]
pub fn convert<I: Convertible, O: Convertible, const N: usize>(
    items: [I; N],
    misfits: &mut u32,
) -> [O; N] {
    const { assert!(N <= u32::BITS as usize) };
    O::from_all(items.map(I::primitive), misfits)
}

/// An integer of up to 64 bits, or a float.
pub trait Convertible: Pod {
    /// `f32` for a half, and otherwise the type itself.
    type Primitive: Primitive;

    /// The same value.
    fn primitive(self) -> Self::Primitive;
    /// As [`convert`].
    fn from_all<P: Primitive, const N: usize>(values: [P; N], misfits: &mut u32) -> [Self; N];
}

/// A number that the language converts.
pub trait Primitive: Copy {
    /// The nearest.
    fn to_f32(self) -> f32;
    /// The nearest.
    fn to_f64(self) -> f64;
    /// The same value if an `f32` holds it, and otherwise the neighbour whose last bit is set. That is never
    /// a tie between two halves, so it rounds to the same half as the value does.
    fn to_odd_f32(self) -> f32;
    /// The integer, and whether the value is in its range.
    fn to_integer<O: Integer>(self) -> (O, bool);
}

/// An integer of up to 64 bits.
pub trait Integer {
    /// The smallest and the largest.
    const RANGE: (i128, i128);

    /// The low bits.
    fn wrap(bits: u64) -> Self;
    /// As `as` converts.
    fn saturate_f32(value: f32) -> Self;
    /// As `as` converts.
    fn saturate_f64(value: f64) -> Self;
}

#[inline(always)]
fn odd_f32(value: f64) -> f32 {
    let nearest = value as f32;
    let (size, rounded_size) = (value.abs(), f64::from(nearest).abs());
    let (went_up, went_down) = (rounded_size > size, rounded_size < size);
    f32::from_bits(nearest.to_bits().wrapping_sub(went_up.into()) | u32::from(went_up | went_down))
}

/// The bits of a 64-bit integer that an `f64` may have no room for.
const SPARE_BITS: u32 = u64::BITS - f64::MANTISSA_DIGITS;

macro_rules! integers {
    ($($integer:ty)+) => {$(
        impl Integer for $integer {
            const RANGE: (i128, i128) = (Self::MIN as i128, Self::MAX as i128);

            #[inline(always)]
            fn wrap(bits: u64) -> Self {
                bits as Self
            }

            #[inline(always)]
            fn saturate_f32(value: f32) -> Self {
                value as Self
            }

            #[inline(always)]
            fn saturate_f64(value: f64) -> Self {
                value as Self
            }
        }

        impl Primitive for $integer {
            #[inline(always)]
            fn to_f32(self) -> f32 {
                self as f32
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }

            #[inline(always)]
            fn to_odd_f32(self) -> f32 {
                match Self::BITS {
                    8 | 16 => self as f32,
                    32 => odd_f32(self as f64),
                    _ => {
                        // A large one is first rounded to odd as an integer, so that an `f64` holds it.
                        let (bits, spare) = (self as u64, (1 << SPARE_BITS) - 1);
                        let odd = (bits | ((bits & spare) + spare)) & !spare;
                        let is_large = self.abs_diff(0) as u64 >> f64::MANTISSA_DIGITS != 0;
                        odd_f32(if is_large { odd as Self } else { self } as f64)
                    }
                }
            }

            #[inline(always)]
            fn to_integer<O: Integer>(self) -> (O, bool) {
                let least = O::RANGE.0.max(Self::RANGE.0) as Self;
                let most = O::RANGE.1.min(Self::RANGE.1) as Self;
                let nearest = self.max(least).min(most);
                (O::wrap(nearest as u64), nearest == self)
            }
        }

        impl Convertible for $integer {
            type Primitive = Self;

            #[inline(always)]
            fn primitive(self) -> Self {
                self
            }

            #[inline(always)]
            fn from_all<P: Primitive, const N: usize>(values: [P; N], misfits: &mut u32) -> [Self; N] {
                let mut items = [0; N];
                for i in 0..N {
                    let (item, fits) = values[i].to_integer();
                    items[i] = item;
                    *misfits |= u32::from(!fits) << i;
                }
                items
            }
        }
    )+};
}

integers!(i8 u8 i16 u16 i32 u32 i64 u64);

macro_rules! floats {
    ($($float:ty: $nearest:ident, $saturate:ident, $odd:expr;)+) => {$(
        impl Primitive for $float {
            #[inline(always)]
            fn to_f32(self) -> f32 {
                self as f32
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }

            #[inline(always)]
            fn to_odd_f32(self) -> f32 {
                $odd(self)
            }

            #[inline(always)]
            fn to_integer<O: Integer>(self) -> (O, bool) {
                let (below, above) = const {
                    // Both ends are exact, but one less than the lower may round back to it.
                    let least = O::RANGE.0 as Self;
                    ((least - 1.0).min(least.next_down()), (O::RANGE.1 + 1) as Self)
                };
                (O::$saturate(self), (self > below) & (self < above))
            }
        }

        impl Convertible for $float {
            type Primitive = Self;

            #[inline(always)]
            fn primitive(self) -> Self {
                self
            }

            #[inline(always)]
            fn from_all<P: Primitive, const N: usize>(values: [P; N], _: &mut u32) -> [Self; N] {
                values.map(P::$nearest)
            }
        }
    )+};
}

floats! {
    f32: to_f32, saturate_f32, core::convert::identity;
    f64: to_f64, saturate_f64, odd_f32;
}

macro_rules! halves {
    ($($half:ty)+) => {$(
        impl Convertible for $half {
            type Primitive = f32;

            #[inline(always)]
            fn primitive(self) -> f32 {
                self.widen()
            }

            #[inline(always)]
            fn from_all<P: Primitive, const N: usize>(values: [P; N], _: &mut u32) -> [Self; N] {
                Self::round_all(values.map(P::to_odd_f32))
            }
        }
    )+};
}

halves!(f16 bf16);
