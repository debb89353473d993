use fastrand::Rng;

use super::super::conformance::{TestLogit, normal, random_options, random_row};
use super::batch::{Batch, Outcome, Tokens};
use super::reference::{Request, Score};
use super::{Options, PLAIN};
use crate::tests::support::*;
use crate::{Draw, LogProbs, Matrix, Random, Result, bf16, f16};

conformance!(
    any_requests_match_the_reference,
    long_rows_and_lists_match_the_reference,
    the_costliest_lists_change_each_logit_rightly,
    speculation_matches_the_reference,
    a_seeded_request_is_alike_alone_and_in_any_batch,
    given_tokens_have_the_same_bits_in_any_batch,
    options_that_are_off_change_no_draw,
);

fn random_request(rng: &mut Rng, cols: usize, longest: usize) -> Request {
    // Few distinct tokens, or many.
    let (span, first) = (random_len(rng, cols) as i64, rng.i64(0..cols as i64));
    let mut list = |most: usize| {
        let len = if rng.u8(..4) == 0 { 0 } else { random_len(rng, most) };
        Vec::from_iter((0..len).map(|_| if rng.u8(..10) == 0 { -1 } else { (first + rng.i64(0..span)) % cols as i64 }))
    };
    let (biased, prompt, history) = (list(50), list(longest), list(longest));
    let bias = biased.into_iter().map(|token| (token, [f32::NEG_INFINITY, 4.0 * normal(rng), 1.0][rng.usize(..3)])).collect();
    let density = rng.u8(..4);
    let mut word = || (0..density).fold(-1, |word, _| word & rng.i32(..));
    let mask = (density > 0).then(|| Vec::from_iter((0..cols.div_ceil(32)).map(|_| word())));
    let mut pick = |values: [f32; 3]| values[rng.usize(..3)];
    let penalties = [pick([1.0, 1.3, 0.7]), pick([0.0, 0.1, -0.01]), pick([0.0, 0.5, -2.0])];
    Request { options: random_options(rng, cols), mask, bias, prompt, history, penalties }
}

fn random_batch<T: TestLogit>(rng: &mut Rng, (count, cols): (usize, usize), longest: usize) -> Batch<T> {
    let rows = rng.usize(1..=count);
    let row = |rng: &mut Rng| if rng.u8(..10) == 0 { -1 } else { rng.i64(0..rows as i64) };
    Batch {
        cols,
        logits: (0..rows).flat_map(|_| random_row(rng, cols)).collect(),
        requests: (0..count).map(|_| (row(rng), random_request(rng, cols, longest))).collect(),
        drafts: Vec::new(),
        draft_probs: None,
        top: [0, 1, 5, 20, random_len(rng, 1024)][rng.usize(..5)],
        is_as_drawn: rng.bool(),
    }
}

impl<T: TestLogit> Batch<T> {
    /// The raw logits of a task and those that it draws from, if it has any.
    fn logits_of(&self, task: usize) -> Option<[Vec<f64>; 2]> {
        let (number, position) = (task / self.positions(), task % self.positions());
        let (first, request) = &self.requests[number];
        let raw = self.row(usize::try_from(*first).ok()? + position);
        let drafts = &self.drafts[number * (self.positions() - 1)..][..position];
        Some([request.edited(&raw, drafts)?, raw])
    }

    #[track_caller]
    fn check_scores(&self, Outcome { tokens, scores, .. }: &Outcome) {
        for (task, (&token, score)) in tokens.iter().zip(scores).enumerate() {
            let options = if self.is_as_drawn { self.requests[task / self.positions()].1.options } else { PLAIN };
            let logits = self.logits_of(task).map(|[edited, raw]| if self.is_as_drawn { edited } else { raw });
            assert!(score.is_of(token, options, logits.as_deref()), "task {task} of {}: {token}, {options:?}, {score:?}", self.cols);
        }
    }
}

fn matches_the_reference(device: &Target, rng: &mut Rng, shape: (usize, usize), longest: usize) -> Result<()> {
    fn of<T: TestLogit>(device: &Target, rng: &mut Rng, shape: (usize, usize), longest: usize) -> Result<()> {
        let batch = random_batch::<T>(rng, shape, longest);
        let uniforms = Vec::from_iter((0..shape.0).map(|_| rng.f64()));
        let drawn = batch.run(device, rng, Tokens::ByUniforms(&uniforms))?;
        for (task, &token) in drawn.tokens.iter().enumerate() {
            let (options, edited) = (batch.requests[task].1.options, batch.logits_of(task).map(|[it, _]| it));
            let is_right = edited.map_or(token == -1, |it| options.allows(&it, uniforms[task], token));
            assert!(is_right, "request {task} of {shape:?} gave {token}: {options:?}");
        }
        batch.check_scores(&drawn);
        let given = Vec::from_iter(drawn.tokens.iter().map(|&it| if rng.bool() { it } else { rng.i64(-1..shape.1 as i64) }));
        batch.check_scores(&batch.run(device, rng, Tokens::Given(&given))?);
        Ok(())
    }
    [of::<f16>, of::<bf16>, of::<f32>][rng.usize(..3)](device, rng, shape, longest)
}

fn any_requests_match_the_reference(device: &Target) -> Result<()> {
    let (rng, turns) = (&mut Rng::with_seed(1), if device.emulator.is_some() { 24 } else { 100 });
    (0..turns).try_for_each(|_| {
        let shape = (rng.usize(1..6), random_len(rng, 3000));
        matches_the_reference(device, rng, shape, 300)
    })
}

fn long_rows_and_lists_match_the_reference(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(2);
    let sizes: &[_] = match device.is_cuda() {
        true => &[(12, 128_256, 1000), (12, 50_257, 200_000), (300, 9001, 5000), (3, 400_003, 50_000)],
        false => &[(3, 20_011, 30_000)],
    };
    sizes.iter().try_for_each(|&(count, cols, longest)| matches_the_reference(device, rng, (count, cols), longest))
}

/// Every token's log-probability is checked, under lists whose patches take all the room that they may.
fn the_costliest_lists_change_each_logit_rightly(device: &Target) -> Result<()> {
    let (rng, cols) = (&mut Rng::with_seed(7), 3000);
    let each = |step: usize, times: usize| Vec::from_iter((0..cols as i64).step_by(step).flat_map(|it| vec![it; times]));
    let biases = |step| Vec::from_iter(each(step, 1).into_iter().map(|it| (it, (it % 7) as f32 / 8.0)));
    let penalised = Request { penalties: [1.1, 1e-4, 0.25], ..Request::default() };
    let requests = [
        Request { history: each(1, 2), ..penalised.clone() },
        Request { history: each(32, 1), ..penalised.clone() },
        Request { history: [each(3, 3), vec![1501; 20_000], vec![-1; 50]].concat(), prompt: each(2, 1), ..penalised.clone() },
        Request { history: each(1, 2), bias: biases(1), ..penalised.clone() },
        Request { history: each(5, 4), bias: biases(3), prompt: each(1, 1), ..penalised },
    ];
    for (request, third) in requests.into_iter().flat_map(|it| (0..3).map(move |third| (it.clone(), third))) {
        // The top 1,024 then hold this third of the row.
        let logits = (0..cols).map(|it| normal(rng) + if it / 1000 == third { 30.0 } else { 0.0 }).collect();
        let batch = Batch::<f32> { cols, logits, requests: vec![(0, request); 2], top: 1024, is_as_drawn: true, ..Batch::default() };
        batch.check_scores(&batch.run(device, rng, Tokens::Given(&[0, 1501]))?);
    }
    Ok(())
}

/// The first token whose running weight passes a share of the total, and any that rounding allows.
fn picks(weights: &[f64], uniform: f64, token: i64) -> bool {
    let (total, token) = (weights.iter().sum::<f64>(), token as usize);
    let before = weights.iter().take(token).sum::<f64>();
    token < weights.len() && (before - 2e-5..before + weights[token] + 2e-5).contains(&(uniform * total))
}

fn speculation_matches_the_reference(device: &Target) -> Result<()> {
    let (rng, mut endings) = (&mut Rng::with_seed(3), [0; 2]);
    for turn in 0..if device.emulator.is_some() { 8 } else { 40 } {
        let (count, cols, most) = (4, random_len(rng, if device.is_cuda() { 60_000 } else { 1500 }), rng.usize(1..4));
        let mut batch = random_batch::<bf16>(rng, (count, cols), 100);
        batch.logits = (0..(count + most) * cols).map(|_| bf16::from_f32(3.0 * normal(rng))).collect();
        let (mut proposals, mut targets) = (Vec::new(), Vec::new());
        for (first, request) in &batch.requests {
            let start = batch.drafts.len();
            for position in 0..=most {
                let row = batch.row(usize::try_from(*first).unwrap_or(0) + position);
                let target = request.chances(&row, &batch.drafts[start..]).filter(|_| *first >= 0);
                if position < most {
                    let like = target.clone().unwrap_or(vec![1.0; cols]);
                    let noisy = Vec::from_iter(like.iter().map(|it| it * rng.f64() + 0.05 / cols as f64));
                    let (total, uniform) = (noisy.iter().sum::<f64>(), rng.f64());
                    let draft = PLAIN.token(&Vec::from_iter(noisy.iter().map(|it| it.ln())), uniform).unwrap();
                    let certain = |token| f32::from(token == draft);
                    proposals.extend((0..cols).map(|it| if turn % 2 == 0 { (noisy[it] / total) as f32 } else { certain(it) }));
                    batch.drafts.push(if rng.u8(..8) == 0 { -1 } else { draft as i64 });
                }
                targets.push(target);
            }
        }
        batch.draft_probs = (turn % 2 == 0).then(|| proposals.clone());
        let uniforms = Vec::from_iter(targets.iter().map(|_| rng.f64()));
        let drawn = batch.run(device, rng, Tokens::ByUniforms(&uniforms))?;
        batch.check_scores(&drawn);
        for (request, tokens) in drawn.tokens.chunks(most + 1).enumerate() {
            let (first, mut len) = (request * (most + 1), 0);
            while let Some(target) = &targets[first + len] {
                let (slot, token) = (request * most + len, tokens[len]);
                let draft = if len < most { batch.drafts[slot] } else { -1 };
                len += 1;
                let proposed = |token: usize| if draft < 0 { 0.0 } else { f64::from(proposals[slot * cols + token]) };
                if draft >= 0 && uniforms[first + len] * proposed(draft as usize) < target[draft as usize] {
                    assert_eq!(token, draft, "turn {turn}");
                    continue;
                }
                let left = Vec::from_iter((0..cols).map(|it| (target[it] - proposed(it)).max(0.0)));
                assert!(picks(&left, uniforms[first], token) && target[token as usize] > 0.0, "turn {turn}: {tokens:?}");
                endings[usize::from(draft < 0)] += 1;
                break;
            }
            assert!(tokens[len..].iter().all(|&it| it == -1), "turn {turn}: {tokens:?}");
        }
    }
    assert!(endings[0] > 2 && endings[1] > 2, "{endings:?}");
    Ok(())
}

fn bits(score: &Score) -> (u32, i64, Vec<(i64, u32)>) {
    (score.value.to_bits(), score.rank, score.top.iter().map(|it| (it.0, it.1.to_bits())).collect())
}

fn a_seeded_request_is_alike_alone_and_in_any_batch(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(4);
    let (count, cols, longest) = if device.is_cuda() { (256, 50_257, 20_000) } else { (5, 1100, 200) };
    for (is_as_drawn, most) in [(false, 0), (true, 0), (true, 1)] {
        let mut batch = Batch { top: 5, is_as_drawn, ..random_batch::<bf16>(rng, (count, cols), longest) };
        batch.logits.extend(random_row::<bf16>(rng, cols));
        batch.drafts = (0..count * most).map(|_| rng.i64(0..cols as i64)).collect();
        let seeds = Vec::from_iter((0..count).map(|_| rng.u64(..)));
        let together = batch.run(device, rng, Tokens::BySeeds(&seeds))?;
        // An idle request's generator stands still.
        assert!(together.steps.iter().copied().eq(batch.requests.iter().map(|it| u64::from(it.0 >= 0))));
        for (place, (first, request)) in batch.requests.iter().enumerate() {
            let alone = Batch {
                cols,
                logits: batch.logits[*first.max(&0) as usize * cols..][..(most + 1) * cols].to_vec(),
                requests: vec![(*first.min(&0), request.clone())],
                drafts: batch.drafts[place * most..][..most].to_vec(),
                draft_probs: None,
                top: 5,
                is_as_drawn,
            };
            let (own, tasks) = (alone.run(device, rng, Tokens::BySeeds(&seeds[place..=place]))?, place * (most + 1)..(place + 1) * (most + 1));
            assert_eq!((&own.tokens[..], own.steps[0]), (&together.tokens[tasks.clone()], together.steps[place]));
            assert!(own.scores.iter().map(bits).eq(together.scores[tasks].iter().map(bits)), "{place}");
        }
        let given = batch.run(device, rng, Tokens::Given(&together.tokens))?;
        assert!(given.scores.iter().map(bits).eq(together.scores.iter().map(bits)));
    }
    Ok(())
}

/// Few rows are summarised first, and many are not. Short ones share a warp. A row alone is aligned, and most of a
/// batch's are not.
fn given_tokens_have_the_same_bits_in_any_batch(device: &Target) -> Result<()> {
    let long = if device.is_cuda() { (300, 50_257) } else { (3, 8301) };
    [long, (37, 2), (11, 77), (5, 1024)].into_iter().try_for_each(|shape| given_tokens_have_the_same_bits(device, shape))
}

fn given_tokens_have_the_same_bits(device: &Target, (rows, cols): (usize, usize)) -> Result<()> {
    let rng = &mut Rng::with_seed(5);
    let values = Vec::from_iter((0..rows * cols).map(|_| bf16::from_f32(3.0 * normal(rng))));
    let (logits, mut state) = (Matrix::from_slice(device, (rows, cols), &values)?, Matrix::zeros(device, (1, 2))?);
    let (mut drawn, mut ranks) = (Matrix::zeros(device, (rows, 1))?, Matrix::<i64>::zeros(device, (rows, 1))?);
    for temperature in [1.0, 3.0] {
        let options = Draw::new().temperature(temperature);
        let tokens = logits.draw::<i64>(options.log_probs(LogProbs::new(&mut drawn).as_drawn()), Random::philox(&mut state))?;
        let mut given = drawn.to_matrix()?;
        logits.log_probs_into(options, &tokens, LogProbs::new(&mut given).ranks(&mut ranks).as_drawn())?;
        assert_same(&given.to_vec()?, &drawn.to_vec()?, temperature);
        for row in [0, 1, rows - 1] {
            let (own, token) = (logits.row(row)?.to_matrix()?, tokens.row(row)?);
            let mut value = own.log_probs(&token)?;
            if temperature != 1.0 {
                own.log_probs_into(options, &token, LogProbs::new(&mut value).as_drawn())?;
            }
            let value = value.to_vec()?;
            assert_same(&value, &given.row(row)?.to_vec()?, row);
            let score = Score { value: value[0], rank: ranks.to_vec()?[row], top: Vec::new() };
            let exact = Vec::from_iter(own.to_vec()?.into_iter().map(f64::from));
            assert!(score.is_of(token.to_vec()?[0], Options { temperature, ..PLAIN }, Some(&exact)), "{score:?}");
        }
    }
    Ok(())
}

fn options_that_are_off_change_no_draw(device: &Target) -> Result<()> {
    let (rng, (count, cols)) = (&mut Rng::with_seed(6), if device.is_cuda() { (200, 30_001) } else { (6, 700) });
    let mut batch = random_batch::<bf16>(rng, (count, cols), 100);
    for (row, request) in &mut batch.requests {
        (*row, request.mask, request.bias, request.penalties) = (0, None, Vec::new(), [1.0, 0.0, 0.0]);
    }
    let (uniforms, logits) = (Vec::from_iter((0..count).map(|_| rng.f64())), Matrix::from_slice(device, (1, cols), &batch.logits[..cols])?);
    for (task, token) in batch.run(device, rng, Tokens::ByUniforms(&uniforms))?.tokens.into_iter().enumerate() {
        let uniform = Matrix::from_slice(device, (1, 1), &uniforms[task..=task])?;
        let plain = logits.draw::<i64>(batch.requests[task].1.options.for_all_rows(), Random::uniforms(&uniform))?;
        assert_eq!(plain.to_vec()?, [token], "{task}");
    }
    Ok(())
}
