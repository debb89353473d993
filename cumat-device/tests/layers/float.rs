//! The float functions, against `std`'s in double precision.

use cumat_device::GpuFloat;

/// Floats of every exponent and sign, with those near one, and the special ones.
fn samples() -> impl Iterator<Item = f32> {
    let one = 1f32.to_bits();
    let bits = (0..=u32::MAX).step_by(4099).chain(one - 5000..one + 5000);
    bits.map(f32::from_bits).chain([-0.0, f32::INFINITY, f32::NEG_INFINITY, f32::MAX])
}

#[track_caller]
fn assert_within(units: u32, function: fn(f32) -> f32, exact: fn(f64) -> f64) {
    for x in samples() {
        let (found, expected) = (function(x), exact(x.into()) as f32);
        let is_near = found.to_bits().abs_diff(expected.to_bits()) <= units;
        assert!(
            if expected.is_nan() { found.is_nan() } else { is_near },
            "{x}: {found}, not {expected}"
        );
    }
}

#[test]
fn each_function_is_as_exact_as_it_says() {
    assert_within(0, GpuFloat::sqrt, f64::sqrt);
    assert_within(1, GpuFloat::exp, f64::exp);
    assert_within(1, GpuFloat::ln, f64::ln);
}
