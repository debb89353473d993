//! Kernels that apply the float functions, convert halves, and draw random numbers.

use cumat_device::prelude::*;

/// The function with this number, of those in `maths.rs`.
#[inline(always)]
pub fn accurate<T: GpuFloat + Float>(function: u32, x: T, y: T) -> T {
    match function {
        0 => x.mul_add(y, -(x * y)),
        1 => x.sqrt(),
        2 => x.rsqrt(),
        3 => x.exp(),
        4 => x.exp2(),
        5 => x.exp_m1(),
        6 => x.ln(),
        7 => x.log2(),
        8 => x.log10(),
        9 => x.ln_1p(),
        10 => x.powf(y),
        11 => x.powi(y.to_f64() as i32),
        12 => x.sin(),
        13 => x.cos(),
        14 => x.sin_cos().0,
        15 => x.sin_cos().1,
        16 => x.tanh(),
        17 => x.erf(),
        18 => x.floor(),
        19 => x.ceil(),
        20 => x.round(),
        21 => x.round_ties_even(),
        22 => x.trunc(),
        _ => x.fract(),
    }
}

/// Applies an [`accurate`] function to each row `[x, y]`.
#[kernel(accurate_f32 = <f32>, accurate_f64 = <f64>)]
pub fn apply<T: GpuFloat + Float>(function: u32, operands: View<T>, results: ViewMut<T>) {
    let row = thread::index_1d();
    if let Some(x) = operands.get(row, 0) {
        results.store(row, 0, accurate(function, x, operands.load(row, 1)));
    }
}

/// The same for the hardware's approximations.
#[kernel]
pub fn approximate(function: u32, operands: View<f32>, results: ViewMut<f32>) {
    let row = thread::index_1d();
    let Some(x) = operands.get(row, 0) else { return };
    let result = match function {
        0 => fast::recip(x),
        1 => fast::div(x, operands.load(row, 1)),
        2 => fast::sqrt(x),
        3 => fast::rsqrt(x),
        4 => fast::exp2(x),
        5 => fast::exp(x),
        6 => fast::log2(x),
        7 => fast::ln(x),
        8 => fast::sin(x),
        9 => fast::cos(x),
        _ => fast::tanh(x),
    };
    results.store(row, 0, result);
}

/// Rounds each value of a column to a half, directly and by way of an `f32`, and widens the results again.
#[kernel(round_f16 = <f16>, round_bf16 = <bf16>)]
pub fn round<T: Float<Wide = f32>>(values: View<f64>, results: ViewMut<f64>) {
    let row = thread::index_1d();
    if let Some(x) = values.get(row, 0) {
        results.store_vector(
            row,
            0,
            [T::from_f64(x).to_f64(), T::from_f32(x as f32).to_f32().into()],
        );
    }
}

/// Writes number `n` of a sequence to row `n`, as an `f32` and as an `f64`.
#[kernel]
pub fn uniforms(seed: u64, step: u64, singles: ViewMut<f32>, doubles: ViewMut<f64>) {
    let (n, sequence) = (thread::index_1d(), Philox::new(seed, step));
    singles.store(n, 0, sequence.f32_at(n as u64));
    doubles.store(n, 0, sequence.f64_at(n as u64));
}
