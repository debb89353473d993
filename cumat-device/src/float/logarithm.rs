//! Logarithms. With `s = f / (2 + f)`, `ln(1 + f)` is `2 * atanh(s)`, whose series is short for a small `f`.
//!
//! The hardware's own `lg2` loses digits near one.

use core::f64::consts::{LOG2_E, LOG10_E};

use super::format::{Format, exact_product, exact_sum, ln_2, polynomial};

/// `2 / 3`, `2 / 5` and so on.
const ATANH: [f64; 12] = {
    let (mut terms, mut i) = ([0.0; 12], 0);
    while i < terms.len() {
        terms[i] = 2.0 / (2 * i + 3) as f64;
        i += 1;
    }
    terms
};

/// The logarithm to any base: what `ordinary` gives if `x` is positive and finite, and otherwise the special value.
#[inline(always)]
pub(super) fn or_special<T: Format>(x: T, ordinary: impl FnOnce() -> T) -> T {
    if x == T::of(0.0) {
        return T::of(f64::NEG_INFINITY);
    }
    if x < T::of(0.0) || !x.is_finite() {
        return if x > T::of(0.0) { x } else { T::of(f64::NAN) };
    }
    ordinary()
}

/// The logarithm of `x`, with `f` for its [fraction](Format::fraction). It fuses nothing, since the CPU's
/// reductions use it too.
#[inline(always)]
fn ln_with_fraction<T: Format>(x: T, f: T) -> T {
    let (s, [high, low]) = (f / (T::of(2.0) + f), ln_2::<T>());
    let series = polynomial::<T, false>(s * s, &ATANH[..T::either(4, 10)]);
    let (later, exponent) = (s * s * series, x.exponent());
    // The first term, `2 * s`, is `f - s * f`.
    exponent * high + (f - (s * (f - later) - exponent * low))
}

#[inline(always)]
pub(crate) fn ln<T: Format>(x: T) -> T {
    or_special(x, inlined!(|| ln_with_fraction(x, x.fraction())))
}

#[inline(always)]
pub(super) fn ln_1p<T: Format>(x: T) -> T {
    let (one, sum) = (T::of(1.0), T::of(1.0) + x);
    let ordinary = inlined!(|| {
        // The sum is rounded, so it gives only the exponent.
        let scale = one.scaled(T::ROUNDING - sum.exponent());
        ln_with_fraction(sum, x.mul_add(scale, scale - one)).copysign(x)
    });
    or_special(sum, ordinary)
}

/// The logarithm of a positive, finite number, and what rounding it left out, to about ten more bits.
#[inline(always)]
pub(super) fn ln_in_two_parts<T: Format>(x: T) -> [T; 2] {
    let (f, exponent, one, two) = (x.fraction(), x.exponent(), T::of(1.0), T::of(2.0));
    let s = f / (two + f);
    // Twice the error of `s`. The divisor's reciprocal is `(1 - s) / 2`.
    let lost = (-s).mul_add(f, s.mul_add(-two, f)) * (one - s);

    let [square, square_low] = exact_product(s, s);
    let [cube, cube_low] = exact_product(square, s);
    let [factor, factor_low] = T::in_two_parts([ATANH[0], 3.700_743_415_417_188e-17]);
    let [second, second_low] = exact_product(cube, factor);
    let later = polynomial::<T, true>(square, &ATANH[1..T::either(5, 12)]);
    let low = square_low.mul_add(s, cube_low).mul_add(factor, second_low);
    // The series' slope is `2 / (1 - s * s)`.
    let low = low + lost.mul_add(square.mul_add(square, square), lost);
    let low = cube.mul_add(square.mul_add(later, factor_low), low);

    let [ln_2_high, ln_2_low] = ln_2::<T>();
    let [sum, first_low] = exact_sum(exponent * ln_2_high, s + s);
    let [sum, sum_low] = exact_sum(sum, second);
    exact_sum(sum, exponent.mul_add(ln_2_low, first_low + sum_low + low))
}

/// The natural logarithm times a constant. It is rounded only once, so the base's powers give integers.
#[inline(always)]
fn ln_times<T: Format>(x: T, factor: [f64; 2]) -> T {
    let ([high, low], [factor, factor_low]) = (ln_in_two_parts(x.abs()), T::in_two_parts(factor));
    or_special(x, || high.mul_add(factor, low.mul_add(factor, high * factor_low)))
}

#[inline(always)]
pub(super) fn log2<T: Format>(x: T) -> T {
    ln_times(x, [LOG2_E, 2.035_527_374_093_103_3e-17])
}

#[inline(always)]
pub(super) fn log10<T: Format>(x: T) -> T {
    ln_times(x, [LOG10_E, 1.098_319_650_216_765e-17])
}
