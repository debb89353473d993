//! Exponentials. Each takes whole doublings out of its argument, and sums a series for the small rest.
//!
//! The hardware's own `ex2` loses digits for large exponents, and the host could not repeat its bits.

use core::f64::consts::{LN_2, LOG2_E};

use super::format::{Format, exact_sum, inverse_factorials, ln_2, multiply_add, polynomial};

/// Beyond these, `exp` is zero or infinity.
#[inline(always)]
fn range<T: Format>() -> [f64; 2] {
    T::either([-104.0, 89.0], [-746.0, 710.0])
}

/// The coefficients of `exp`, from that of the constant on.
const TAYLOR: [f64; 14] = inverse_factorials(0, 1);

/// The rounded number of doublings in `exp(x)`, and what is left of `x`.
#[inline(always)]
fn reduce<T: Format>(x: T) -> (T, T) {
    let (rounded, [high, low]) = (x.mul_add(T::of(LOG2_E), T::ROUNDING), ln_2::<T>());
    let doublings = rounded - T::ROUNDING;
    (rounded, doublings.mul_add(-low, doublings.mul_add(-high, x)))
}

/// `exp(rest)`, for a rest of at most half a doubling.
#[inline(always)]
fn exp_of_rest<T: Format>(rest: T) -> T {
    /// A minimax fit, which saves a term where activations spend their time.
    const SINGLE: [f64; 7] =
        [1.0, 1.0, 0.49999994, 0.1666652, 0.041668236, 0.008368813, 0.0013823475];
    polynomial::<T, true>(rest, T::either(&SINGLE[..], &TAYLOR))
}

/// `exp(rest) - 1 - rest + addend`, likewise.
#[inline(always)]
fn later_terms<T: Format, const FUSED: bool>(rest: T, addend: T) -> T {
    let terms = &TAYLOR[2..T::either(8, 14)];
    multiply_add::<T, FUSED>(rest * rest, polynomial::<T, FUSED>(rest, terms), addend)
}

#[inline(always)]
pub(crate) fn exp<T: Format>(x: T) -> T {
    let (rounded, rest) = reduce(x.within(range::<T>()));
    exp_of_rest(rest).scaled(rounded)
}

/// As accurate as [`exp`], for the CPU's reductions. Any CPU runs it in vector instructions.
#[cfg(not(target_arch = "nvptx64"))]
#[inline(always)]
pub(crate) fn unfused_exp<T: Format>(x: T) -> T {
    let (x, [high, low]) = (x.within(range::<T>()), ln_2::<T>());
    let rounded = x * T::of(LOG2_E) + T::ROUNDING;
    let rest = x - (rounded - T::ROUNDING) * high - (rounded - T::ROUNDING) * low;
    (T::of(1.0) + later_terms::<T, false>(rest, rest)).scaled(rounded)
}

#[inline(always)]
pub(super) fn exp2<T: Format>(x: T) -> T {
    let x = x.within(T::either([-151.0, 128.0], [-1076.0, 1024.0]));
    let rounded = x + T::ROUNDING;
    exp_of_rest((x - (rounded - T::ROUNDING)) * T::of(LN_2)).scaled(rounded)
}

/// `exp(high + low)`, where `low` is about what rounding `high` left out. It is so near before its last rounding
/// that a result which is a float is found exactly.
#[inline(always)]
pub(super) fn exp_of_sum<T: Format>([high, low]: [T; 2]) -> T {
    let (x, [ln_2_high, ln_2_low]) = (high.within(range::<T>()), ln_2::<T>());
    let low = if x == high { low } else { T::of(0.0) };
    let rounded = x.mul_add(T::of(LOG2_E), T::ROUNDING);
    let halvings = T::ROUNDING - rounded;
    let [rest, lost] = exact_sum(halvings.mul_add(ln_2_high, x), halvings.mul_add(ln_2_low, low));
    let [power, more] = exact_sum(T::of(1.0), rest);
    (power + later_terms::<T, true>(rest, lost.mul_add(rest, lost) + more)).scaled(rounded)
}

/// `(exp(x) - 1) / 2`, for an `x` from -40 to the end of the range. The half cannot overflow on the way.
#[inline(always)]
fn half_exp_m1<T: Format>(x: T) -> T {
    let (rounded, rest) = reduce(x);
    let scale = (rounded - T::of(1.0)).power_of_two();
    later_terms::<T, true>(rest, T::of(-0.0))
        .mul_add(scale, rest.mul_add(scale, scale - T::of(0.5)))
}

/// Below this, `exp_m1` and `tanh` round to their argument.
const TINY: f64 = 1e-20;

#[inline(always)]
pub(super) fn exp_m1<T: Format>(x: T) -> T {
    let half = half_exp_m1(x.within([-40.0, range::<T>()[1]]));
    if x.abs() < T::of(TINY) { x } else { half + half }
}

#[inline(always)]
pub(super) fn tanh<T: Format>(x: T) -> T {
    // From 20 on, the result rounds to one.
    let size = if x.abs() > T::of(20.0) { T::of(20.0) } else { x.abs() };
    let half = half_exp_m1(size + size);
    // A GPU's division is slow for a zero.
    if size < T::of(TINY) { x } else { (half / (half + T::of(1.0))).copysign(x) }
}
