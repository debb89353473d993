//! Top-k, dispatch, experts that each add a row of their own, and combine.

use fastrand::Rng;

use super::{STEPS, on_each_tuning, run_without_waits};
use crate::tests::support::Target;
use crate::tests::support::spy::Spy;
use crate::{Bags, Direction, Matrix, Result};

const TOKENS: usize = 40;
const WIDTH: usize = 8;
const EXPERTS: usize = 12;
const CHOICES: usize = 3;

#[test]
fn a_step_never_waits() -> Result<()> {
    on_each_tuning(layer)
}

fn layer(spy: &Spy, device: &Target) -> Result<()> {
    let (rng, all, places) = (&mut Rng::with_seed(1), (STEPS + 1) * TOKENS, TOKENS * CHOICES);
    let mut whole = |len: usize| Vec::from_iter((0..len).map(|_| f32::from(rng.i8(-20..20))));
    let (inputs, scores, biases) =
        (whole(all * WIDTH), whole(all * EXPERTS), whole(EXPERTS * WIDTH));
    let tokens = Matrix::from_slice(device, (all, WIDTH), &inputs)?;
    let router = Matrix::from_slice(device, (all, EXPERTS), &scores)?;
    let bias_table = Matrix::from_slice(device, (EXPERTS, WIDTH), &biases)?;

    let (floats, integers) =
        (|it| Matrix::zeros(device, it), |it| Matrix::<i32>::zeros(device, it));
    let (mut weights, mut experts) = (floats((TOKENS, CHOICES))?, integers((TOKENS, CHOICES))?);
    let (mut order, mut inverse) = (integers((1, places))?, integers((TOKENS, CHOICES))?);
    let (mut rows, mut added) = (floats((places, WIDTH))?, floats((places, WIDTH))?);
    let (mut owners, every_row) = (integers((1, places))?, Matrix::arange(device, 0..places)?);
    let (mut shares, mut results) = (Bags::uniform(device, EXPERTS, 0)?, floats((all, WIDTH))?);
    run_without_waits(spy, device, |step| {
        let batch = step * TOKENS..(step + 1) * TOKENS;
        router.rows(batch.clone())?.top_k_into(
            Direction::Descending,
            &mut weights,
            &mut experts,
        )?;
        let tokens = tokens.rows(batch.clone())?;
        tokens.dispatch_rows_into(&experts, &mut rows, &mut order, &mut inverse, &mut shares)?;
        shares.bag_ids_into(&mut owners)?;
        bias_table.gather_rows_into(&owners, &mut added)?;
        rows.scatter_add_rows(&every_row, &added, 1.0)?;
        rows.combine_rows_into(&inverse, &weights, &mut results.rows_mut(batch)?)
    })?;

    let mut expected = vec![0.0; all * WIDTH];
    for (token, scores) in scores.chunks(EXPERTS).enumerate() {
        let mut best = Vec::from_iter(0..EXPERTS);
        best.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        for (&expert, col) in
            best[..CHOICES].iter().flat_map(|it| (0..WIDTH).map(move |col| (it, col)))
        {
            let at = token * WIDTH + col;
            expected[at] += scores[expert] * (inputs[at] + biases[expert * WIDTH + col]);
        }
    }
    assert_eq!(results.to_vec()?, expected);
    Ok(())
}
