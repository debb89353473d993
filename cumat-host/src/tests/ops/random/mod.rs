//! The built-in generator.

mod conformance;

use cumat_kernels::random::philox;

use super::*;

const FILL_UNIFORM: Operation = Operation {
    name: "fill_uniform",
    is_capturable: true,
    operands: |Size { rows, cols, .. }| vec![Spec::output(rows, cols), states(1)],
    model: |_, _, dst| {
        let [uniforms, states] = dst else { unreachable!() };
        let (words, cols) = (take_states(states, uniforms.values.len()), uniforms.cols);
        uniforms.set_each(|row, col| uniform(&words, 4, cols, (row, col)));
    },
    run: |_, dst| {
        let [uniforms, states] = dst else { unreachable!() };
        uniforms.view_mut::<f32>().fill_uniform(&mut states.view_mut())
    },
};

pub const SUITE: Suite = Suite { operations: &[FILL_UNIFORM], reach_kernels: |_| Ok(()) };

pub fn states(len: usize) -> Spec {
    Spec::output(len, 2).of(U64)
}

/// The words of the model's states, which then advance if the result has any of its `len` elements.
pub fn take_states(states: &mut Grid, len: usize) -> Vec<u64> {
    let words = Vec::from_iter(states.values.iter().map(|&word| word as i64 as u64));
    (0..states.rows).for_each(|state| states[(state, 1)] += f64::from(len > 0));
    words
}

/// An element of a matrix of `cols` floats of `bytes` each, as `fill_uniform` documents it.
pub fn uniform(states: &[u64], bytes: usize, cols: usize, (row, col): Shape) -> f64 {
    let items = 16 / bytes;
    let (state, first) = if states.len() == 2 { (0, row * cols.div_ceil(items)) } else { (row, 0) };
    let (seed, step, block) = (states[2 * state], states[2 * state + 1], first + col / items);
    let words = philox(bytemuck::cast([block as u64, step]), bytemuck::cast(seed));
    match bytes {
        4 => f64::from(words[col % 4] >> 8) / 2f64.powi(24),
        _ => (bytemuck::cast::<_, [u64; 2]>(words)[col % 2] >> 11) as f64 / 2f64.powi(53),
    }
}
