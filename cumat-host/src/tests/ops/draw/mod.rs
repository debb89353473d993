//! Drawing from logits.

mod conformance;
mod decode;
mod distribution;
mod plan;
mod reference;
mod server;

use reference::{Options, PLAIN};

use super::random::{states, take_states, uniform};
use super::*;

/// So cold that the largest of some whole logits have all the weight, which makes the model exact.
const COLD: Options = Options { temperature: 1e-6, ..PLAIN };

const FILTERED: Options = Options { top_k: 7, top_p: 0.5, min_p: 0.25, ..COLD };

/// With the built-in generator, which has a state for each row.
const DRAW_INTO: Operation = Operation {
    name: "draw_into",
    is_capturable: true,
    operands: |Size { rows, cols, .. }| {
        vec![Spec::input(rows, cols).holding(Weights), Spec::output(rows, 1).of(I64), states(rows)]
    },
    model: |_, src, dst| {
        let words = take_states(&mut dst[1], src[0].rows);
        dst[0].set_each(|row, _| token(FILTERED, src[0].row(row), uniform(&words, 8, 1, (row, 0))));
    },
    run: |src, dst| {
        let [tokens, states] = dst else { unreachable!() };
        let (tokens, states) = (&mut tokens.view_mut::<i64>(), &mut states.view_mut());
        src.floats(0).draw_into(FILTERED.for_all_rows(), Random::philox(states), tokens)
    },
};

/// With the caller's numbers, and a top-k for each row, of which half are off.
const DRAW: Operation = Operation {
    name: "draw",
    is_capturable: false,
    operands: |Size { rows, cols, .. }| {
        let (logits, column) = (Spec::input(rows, cols).holding(Weights), Spec::input(rows, 1));
        let top_k = column.of(I64).holding(Terms);
        vec![logits, top_k, column.holding(Uniforms), Spec::output(rows, 1).of(I64)]
    },
    model: |_, src, dst| {
        dst[0].set_each(|row, _| {
            let options = Options { top_k: src[1][(row, 0)] as i64, ..COLD };
            token(options, src[0].row(row), src[2][(row, 0)])
        });
    },
    run: |src, dst| {
        let options = COLD.for_all_rows().top_k(src.view::<i64>(1));
        keep(src.floats(0).draw::<i64>(options, Random::uniforms(&src.floats(2))), dst)
    },
};

pub const SUITE: Suite = Suite { operations: &[DRAW_INTO, DRAW, server::SPECULATE, server::SCORE_INTO, server::SCORE], reach_kernels };

fn token(options: Options, logits: &[f64], uniform: f64) -> f64 {
    options.token(logits, uniform).map_or(-1.0, |token| token as f64)
}

fn reach_kernels(device: &Target) -> Result<()> {
    each!(reach(device): f16, bf16, f32);
    server::reach_kernels(device)
}

/// Aligned, skewed and short rows, whose largest logits are every 20th, with and without filters.
fn reach<T: Number + Logit>(device: &Target) -> Result<()> {
    let logits = matrix::<T>(device, (2, 2001), &|row, col| (row + col) % 20)?;
    let uniforms = Matrix::from_slice(device, (2, 1), &[0.5f32; 2])?;
    let nucleus = Options { top_p: 0.5, ..COLD };
    for (options, rank) in [(COLD, 50), (FILTERED, 2), (nucleus, 25)] {
        let tokens = logits.draw::<i32>(options.for_all_rows(), Random::uniforms(&uniforms))?;
        check(&tokens, &|row, _| 20 * rank + 19 - row)?;
    }
    for (options, cols, rank) in [(COLD, 240, 6), (FILTERED, 240, 2), (nucleus, 240, 3), (FILTERED, 400, 2), (nucleus, 400, 5)] {
        let tokens = logits.cols(..cols)?.draw::<i32>(options.for_all_rows(), Random::uniforms(&uniforms))?;
        check(&tokens, &|row, _| 20 * rank + 19 - row)?;
    }
    // So many short rows that they fill the GPU.
    let logits = matrix::<T>(device, (3200, 140), &|row, col| (row + col) % 20)?;
    let tokens = logits.draw::<i32>(COLD.for_all_rows(), Random::uniforms(&Matrix::<f32>::zeros(device, (3200, 1))?))?;
    check(&tokens, &|row, _| 19 - row % 20)
}
