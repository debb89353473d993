//! The sine and the cosine. Whole quarter turns are taken out of the angle, and a series gives the rest.

use core::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use super::GpuFloat;
use super::format::{Format, inverse_factorials, polynomial};

/// A quarter turn, as the sum of three `f64`s.
const QUARTER: [f64; 3] = [FRAC_PI_2, 6.123_233_995_736_766e-17, -1.497_384_904_859_169_8e-33];

/// The same in `f32`s.
const SINGLE_QUARTER: [f64; 3] = [FRAC_PI_2, -4.371_139e-8, -1.715_124_5e-15];

#[inline(always)]
pub(super) fn sin_cos<T: Format>(x: T) -> (T, T) {
    const SINE: [f64; 8] = inverse_factorials(3, 2);
    const COSINE: [f64; 8] = inverse_factorials(2, 2);

    let (quarters, rest) = reduce(x.abs());
    let (square, one) = (-rest * rest, T::of(1.0));
    let sine =
        (rest * square).mul_add(polynomial::<T, true>(square, &SINE[..T::either(4, 8)]), rest);
    let cosine = square.mul_add(polynomial::<T, true>(square, &COSINE[..T::either(5, 8)]), one);
    let (sine, cosine) = if quarters & 1 == 0 { (sine, cosine) } else { (cosine, -sine) };
    let (sine, cosine) = if quarters & 2 == 0 { (sine, cosine) } else { (-sine, -cosine) };
    (sine * one.copysign(x), cosine)
}

/// The low bits of the nearest number of quarter turns to an angle that is not negative, and the rest.
#[inline(always)]
fn reduce<T: Format>(angle: T) -> (u32, T) {
    // Up to here, three parts of a quarter turn have enough digits (Cody and Waite).
    let limit = T::of(T::either(1u64 << 20, 1 << 40) as f64);
    if (angle > limit) & angle.is_finite() {
        let (quarters, rest) = reduce_huge(angle.double());
        return (quarters, T::of(rest));
    }
    let rounded = angle.mul_add(T::of(FRAC_2_PI), T::ROUNDING);
    let (parts, mut rest) = (T::either(SINGLE_QUARTER, QUARTER), angle);
    for i in 0..parts.len() {
        rest = (T::ROUNDING - rounded).mul_add(T::of(parts[i]), rest);
    }
    (rounded.low_bits(), rest)
}

/// Multiplies the angle's digits by just those of `2 / pi` that matter (Payne and Hanek). Earlier ones would give
/// whole turns.
#[inline(always)]
fn reduce_huge(angle: f64) -> (u32, f64) {
    const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
    let digits = u128::from(angle.to_bits() & ((1 << FRACTION_BITS) - 1) | 1 << FRACTION_BITS);
    // The angle is `digits * 2^(biased - 1075)`. The bit that makes half turns of it is the first that matters.
    let first_bit = (angle.to_bits() >> FRACTION_BITS) as u32 + 62 - 1075;
    let (words, shift) = (two_over_pi(first_bit / 64), first_bit % 64);
    let times = inlined!(|i: usize| {
        digits * u128::from(words[i] << shift | words[i + 1] >> 1 >> (63 - shift))
    });
    // In quarter turns, with two bits before the point.
    let product = (times(0) << 64).wrapping_add(times(1)).wrapping_add(times(2) >> 64);
    let quarters = (product.wrapping_add(1 << 125) >> 126) as u32;
    let fraction = (product << 2) as i128;

    // An `f64` holds the high part exactly. The low one counts if the angle is very near a quarter turn.
    let size = fraction.unsigned_abs();
    let (high, low) =
        ((size >> 74) as u64 as f64, (size >> 10) as u64 as f64 / (1u128 << 64) as f64);
    let rest = GpuFloat::mul_add(high, QUARTER[1], low * QUARTER[0]);
    let rest = GpuFloat::mul_add(high, QUARTER[0], rest) / (1u64 << 54) as f64;
    (quarters, if fraction < 0 { -rest } else { rest })
}

macro_rules! two_over_pi {
    ($($word:literal)+) => {
        /// Four words of `2 / pi`, from word `first` on, which is at most 16. Word 0 is before the point.
        #[inline(always)]
        fn two_over_pi(first: u32) -> [u64; 4] {
            gpu_or_host! {
                // A Rust static would be copied into the module of every kernel.
                // SAFETY: the words are within the table, which nothing writes.
                gpu: unsafe {
                    let mut words = [0; 4];
                    core::arch::asm!(
                        concat!("{{.const .align 8 .b64 words[20]={{0", $(",", stringify!($word),)+ "}};",
                            ".reg .b64 at;mov.u64 at,words;mad.wide.u32 at,{4},8,at;",
                            "ld.const.b64 {0},[at];ld.const.b64 {1},[at+8];",
                            "ld.const.b64 {2},[at+16];ld.const.b64 {3},[at+24];}}"),
                        out(reg64) words[0], out(reg64) words[1], out(reg64) words[2], out(reg64) words[3],
                        in(reg32) first, options(nomem, nostack));
                    words
                },
                host: core::array::from_fn(|i| [0, $($word),+][first as usize + i]),
            }
        }
    };
}

two_over_pi! {
    0xa2f9836e4e441529 0xfc2757d1f534ddc0 0xdb6295993c439041 0xfe5163abdebbc561 0xb7246e3a424dd2e0
    0x06492eea09d1921c 0xfe1deb1cb129a73e 0xe88235f52ebb4484 0xe99c7026b45f7e41 0x3991d639835339f4
    0x9c845f8bbdf9283b 0x1ff897ffde05980f 0xef2f118b5a0a6d1f 0x6d367ecf27cb09b7 0x4f463f669e5fea2d
    0x7527bac7ebe5f17b 0x3d0739f78a5292ea 0x6bfb5fb11f8d5d08 0x56033046fc7b6bab
}
