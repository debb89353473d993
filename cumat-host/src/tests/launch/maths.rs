//! The float functions against the C library's in double precision, and the halves and the generator in a kernel.

// Each kernel here gives a thread a row of its own.
#![allow(clippy::undocumented_unsafe_blocks)]

use std::f64::consts::FRAC_PI_2;

use cumat_device::{Float, GpuFloat, View, ViewMut};
use fastrand::Rng;

use super::maths_kernels as kernels;
use crate::tests::support::Target;
use crate::{Function, Grid, Matrix, Result};

/// Streams make no difference here, so each test runs on only one kind.
macro_rules! tests {
    ($($test:ident),+) => {$(
        mod $test {
            conformance!(@on $test: emulated);
            conformance!(@gpu $test: cuda);
        }
    )+};
}

tests!(
    accurate_functions,
    fast_functions,
    halves_round_once,
    the_generator_is_that_of_fill_uniform
);

unsafe extern "C" {
    safe fn erf(x: f64) -> f64;
}

type Reference = fn(f64, f64) -> f64;

/// The functions of `kernels::accurate`, from number 1 on, with their stated errors.
const ACCURATE: [(&str, f64, Reference); 23] = [
    ("sqrt", 0.0, |x, _| x.sqrt()),
    ("rsqrt", 2.0, |x, _| 1.0 / x.sqrt()),
    ("exp", 2.0, |x, _| x.exp()),
    ("exp2", 2.0, |x, _| x.exp2()),
    ("exp_m1", 2.0, |x, _| x.exp_m1()),
    ("ln", 2.0, |x, _| x.ln()),
    ("log2", 1.0, |x, _| x.log2()),
    ("log10", 1.0, |x, _| x.log10()),
    ("ln_1p", 2.0, |x, _| x.ln_1p()),
    ("powf", 1.0, f64::powf),
    ("powi", 2.0, |x, y| x.powf((y as i32).into())),
    ("sin", 2.0, |x, _| x.sin()),
    ("cos", 2.0, |x, _| x.cos()),
    ("sin_cos.0", 2.0, |x, _| x.sin()),
    ("sin_cos.1", 2.0, |x, _| x.cos()),
    ("tanh", 3.0, |x, _| x.tanh()),
    ("erf", 2.0, |x, _| erf(x)),
    ("floor", 0.0, |x, _| x.floor()),
    ("ceil", 0.0, |x, _| x.ceil()),
    ("round", 0.0, |x, _| x.round()),
    ("round_ties_even", 0.0, |x, _| x.round_ties_even()),
    ("trunc", 0.0, |x, _| x.trunc()),
    ("fract", 0.0, |x, _| x.fract()),
];

/// Special values, for the first operand and for the second, and then the ends of ranges and hard cases.
#[rustfmt::skip]
const EDGES: [f64; 25] = [
    0.0, 0.5, 1.0, 2.0, 3.0, 1e-45, f64::INFINITY, f64::NAN, 2_147_483_647.0,
    5e-324, 1e-40, f32::MAX as f64, f64::MAX, 2.5, 0.499_999_97, 0.499_999_999_999_999_94, 8_388_609.0,
    88.722_83, 88.722_84, 103.9, 709.78, 709.79, 745.1, 1_048_576.0,
    // The nearest `f32` to a quarter turn.
    7.729_179e28,
];

/// Pairs of special values, and random ones: of every exponent, small, near one and near quarter turns. The second
/// of a random pair takes a power across the type's whole range.
fn operands(device: &Target, is_single: bool) -> Vec<[f64; 2]> {
    let signed = |edges: &'static [f64]| edges.iter().flat_map(|&edge| [edge, -edge]);
    let mut pairs = Vec::from_iter(signed(&EDGES[9..]).map(|x| [x, 0.25]));
    pairs.extend(signed(&EDGES[..9]).flat_map(|x| signed(&EDGES[..9]).map(move |y| [x, y])));
    let rng = &mut Rng::with_seed(1);
    pairs.extend((0..if device.is_cuda() { 500_000 } else { 1000 }).map(|i| {
        let [unit, other] = [(); 2].map(|()| rng.f64() * 2.0 - 1.0);
        let x = match i % 5 {
            0 if is_single => f32::from_bits(rng.u32(..)).into(),
            0 => f64::from_bits(rng.u64(..)),
            1 => unit * 2f64.powi(rng.i32(-10..45)),
            2 => 1.0 + unit / 2f64.powi(rng.i32(0..50)),
            3 => (rng.u64(..) >> rng.u32(20..64)) as f64 * FRAC_PI_2,
            _ => unit * 4.0,
        };
        // The C library treats a signalling NaN apart.
        let x = if x.is_nan() { f64::NAN } else { x };
        let y = other * if is_single { 105.0 } else { 750.0 } / x.abs().ln();
        [x, if rng.bool() { y.round() } else { y }]
    }));
    pairs
}

/// Each pair, as the type holds it, and what a function gives for it.
fn apply<T: Float>(
    device: &Target,
    kernel: &Function<(u32, View<T>, ViewMut<T>)>,
    function: u32,
) -> Result<Vec<([T; 2], T)>> {
    let pairs =
        Vec::from_iter(operands(device, size_of::<T>() == 4).iter().map(|it| it.map(T::from_f64)));
    let operands = Matrix::from_slice(device.stream(), (pairs.len(), 2), pairs.as_flattened())?;
    let mut results = Matrix::zeros(device.stream(), (pairs.len(), 1))?;
    unsafe {
        kernel.launch(Grid::new(pairs.len().div_ceil(64), 64), (function, &operands, &mut results))
    }?;
    Ok(pairs.into_iter().zip(results.to_vec()?).collect())
}

fn is_same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
}

/// The error in units in the last place. A NaN, an infinity, a zero and the sign must be just right.
fn ulps<T: Float>(found: T, exact: f64) -> f64 {
    let found = found.to_f64();
    if exact == 0.0
        || !T::from_f64(exact).to_f64().is_finite()
        || !found.is_finite()
        || found.signum() != exact.signum()
    {
        return if is_same(found, T::from_f64(exact).to_f64()) { 0.0 } else { f64::INFINITY };
    }
    let (epsilon, least) = match size_of::<T>() {
        4 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
        _ => (f64::EPSILON, f64::MIN_POSITIVE),
    };
    let power_of_two = f64::from_bits(exact.abs().max(least).to_bits() & f64::INFINITY.to_bits());
    (found - exact).abs() / (power_of_two * epsilon)
}

fn accurate_functions(device: &Target) -> Result<()> {
    check_accurate(device, &load!(device, kernels::accurate_f32)?, 0.0)?;
    // The reference is itself an `f64`, with an error of its own.
    check_accurate(device, &load!(device, kernels::accurate_f64)?, 1.0)
}

fn check_accurate<T: Float + GpuFloat>(
    device: &Target,
    kernel: &Function<(u32, View<T>, ViewMut<T>)>,
    slack: f64,
) -> Result<()> {
    // What rounding leaves out of a product shows that `mul_add` is fused.
    for ([x, y], found) in apply(device, kernel, 0)? {
        let exact = x.to_f64().mul_add(y.to_f64(), -(x * y).to_f64());
        assert!(is_same(found.to_f64(), T::from_f64(exact).to_f64()), "mul_add of {x:?} and {y:?}");
    }
    for (function, (name, bound, reference)) in (1..).zip(ACCURATE) {
        let mut worst = 0.0;
        for ([x, y], found) in apply(device, kernel, function)? {
            let exact = reference(x.to_f64(), y.to_f64());
            let is_right = match bound {
                0.0 => is_same(found.to_f64(), T::from_f64(exact).to_f64()),
                _ => ulps(found, exact) <= bound + slack,
            };
            assert!(is_right, "{name} of {x:?} and {y:?} is {found:?}, not {exact:?}");
            let on_host = kernels::accurate(function, x, y);
            assert!(
                is_same(found.to_f64(), on_host.to_f64()),
                "{name} of {x:?} and {y:?} differs on the host"
            );
            worst = ulps(found, exact).max(worst);
        }
        println!("{name} of {}: {worst:.2} ulp", std::any::type_name::<T>());
    }
    Ok(())
}

/// The functions of `kernels::approximate`, with their stated errors for an argument and a result, in units of 2^-22.
const FAST: [(&str, Reference, Reference); 11] = [
    ("recip", |_, result| result, |x, _| x.recip()),
    ("div", |_, result| result, |x, y| x / y),
    ("sqrt", |_, result| result, |x, _| x.sqrt()),
    ("rsqrt", |_, result| result, |x, _| x.sqrt().recip()),
    ("exp2", |_, result| result, |x, _| x.exp2()),
    ("exp", |x, result| (1.0 + x / 2.0) * result, |x, _| x.exp()),
    ("log2", |_, result| 2.0 * result.max(1.0), |x, _| x.log2()),
    ("ln", |_, result| 2.0 * result.max(1.0), |x, _| x.ln()),
    ("sin", |x, _| 2.0 + x, |x, _| x.sin()),
    ("cos", |x, _| 2.0 + x, |x, _| x.cos()),
    ("tanh", |_, result| 2048.0 * result, |x, _| x.tanh()),
];

fn fast_functions(device: &Target) -> Result<()> {
    let kernel = load!(device, kernels::approximate)?;
    for (function, (name, bound, reference)) in (0..).zip(FAST) {
        let mut worst = 0.0;
        for ([x, y], found) in apply(device, &kernel, function)? {
            let exact = reference(x.into(), y.into());
            // These may count as zero, and the largest results may overflow.
            let is_at_an_end = |it: f32| it.is_subnormal() || it.recip().is_subnormal();
            if [x, y, exact as f32].into_iter().any(is_at_an_end) {
                continue;
            }
            if !is_same(found.into(), (exact as f32).into()) {
                let error = (f64::from(found) - exact).abs() * 2f64.powi(22);
                let share = error / bound(x.abs().into(), exact.abs());
                assert!(share <= 1.0, "{name} of {x:?} and {y:?} is {found:?}, not {exact:?}");
                worst = share.max(worst);
            }
        }
        println!("fast::{name}: {worst:.2} of its bound");
    }
    Ok(())
}

fn halves_round_once(device: &Target) -> Result<()> {
    let f16 = (load!(device, kernels::round_f16)?, 10, -14, 15);
    let bf16 = (load!(device, kernels::round_bf16)?, 7, -126, 127);
    for (kernel, fraction_bits, least, most) in [f16, bf16] {
        let nearest = |x: f64| {
            let unit =
                2f64.powi((x.abs().log2().floor() as i32).clamp(least, most) - fraction_bits);
            let rounded = (x / unit).round_ties_even() * unit;
            if rounded.abs() < 2f64.powi(most + 1) { rounded } else { rounded * f64::INFINITY }
        };
        // Ties, and their neighbours, which an `f32` cannot tell from them.
        let rng = &mut Rng::with_seed(1);
        let mut values = Vec::from_iter((0..300).flat_map(|_| {
            let odd = rng.i32(-2 << fraction_bits..2 << fraction_bits) * 2 + 1;
            let tie = f64::from(odd) * 2f64.powi(rng.i32(least - 3..=most + 1) - fraction_bits - 1);
            [tie.next_down(), tie, tie.next_up()]
        }));
        values.extend(EDGES.iter().flat_map(|&edge| [edge, -edge]));
        let column = Matrix::from_slice(device.stream(), (values.len(), 1), &values)?;
        let mut results = Matrix::zeros(device.stream(), (values.len(), 2))?;
        unsafe {
            kernel.launch(Grid::new(values.len().div_ceil(64), 64), (&column, &mut results))
        }?;
        for (found, x) in results.to_vec()?.chunks(2).zip(values) {
            let is_right =
                is_same(found[0], nearest(x)) && is_same(found[1], nearest((x as f32).into()));
            assert!(is_right, "{x:?} became {found:?} with {fraction_bits} bits");
        }
    }
    Ok(())
}

fn the_generator_is_that_of_fill_uniform(device: &Target) -> Result<()> {
    let (stream, [seed, step]) = (device.stream(), [7 << 40 | 1, 3 << 50 | 2]);
    let (mut singles, mut doubles) =
        (Matrix::zeros(stream, (64, 1))?, Matrix::zeros(stream, (64, 1))?);
    let arguments = (seed, step, &mut singles, &mut doubles);
    unsafe { load!(device, kernels::uniforms)?.launch(Grid::new(2, 32), arguments) }?;
    let found = (singles.to_vec()?, doubles.to_vec()?);
    singles.fill_uniform(&mut Matrix::from_slice(stream, (1, 2), &[seed, step])?)?;
    doubles.fill_uniform(&mut Matrix::from_slice(stream, (1, 2), &[seed, step])?)?;
    assert_eq!(found, (singles.to_vec()?, doubles.to_vec()?));
    Ok(())
}
