//! Powers, as `exp(y * ln(x))`. The exponential magnifies its argument's error, so that has extra bits.

use super::exponential::exp_of_sum;
use super::format::{Format, exact_product, exact_sum};
use super::logarithm::{ln_in_two_parts, or_special};

/// `|x|` to the power of `y + y_low`, with the sign of `x` if that `is_odd`.
#[inline(always)]
fn power<T: Format>(x: T, [y, y_low]: [T; 2], is_odd: bool) -> T {
    let [ln, ln_low] = ln_in_two_parts(x.abs());
    let ln = or_special(x.abs(), || ln);
    let [high, low] = exact_product(y, ln);
    let size = exp_of_sum([high, y_low.mul_add(ln, y.mul_add(ln_low, low))]);
    if is_odd { size.copysign(x) } else { size }
}

#[inline(always)]
pub(super) fn powf<T: Format>(x: T, y: T) -> T {
    let (zero, one, half) = (T::of(0.0), T::of(1.0), y * T::of(0.5));
    let is_integer = y.trunc() == y;
    // These would multiply zero by infinity, or by a NaN that does not count.
    if (y == zero) | (x == one) | ((x == -one) & is_integer & !y.is_finite()) {
        return one;
    }
    if (x < zero) & x.is_finite() & !is_integer {
        return T::of(f64::NAN);
    }
    power(x, [y, zero], is_integer & (half.trunc() != half))
}

#[inline(always)]
pub(super) fn powi<T: Format>(x: T, n: i32) -> T {
    // With a constant `n`, one arm is all that remains.
    match n {
        -1 => x.recip(),
        0 => T::of(1.0),
        1 => x,
        2 => x * x,
        3 => x * x * x,
        _ => {
            // An `f32` holds each of these parts, but not every `n`.
            let y = exact_sum(T::of((n & !0xff).into()), T::of((n & 0xff).into()));
            power(x, y, n & 1 != 0)
        }
    }
}
