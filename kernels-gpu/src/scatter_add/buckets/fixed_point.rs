//! Floats as integers, whose sum is the same in any order.
//!
//! A first pass finds the largest exponent among the terms. A second aligns each term to that, in 64 bits for
//! an `f32` and 96 for an `f64`, and adds those exactly. From the top, a sum has:
//!
//! ```text
//! | sign | room for carries | the largest term's digits | guard bits |
//! ```
//!
//! With a million terms there are 19 guard bits for an `f32`, and 22 for an `f64`. What a small term has below them is
//! dropped, which is far less than one rounding of the largest.

use crate::number::Accumulator;

/// The 32-bit words of a sum, for floats of this size.
pub const fn sum_words(float_bytes: u64) -> u32 {
    float_bytes as u32 / 4 + 1
}

/// The highest *rank* among the terms of a sum is its *top*. It has under `2^count_bits` terms.
pub(super) trait FixedPoint: Accumulator {
    const SUM_WORDS: u32 = sum_words(size_of::<Self>() as u64);

    /// It grows with the exponent, and is not zero.
    fn rank(self) -> u32;

    /// The integer that stands for a term, in the low words.
    ///
    /// # Safety
    /// `top` is the rank of some float, and at least that of this one unless it is zero.
    unsafe fn amount(self, top: u32, count_bits: u32) -> u128;

    /// The float for a sum of those.
    fn total(sum: u128, top: u32, count_bits: u32) -> Self;
}

/// The rank of -0.0, which is the sum only of terms that are all -0.0. Any other's is one more than its exponent.
const NEGATIVE_ZERO: u32 = 1;

/// One word's worth.
const WORD: f64 = (1u64 << 32) as f64;

macro_rules! floats {
    ($($float:ident as $bits:ty: $to_sum:ident, $from_sum:expr;)+) => {$(
        const _: () = {
            const FRACTION_BITS: u32 = $float::MANTISSA_DIGITS - 1;
            const BIAS: u32 = $float::MAX_EXP as u32 - 1;
            /// The rank of infinities and NaNs. Where that is the top, the sum's first word counts the positive
            /// infinities, and its second the negative ones. A NaN counts as both.
            const NOT_FINITE: u32 = 2 * BIAS + 2;

            /// The power of two with this biased exponent, or zero for zero.
            #[inline(always)]
            fn power(exponent: u32) -> $float {
                $float::from_bits(<$bits>::from(exponent) << FRACTION_BITS)
            }

            /// The bits of a sum that lie below the largest term's leading one.
            #[inline(always)]
            fn point(count_bits: u32) -> u32 {
                32 * $float::SUM_WORDS - 2 - count_bits
            }

            // Scaling takes two factors, since one could leave the range of exponents.
            impl FixedPoint for $float {
                #[inline(always)]
                fn rank(self) -> u32 {
                    // A subnormal number has the least normal exponent.
                    let exponent = ((self.to_bits() << 1 >> (FRACTION_BITS + 1)) as u32).max(1);
                    if self.to_bits() == Self::to_bits(-0.0) { NEGATIVE_ZERO } else { exponent + 1 }
                }

                #[inline(always)]
                unsafe fn amount(self, top: u32, count_bits: u32) -> u128 {
                    let finite = if self.is_finite() { self } else { 0.0 };
                    let relative = finite * power(NOT_FINITE - top.max(NEGATIVE_ZERO + 1));
                    let counts = |end: Self| u128::from(self.is_nan() | (self == end));
                    // SAFETY: by its top, `relative` is under 4. So the product is under `2^(point + 1)`, which fits.
                    let amount = unsafe { $to_sum(relative * power(BIAS + point(count_bits) - 1)) };
                    amount | counts(Self::INFINITY) | counts(Self::NEG_INFINITY) << 32
                }

                #[inline(always)]
                fn total(sum: u128, top: u32, count_bits: u32) -> Self {
                    if top == NOT_FINITE {
                        core::hint::cold_path();
                        let infinity_if = |count: u32| if count != 0 { Self::INFINITY } else { 0.0 };
                        return infinity_if(sum as u32) - infinity_if((sum >> 32) as u32);
                    }
                    let relative = $from_sum(sum) * power(BIAS - point(count_bits));
                    relative * if top == NEGATIVE_ZERO { -1.0 } else { power(top.wrapping_sub(1)) }
                }
            }
        };
    )+};
}

floats! {
    f32 as u32: truncate_to_64_bits, |sum| sum as i64 as f32;
    f64 as u64: truncate_to_96_bits, |sum| (sum >> 32) as i64 as f64 * WORD + f64::from(sum as u32);
}

#[inline(always)]
unsafe fn truncate_to_64_bits(value: f32) -> u128 {
    // SAFETY: the caller vouches that it fits.
    unsafe { value.to_int_unchecked::<i64>() as u128 }
}

#[inline(always)]
unsafe fn truncate_to_96_bits(value: f64) -> u128 {
    // SAFETY: as above. What the high words leave is exact, and under one word.
    unsafe {
        let high: i64 = (value / WORD).to_int_unchecked();
        let low: i64 = (value - high as f64 * WORD).to_int_unchecked();
        ((i128::from(high) << 32) + i128::from(low)) as u128
    }
}
