//! Masks, biases, penalties, log-probabilities and speculation.

mod batch;
mod conformance;
mod distribution;
mod hard_cases;
mod reference;

use reference::Request;

use super::reference::{Options, PLAIN};
use crate::tests::ops::random::{states, take_states};
use crate::tests::ops::*;

const GREEDY: Options = Options { temperature: 0.0, ..PLAIN };

/// Rows, drafts and tokens of the history are from 0 to 3, and so are sometimes out of range.
pub const SPECULATE: Operation = Operation {
    name: "draw_into",
    is_capturable: true,
    operands: |Size { rows, len, cols }| {
        let list = |cols| Spec::input(len, cols).of(I64).holding(Weights);
        let (tokens, values) = (Spec::output(len, 2).of(I64), Spec::output(len, 2));
        vec![Spec::input(rows, cols).holding(Weights), list(1), list(1), list(3), tokens, values, states(len)]
    },
    model: |size, src, dst| {
        take_states(&mut dst[2], size.len);
        dst[1].values.fill(0.0);
        for request in 0..size.len {
            let (first, draft) = (src[1][(request, 0)] as usize, src[2][(request, 0)] as i64);
            let history = Vec::from_iter(src[3].row(request).iter().map(|&it| it as i64));
            let model = Request { options: GREEDY, history, penalties: [1.0, 0.0, 2.0], ..Request::default() };
            let best = |position: usize| {
                let row = Some(first + position).filter(|&row| row < size.rows)?;
                GREEDY.token(&model.edited(src[0].row(row), &[draft][..position])?, 0.0)
            };
            let token = best(0).filter(|_| draft < size.cols as i64);
            let tokens = [token, token.filter(|&it| it as i64 == draft).and_then(|_| best(1))];
            (0..2).for_each(|position| dst[0][(request, position)] = tokens[position].map_or(-1.0, |it| it as f64));
        }
    },
    run: |src, dst| {
        let [tokens, values, states] = dst else { unreachable!() };
        let ([rows, drafts, history], values) = ([1, 2, 3].map(|it| src.view::<i64>(it)), &mut values.view_mut());
        let options = GREEDY.for_all_rows().rows(&rows).drafts(&drafts).history(&history).presence_penalty(2.0);
        let options = options.log_probs(LogProbs::new(values).as_drawn());
        src.floats(0).draw_into(options, Random::philox(&mut states.view_mut()), &mut tokens.view_mut::<i64>())
    },
};

/// At temperature 0, a log-probability is exact. The tokens can be out of range only if they are lenient.
pub const SCORE_INTO: Operation = Operation {
    name: "log_probs_into",
    is_capturable: true,
    operands: |Size { rows, cols, .. }| {
        let tokens = Spec::input(rows, 1).of(I64).holding(Ids(cols)).or_checked((rows, 1), Ids(cols));
        vec![Spec::input(rows, cols).holding(Weights), tokens, Spec::output(rows, 1)]
    },
    model: |size, src, dst| {
        dst[0].set_each(|row, _| match src[1][(row, 0)] {
            token if !(0.0..size.cols as f64).contains(&token) => 0.0,
            token if GREEDY.token(src[0].row(row), 0.0) == Some(token as usize) => 0.0,
            _ => f64::NEG_INFINITY,
        });
    },
    run: |src, dst| {
        let values = &mut dst[0].view_mut();
        src.floats(0).log_probs_into(GREEDY.for_all_rows(), &src.marked::<i64>(1), LogProbs::new(values).as_drawn())
    },
};

/// A row of one logit is certain.
pub const SCORE: Operation = Operation {
    name: "log_probs",
    is_capturable: false,
    operands: |size| (SCORE_INTO.operands)(Size { cols: size.cols.min(1), ..size }),
    model: |_, _, dst| dst[0].values.fill(0.0),
    run: |src, dst| keep(src.floats(0).log_probs(&src.marked::<i64>(1)), dst),
};

pub fn reach_kernels(device: &Target) -> Result<()> {
    each!(reach(device): f16, bf16, f32);
    Ok(())
}

/// The largest logits are tokens 19, 39 and so on. The first is masked, the second banned and the third penalised.
fn reach<T: Number + Logit>(device: &Target) -> Result<()> {
    let logits = matrix::<T>(device, (2, 2001), &|_, col| col % 20)?;
    let token = |token: usize| matrix::<i32>(device, (1, 1), &|_, _| token);
    let (banned, history, draft) = (token(39)?, token(59)?, token(79)?);
    let mask = Matrix::from_slice(device, (1, 63), &[&[!(1 << 19)], &[-1; 62][..]].concat())?;
    let (ban, half) = (Matrix::from_slice(device, (1, 1), &[f32::NEG_INFINITY])?, Matrix::from_slice(device, (1, 2), &[0.5f32; 2])?);
    let options = Draw::new().mask(&mask).bias(&banned, &ban).history(&history).prompt(&history);
    let options = options.repetition_penalty(2.0).top_k(3).top_p(0.1);
    let (mut values, mut ranks) = (Matrix::zeros(device, (1, 2))?, Matrix::<i32>::zeros(device, (1, 2))?);
    let (mut top, mut top_values) = (Matrix::<i32>::zeros(device, (2, 3))?, Matrix::zeros(device, (2, 3))?);
    let results = LogProbs::new(&mut values).ranks(&mut ranks).top(&mut top, &mut top_values);
    let tokens = logits.draw::<i32>(options.drafts(&draft).log_probs(results), Random::uniforms(&half))?;
    check(&tokens, &|_, position| 79 + 20 * position)?;
    check(&ranks, &|_, _| 100)?;
    check(&top, &|_, place| 19 + 20 * place)?;
    assert_eq!(logits.draw::<i32>(options.drafts(&history), Random::uniforms(&half))?.to_vec()?, [79, -1]);
    for cols in [200, 2000] {
        logits.cols(..cols)?.log_probs_into(Draw::new(), &matrix::<i32>(device, (1, 2), &|_, _| 18)?, LogProbs::new(&mut values).ranks(&mut ranks))?;
        check(&ranks, &|_, _| cols / 10)?;
    }
    Ok(())
}
