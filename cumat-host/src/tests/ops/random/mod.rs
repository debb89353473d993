//! The built-in generator.

mod conformance;

use cumat_device::Philox;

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

pub const SUITE: Suite = Suite { operations: &[FILL_UNIFORM], reach_kernels };

fn reach_kernels(device: &Target) -> Result<()> {
    let mut doubles = Matrix::<f64>::zeros(device, (3, 101))?;
    doubles.fill_uniform(&mut Matrix::zeros(device, (1, 2))?)?;
    let expected = Vec::from_iter((0..303).map(|i| uniform(&[0, 0], 8, 303, (0, i))));
    assert_eq!(doubles.to_vec()?, expected);
    Ok(())
}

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
    let (state, number) = if states.len() == 2 { (0, row * cols + col) } else { (row, col) };
    let (seed, step, block) = (states[2 * state], states[2 * state + 1], number / items);
    let words = Philox::new(seed, step).bits(block as u64);
    match bytes {
        4 => f64::from(words[number % 4] >> 8) / 2f64.powi(24),
        _ => (bytemuck::cast::<_, [u64; 2]>(words)[number % 2] >> 11) as f64 / 2f64.powi(53),
    }
}
