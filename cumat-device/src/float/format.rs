//! What differs between `f32` and `f64`, so that each function is written once for both.

use super::GpuFloat;
#[cfg(target_arch = "nvptx64")]
use crate::raw::intrinsics::{maximum, minimum};

/// `f32` or `f64`, down to the bits.
pub(crate) trait Format: GpuFloat {
    /// Whether it is `f32`.
    const IS_SINGLE: bool;
    /// Adding this to a small number leaves no bits for a fraction. The sum is called *rounded* here, and its low
    /// bits are those of the nearest integer.
    const ROUNDING: Self;

    /// The nearest to a constant.
    fn of(value: f64) -> Self;
    /// The same value.
    fn double(self) -> f64;
    /// Clamps between constants, and keeps a NaN.
    fn within(self, range: [f64; 2]) -> Self;
    /// The low bits of a rounded integer.
    fn low_bits(self) -> u32;
    /// Two to the power of a rounded integer, which must give a normal number.
    fn power_of_two(self) -> Self;
    /// Multiplies by two to the power of a rounded integer, which may be twice as large.
    fn scaled(self, rounded: Self) -> Self;
    /// The `f` for which a positive, finite number is `(1 + f) * 2^exponent`, with `1 + f` within a factor of the
    /// root of two from one.
    fn fraction(self) -> Self;
    /// That exponent.
    fn exponent(self) -> Self;

    /// The first for an `f32`, and the second for an `f64`.
    #[inline(always)]
    fn either<V>(single: V, double: V) -> V {
        if Self::IS_SINGLE { single } else { double }
    }

    /// A constant, and what rounding it leaves out. It is given in the same way.
    #[inline(always)]
    fn in_two_parts([high, low]: [f64; 2]) -> [Self; 2] {
        [Self::of(high), Self::of(high - Self::of(high).double() + low)]
    }
}

macro_rules! formats {
    ($($float:ident: $unsigned:ty, $signed:ty, $clamp:expr;)+) => {$(const _: () = {
        const FRACTION_BITS: u32 = $float::MANTISSA_DIGITS - 1;

        #[inline(always)]
        fn power_of_two(exponent: $signed) -> $float {
            let biased = exponent.wrapping_add(($float::MAX_EXP - 1).into());
            $float::from_bits((biased as $unsigned) << FRACTION_BITS)
        }

        #[inline(always)]
        fn integer(rounded: $float) -> $signed {
            rounded.to_bits().wrapping_sub(<$float>::ROUNDING.to_bits()) as $signed
        }

        #[inline(always)]
        fn split(x: $float) -> ($float, $signed) {
            let shift = if x < $float::MIN_POSITIVE { FRACTION_BITS as $signed } else { 0 };
            let bits = (x * power_of_two(shift)).to_bits() as $signed;
            let exponent = (bits - core::$float::consts::FRAC_1_SQRT_2.to_bits() as $signed) >> FRACTION_BITS;
            ($float::from_bits((bits - (exponent << FRACTION_BITS)) as $unsigned) - 1.0, exponent - shift)
        }

        impl Format for $float {
            const IS_SINGLE: bool = size_of::<Self>() == 4;
            const ROUNDING: Self = 1.5 * (1u64 << FRACTION_BITS) as Self;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn double(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn within(self, [least, most]: [f64; 2]) -> Self {
                gpu_or_host! { gpu: $clamp(self, least as Self, most as Self), host: self.clamp(least as Self, most as Self) }
            }

            #[inline(always)]
            fn low_bits(self) -> u32 {
                self.to_bits() as u32
            }

            #[inline(always)]
            fn power_of_two(self) -> Self {
                power_of_two(integer(self))
            }

            #[inline(always)]
            fn scaled(self, rounded: Self) -> Self {
                // In two steps, so that each factor is a normal number.
                let doublings = integer(rounded);
                self * power_of_two(doublings >> 1) * power_of_two(doublings - (doublings >> 1))
            }

            #[inline(always)]
            fn fraction(self) -> Self {
                split(self).0
            }

            #[inline(always)]
            fn exponent(self) -> Self {
                split(self).1 as Self
            }
        }
    };)+};
}

formats! {
    // From sm_80 on, this takes two instructions where `clamp` takes four.
    f32: u32, i32, |x, least, most| minimum(maximum(x, least), most);
    f64: u64, i64, f64::clamp;
}

/// The logarithm of two, in two parts. The first has so few bits that its product with an exponent is exact.
#[inline(always)]
pub(super) fn ln_2<T: Format>() -> [T; 2] {
    let [high, low] = T::either(
        [355.0 / 512.0, -2.121_944_4e-4],
        [2_977_044_471.0 / 4_294_967_296.0, 1.908_214_929_270_587_7e-10],
    );
    [T::of(high), T::of(low)]
}

/// The sum, and exactly what rounding it leaves out. `larger` is zero, or at least as large as `smaller`.
#[inline(always)]
pub(super) fn exact_sum<T: Format>(larger: T, smaller: T) -> [T; 2] {
    let sum = larger + smaller;
    [sum, (larger - sum) + smaller]
}

/// The product, and exactly what rounding it leaves out.
#[inline(always)]
pub(super) fn exact_product<T: Format>(left: T, right: T) -> [T; 2] {
    let product = left * right;
    [product, left.mul_add(right, -product)]
}

/// `a * b + c`. Unless it is `FUSED` it is rounded twice, which any CPU can do in vector instructions.
#[inline(always)]
pub(super) fn multiply_add<T: Format, const FUSED: bool>(a: T, b: T, c: T) -> T {
    if FUSED { a.mul_add(b, c) } else { a * b + c }
}

/// The polynomial with these constant coefficients, of which the lowest power's is first.
#[inline(always)]
pub(super) fn polynomial<T: Format, const FUSED: bool>(x: T, coefficients: &[f64]) -> T {
    let mut sum = T::of(coefficients[coefficients.len() - 1]);
    for i in 2..coefficients.len() + 1 {
        sum = multiply_add::<T, FUSED>(sum, x, T::of(coefficients[coefficients.len() - i]));
    }
    sum
}

/// `1 / first!`, `1 / (first + step)!` and so on: the coefficients of a Taylor series.
pub(super) const fn inverse_factorials<const N: usize>(first: usize, step: usize) -> [f64; N] {
    let (mut terms, mut term, mut n) = ([1.0; N], 1.0, 1);
    while n <= first + (N - 1) * step {
        term /= n as f64;
        if n >= first && (n - first).is_multiple_of(step) {
            terms[(n - first) / step] = term;
        }
        n += 1;
    }
    terms
}
