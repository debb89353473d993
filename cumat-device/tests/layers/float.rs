//! The float functions on the host. cumat's tests of users' kernels check each one's stated error on every device.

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

#[test]
fn results_that_are_floats_are_exact() {
    for (base, exponent) in (1..40u64).flat_map(|base| (0..11).map(move |it| (base, it))) {
        let power = base.pow(exponent);
        if power < 1 << 24 {
            assert_eq!(GpuFloat::powf(base as f32, exponent as f32), power as f32);
        }
        if power < 1 << 53 {
            assert_eq!(GpuFloat::powi(base as f64, exponent as i32), power as f64);
        }
    }
    for exponent in 0..10 {
        assert_eq!(GpuFloat::log10(10u32.pow(exponent) as f32), exponent as f32);
        assert_eq!(GpuFloat::log2(f64::from(1 << exponent)), f64::from(exponent));
    }
}

/// No `f64` is nearer to a quarter turn, and C libraries get it wrong. The value is from 1,500-bit arithmetic.
#[test]
fn the_hardest_angle_keeps_its_digits() {
    let cosine = GpuFloat::cos(6_381_956_970_095_103.0 * 2f64.powi(797));
    assert!(
        cosine.to_bits().abs_diff((-4.687_165_924_254_628e-19_f64).to_bits()) <= 1,
        "{cosine:e}"
    );
}
