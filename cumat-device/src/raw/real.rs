//! What statistics need of `f32` and `f64`.

use core::f64::consts::{FRAC_1_SQRT_2, LOG2_E};
use core::ops::{Add, Div, Mul, Sub};

use super::number::Accumulator;
use crate::float::{GpuFloat, polynomial};

/// `f32` or `f64`.
pub trait Real:
    Accumulator
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    /// Positive zero.
    const ZERO: Self;
    /// Below every number.
    const NEG_INFINITY: Self;
    /// Not a number.
    const NAN: Self;

    /// The nearest to a count.
    fn of(count: u64) -> Self;
    /// Whether it is neither infinite nor a NaN.
    fn is_finite(self) -> bool;
    /// The larger of the two, or either if one is a NaN.
    fn larger(self, other: Self) -> Self;
    /// `e` to this power, as fast as the device can. An `f32` is within 2^-22 plus 2^-23 of the exponent's
    /// size, relatively, and one that would be subnormal may be zero. An `f64` is within two units in the
    /// last place.
    fn quick_exp(self) -> Self;
    /// The natural logarithm, to within two units in the last place.
    fn logarithm(self) -> Self;
}

macro_rules! reals {
    ($($real:ident: $exp:expr, $ln:expr;)+) => {$(
        impl Real for $real {
            const ZERO: Self = 0.0;
            const NEG_INFINITY: Self = $real::NEG_INFINITY;
            const NAN: Self = $real::NAN;

            #[inline(always)]
            fn of(count: u64) -> Self {
                count as Self
            }

            #[inline(always)]
            fn is_finite(self) -> bool {
                self.abs() < $real::INFINITY
            }

            #[inline(always)]
            fn larger(self, other: Self) -> Self {
                // Each is a single instruction.
                gpu_or_host! { gpu: self.max(other), host: if other > self { other } else { self } }
            }

            #[inline(always)]
            fn quick_exp(self) -> Self {
                $exp(self)
            }

            #[inline(always)]
            fn logarithm(self) -> Self {
                $ln(self)
            }
        }
    )+};
}

reals! {
    f32: quick_exp_f32, GpuFloat::ln;
    f64: exp_f64, ln_f64;
}

/// The CPU's polynomial, unlike its library's function, is compiled to vector instructions.
#[inline(always)]
fn quick_exp_f32(x: f32) -> f32 {
    gpu_or_host! {
        gpu: super::intrinsics::exp2(x * core::f32::consts::LOG2_E),
        // Subnormal results, and those that underflow, would cost a CPU a hundred cycles each.
        host: {
            let power = GpuFloat::exp(if x < -87.336 { -87.336 } else { x });
            if x < -87.336 { 0.0 } else { power }
        },
    }
}

/// The logarithm of two, in two parts. The first has so few bits that its product with an exponent is exact.
const LN_2: [f64; 2] = [2_977_044_471.0 / 4_294_967_296.0, 1.908_214_929_270_587_7e-10];

const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;

#[inline(always)]
fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits((exponent.wrapping_add(1023) as u64) << FRACTION_BITS)
}

/// It works as `GpuFloat::exp` does, with more terms.
#[inline(always)]
fn exp_f64(x: f64) -> f64 {
    const ROUNDING: f64 = 1.5 * (1u64 << FRACTION_BITS) as f64;
    /// From `1 / 13!` down to `1 / 2!`.
    const TAYLOR: [f64; 12] = {
        let (mut terms, mut power) = ([0.5; 12], 3);
        while power <= 13 {
            terms[13 - power] = terms[14 - power] / power as f64;
            power += 1;
        }
        terms
    };
    let x = x.clamp(-746.0, 710.0);
    let rounded = x * LOG2_E + ROUNDING;
    let rest = x - (rounded - ROUNDING) * LN_2[0] - (rounded - ROUNDING) * LN_2[1];
    let power = 1.0 + (rest + rest * rest * polynomial(rest, TAYLOR));
    let doublings = rounded.to_bits().wrapping_sub(ROUNDING.to_bits()) as i64;
    power * power_of_two(doublings >> 1) * power_of_two(doublings - (doublings >> 1))
}

/// It works as `GpuFloat::ln` does, with more terms.
#[inline(always)]
fn ln_f64(x: f64) -> f64 {
    if x == 0.0 {
        return f64::NEG_INFINITY;
    }
    if x < 0.0 || !x.is_finite() {
        return if x > 0.0 { x } else { f64::NAN };
    }
    let shift = if x < f64::MIN_POSITIVE { FRACTION_BITS.into() } else { 0 };
    let bits = (x * power_of_two(shift)).to_bits() as i64;
    let exponent = (bits - FRAC_1_SQRT_2.to_bits() as i64) >> FRACTION_BITS;
    let f = f64::from_bits((bits - (exponent << FRACTION_BITS)) as u64) - 1.0;
    let s = f / (2.0 + f);
    let atanh: [f64; 10] = core::array::from_fn(|i| 2.0 / (21 - 2 * i) as f64);
    let (later, exponent) = (s * s * polynomial(s * s, atanh), (exponent - shift) as f64);
    exponent * LN_2[0] + (f - (s * (f - later) - exponent * LN_2[1]))
}
