//! The float functions that `core` lacks.

mod element;

pub use element::Float;

use core::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

use crate::raw::intrinsics;
use crate::raw::real::Real;

/// Functions of an `f32`, under the names that `std` has for them.
///
/// On the emulator, `std`'s own methods take precedence, so `x.exp()` and `x.ln()` may differ from a GPU's in
/// the last bits. `GpuFloat::exp(x)` is the same on both.
pub trait GpuFloat: sealed::Float {
    /// The square root, correctly rounded.
    fn sqrt(self) -> Self;
    /// `e` to this power, to within two units in the last place.
    fn exp(self) -> Self;
    /// The natural logarithm, to within two units in the last place.
    fn ln(self) -> Self;
}

mod sealed {
    use core::ops::{Add, Div, Mul, Neg, Sub};

    pub trait Float:
        Copy
        + PartialOrd
        + From<f32>
        + Add<Output = Self>
        + Sub<Output = Self>
        + Mul<Output = Self>
        + Div<Output = Self>
        + Neg<Output = Self>
    {
    }
    impl Float for f32 {}
    impl Float for f64 {}
}

impl GpuFloat for f64 {
    #[inline(always)]
    fn sqrt(self) -> f64 {
        gpu_or_host! {
            // SAFETY: the instruction touches only registers.
            gpu: unsafe {
                let root;
                core::arch::asm!("sqrt.rn.f64 {}, {};", out(reg64) root, in(reg64) self, options(pure, nomem, nostack));
                root
            },
            host: f64::sqrt(self),
        }
    }

    #[inline(always)]
    fn exp(self) -> f64 {
        self.quick_exp()
    }

    #[inline(always)]
    fn ln(self) -> f64 {
        self.logarithm()
    }
}

/// The logarithm of two, in two parts. The first has so few bits that its product with an exponent is exact.
const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];

const FRACTION_BITS: u32 = f32::MANTISSA_DIGITS - 1;

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits((exponent.wrapping_add(127) as u32) << FRACTION_BITS)
}

/// The polynomial with these coefficients, of which the highest power's is first.
#[inline(always)]
pub(crate) fn polynomial<T: Real, const N: usize>(x: T, coefficients: [T; N]) -> T {
    let mut sum = coefficients[0];
    for i in 1..N {
        sum = sum * x + coefficients[i];
    }
    sum
}

// The hardware's own `ex2` and `lg2` lose digits for large exponents, and for logarithms near one.
impl GpuFloat for f32 {
    #[inline(always)]
    fn sqrt(self) -> f32 {
        intrinsics::sqrt(self)
    }

    #[inline(always)]
    fn exp(self) -> f32 {
        // Adding this leaves no bits for a fraction.
        const ROUNDING: f32 = 1.5 * (1 << FRACTION_BITS) as f32;
        // Beyond these, the result is zero or infinity.
        let x = self.clamp(-104.0, 89.0);
        let rounded = x * LOG2_E + ROUNDING;
        let doublings = rounded - ROUNDING;
        let rest = x - doublings * LN_2[0] - doublings * LN_2[1];
        let taylor = [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5];
        let power = 1.0 + (rest + rest * rest * polynomial(rest, taylor));
        // In two steps, so that each factor is a normal number.
        let doublings = rounded.to_bits().wrapping_sub(ROUNDING.to_bits()) as i32;
        power * power_of_two(doublings >> 1) * power_of_two(doublings - (doublings >> 1))
    }

    #[inline(always)]
    fn ln(self) -> f32 {
        if self == 0.0 {
            return f32::NEG_INFINITY;
        }
        if self < 0.0 || !self.is_finite() {
            return if self > 0.0 { self } else { f32::NAN };
        }
        let shift = if self < f32::MIN_POSITIVE { FRACTION_BITS as i32 } else { 0 };
        let bits = (self * power_of_two(shift)).to_bits() as i32;
        // The number is `(1 + f) * 2^exponent`, with `1 + f` within a factor of the root of two from one.
        let exponent = (bits - FRAC_1_SQRT_2.to_bits() as i32) >> FRACTION_BITS;
        let f = f32::from_bits((bits - (exponent << FRACTION_BITS)) as u32) - 1.0;
        // `ln(1 + f)` is `2 * atanh(s)`, whose first term, `2 * s`, is `f - s * f`.
        let s = f / (2.0 + f);
        let later = s * s * polynomial(s * s, [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0]);
        let exponent = (exponent - shift) as f32;
        exponent * LN_2[0] + (f - (s * (f - later) - exponent * LN_2[1]))
    }
}
