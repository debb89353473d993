//! The error function. Its polynomials are minimax fits, with the lowest power first.

use super::exponential::exp;
use super::format::{Format, polynomial};

/// `erf(x) / x - 1` in powers of `x * x`, up to one.
const NEAR: [f64; 12] = [
    0.12837916709551256,
    -0.37612638903183476,
    0.11283791670943444,
    -0.02686617064306027,
    0.005223977605988024,
    -0.0008548325931331817,
    0.00012055293795482249,
    -1.492471853441624e-05,
    1.6447225732890059e-06,
    -1.6207127437768742e-07,
    1.3714782577601624e-08,
    -7.786938388079257e-10,
];

/// The same for an `f32`.
const SINGLE_NEAR: [f64; 7] =
    [0.12837917, -0.3761263, 0.11283619, -0.026855174, 0.0051908446, -0.0008031839, 7.924149e-05];

/// `ln(1 - erf(x))` in powers of `x - 1`, from one to six. Its errors are weighted by `1 - erf(x)`.
const FAR: [f64; 18] = [
    -1.8496055099332482,
    -2.638967514234782,
    -0.8431072563592072,
    -0.04156109802820683,
    0.010033825205599863,
    -0.001977901354978997,
    0.00023731692063804519,
    2.6295149437849483e-05,
    -2.7196932615496645e-05,
    9.668801980766914e-06,
    -2.129547012212698e-06,
    2.0317031579938413e-07,
    5.883871899761276e-08,
    -3.369267315456872e-08,
    8.595876454997724e-09,
    -1.3322061443011591e-09,
    1.2065164894498492e-10,
    -4.925349696112309e-12,
];

/// The same for an `f32`, up to four.
const SINGLE_FAR: [f64; 6] =
    [-1.8496056, -2.6389596, -0.8432201, -0.041041918, 0.0090412535, -0.0011553724];

#[inline(always)]
pub(super) fn erf<T: Format>(x: T) -> T {
    let one = T::of(1.0);
    if x.abs() < one {
        return x.mul_add(polynomial::<T, true>(x * x, T::either(&SINGLE_NEAR[..], &NEAR)), x);
    }
    // At the end of the fit, the result rounds to one.
    let beyond = x.abs().within([1.0, T::either(4.0, 6.0)]) - one;
    let ln = polynomial::<T, true>(beyond, T::either(&SINGLE_FAR[..], &FAR));
    (one - exp(ln)).copysign(x)
}
