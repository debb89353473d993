//! The options of a server's sampler.

use candle_core::{DType, Device, Result, Tensor};
use cumat::Matrix;
use cumat_candle::{CumatOps, Sampler};

use crate::support::*;

on_each_device!(
    edits_match_a_loop,
    a_request_has_the_numbers_of_its_own_state,
    rows_choose_the_logits_and_may_be_idle,
    log_probabilities_are_written_in_place,
    drafts_are_accepted_up_to_the_first_refusal,
    options_are_read_at_each_draw,
    refuses_bad_input,
);

const NONE: u32 = u32::MAX;

/// The token that a request with this state draws from equal logits, of which only these are `kept`.
pub fn drawn_among(kept: &[u32], state: [i64; 2]) -> u32 {
    let cpu = &cumat::Device::cpu();
    let mut state = Matrix::from_slice(cpu, (1, 2), &state.map(|it| it as u64)).unwrap();
    let mut share = Matrix::<f64>::zeros(cpu, (1, 1)).unwrap();
    share.fill_uniform(&mut state).unwrap();
    kept[(share.to_vec().unwrap()[0] * kept.len() as f64) as usize]
}

fn edits_match_a_loop(device: &Device) -> Result<()> {
    const COLS: usize = 70;
    let rng = &mut fastrand::Rng::with_seed(1);
    for round in 0..20 {
        let logits = Vec::from_iter((0..6 * COLS).map(|_| f64::from(rng.i32(-16..16)) / 4.0));
        let mut tokens = |len: usize| Vec::from_iter((0..len).map(|_| rng.u32(..COLS as u32)));
        let (prompt, history, lens, biased) = (tokens(30), tokens(6 * 70), tokens(6), tokens(6));
        let masks = Vec::from_iter((0..2 * 3).map(|_| rng.u32(..) | rng.u32(..)));
        let (mask_of, repetition) = ([0i64, 1, -1, 1, 0, -1], [1.0, 2.0, 4.0, 2.0, 0.5, 1.0]);
        let edited = |request: usize, token: usize| {
            let own = &history[request * 70..][..lens[request] as usize];
            let count = own.iter().filter(|&&it| it == token as u32).count() as f64;
            let mut logit = logits[request * COLS + token]
                + if biased[request] == token as u32 { 3.0 } else { 0.0 };
            if count > 0.0 || prompt.contains(&(token as u32)) {
                logit *= if logit > 0.0 { 1.0 / repetition[request] } else { repetition[request] };
            }
            let is_kept = mask_of[request] < 0
                || masks[mask_of[request] as usize * 3 + token / 32] >> (token % 32) & 1 != 0;
            if is_kept { logit - 0.25 * count - 0.5 * count.min(1.0) } else { f64::NEG_INFINITY }
        };
        let best = |request| {
            (0..COLS).min_by(|&a, &b| edited(request, b).partial_cmp(&edited(request, a)).unwrap())
        };
        let expected = Vec::from_iter((0..6).map(|request| best(request).unwrap() as f64));

        let mut sampler = Sampler::new(0)
            .temperature(0.0)
            .mask(&Tensor::from_slice(&masks, (2, 3), device)?)
            .mask_of(&Tensor::from_slice(&mask_of, (2, 3), device)?)
            .bias((
                &Tensor::from_slice(&biased, (2, 3, 1), device)?,
                &tensor(&[3.0; 6], &[2, 3, 1], DType::F32, device)?,
            ))
            .prompt(&Tensor::new(&prompt[..], device)?)
            .history(&Tensor::from_slice(&history, (2, 3, 70), device)?)
            .history_len(&Tensor::from_slice(&lens, (2, 3), device)?)
            .repetition_penalty(&tensor(&repetition, &[2, 3], DType::F32, device)?)
            .frequency_penalty(0.25)
            .presence_penalty(0.5);
        let tokens = tensor(&logits, &[2, 3, COLS], DType::BF16, device)?.draw(2, &mut sampler)?;
        assert_holds(&tokens, &expected, &[2, 3], DType::U32, round);
    }
    Ok(())
}

fn a_request_has_the_numbers_of_its_own_state(device: &Device) -> Result<()> {
    let first = [[7i64, 0], [-3, 5], [7, 0], [11, 0]];
    let (states, all) = (Tensor::new(&first, device)?, Vec::from_iter(0..64));
    let (logits, mut sampler) =
        (Tensor::zeros((4, 64), DType::F32, device)?, Sampler::new(0).states(&states));
    for step in 0..5 {
        let expected = first.map(|[seed, steps]| drawn_among(&all, [seed, steps + step]));
        assert_eq!(logits.draw(1, &mut sampler)?.to_vec1::<u32>()?, expected);
    }
    assert_eq!(states.to_vec2::<i64>()?, first.map(|[seed, steps]| [seed, steps + 5]));
    Ok(())
}

fn rows_choose_the_logits_and_may_be_idle(device: &Device) -> Result<()> {
    let (logits, states) = (
        Tensor::new(&[[0f32, 1.0], [1.0, 0.0]], device)?,
        Tensor::zeros((4, 2), DType::I64, device)?,
    );
    for rows in [Tensor::new(&[1i64, -1, 0, 1], device)?, Tensor::new(&[1, NONE, 0, 1], device)?] {
        let mut sampler = Sampler::new(0).top_k(1).rows(&rows).states(&states);
        assert_eq!(logits.draw(1, &mut sampler)?.to_vec1::<u32>()?, [0, NONE, 1, 0]);
    }
    assert_eq!(values(&states)?, [0.0, 2.0, 0.0, 0.0, 0.0, 2.0, 0.0, 2.0]);
    Ok(())
}

fn log_probabilities_are_written_in_place(device: &Device) -> Result<()> {
    let logits = Tensor::new(&[[1f32, 4.0, 2.0, 3.0].map(f32::ln)], device)?;
    let zeros = |dims: &[usize], dtype| Tensor::zeros(dims, dtype, device);
    let (token, rank, own) =
        (zeros(&[1], DType::U32)?, zeros(&[1], DType::U32)?, zeros(&[1], DType::F32)?);
    let (top, top_values) = (zeros(&[1, 2], DType::U32)?, zeros(&[1, 2], DType::F32)?);
    let ban = (&Tensor::new(&[1u32], device)?, &Tensor::new(&[f32::NEG_INFINITY], device)?);
    let mut sampler = Sampler::new(0)
        .top_k(1)
        .bias(ban)
        .log_probs(&own)
        .ranks(&rank)
        .top_log_probs((&top, &top_values));
    let percents = |logs: &Tensor| {
        Result::Ok(Vec::from_iter(values(logs)?.iter().map(|it| (it.exp() * 100.0).round())))
    };

    logits.draw_into(1, &mut sampler, &token)?;
    assert_eq!([values(&token)?, values(&rank)?, percents(&own)?], [[3.0], [2.0], [30.0]]);
    assert_eq!([values(&top)?, percents(&top_values)?], [[1.0, 3.0], [40.0, 30.0]]);
    logits.draw_into(1, &mut sampler.as_drawn(true), &token)?;
    assert_eq!([values(&rank)?, percents(&own)?], [[1.0], [100.0]]);
    Ok(())
}

fn drafts_are_accepted_up_to_the_first_refusal(device: &Device) -> Result<()> {
    // Each request's best tokens are 1, 0 and 1.
    let logits =
        Tensor::new(&[[0f32, 90.0], [90.0, 0.0], [0.0, 90.0]], device)?.broadcast_left(4)?;
    let drafts = Tensor::new(&[[1u32, 0], [1, 1], [0, 0], [1, NONE]], device)?;
    let mut sampler = Sampler::new(0).drafts(&drafts);
    let expected = [[1, 0, 1], [1, 0, NONE], [1, NONE, NONE], [1, 0, NONE]];
    assert_eq!(logits.draw(2, &mut sampler)?.to_vec2::<u32>()?, expected);

    // A draft that its own model could not have drawn is refused.
    let mut sampler =
        sampler.draft_probs(&Tensor::new(&[1f32, 0.0], device)?.broadcast_as((4, 2, 2))?);
    assert_eq!(logits.draw(2, &mut sampler)?.to_vec2::<u32>()?, [[1, NONE, NONE]; 4]);
    let mut sampler = sampler.drafts(None).draft_probs(None);
    assert_eq!(logits.draw(2, &mut sampler)?.to_vec2::<u32>()?, [[1, 0, 1]; 4]);
    Ok(())
}

fn options_are_read_at_each_draw(device: &Device) -> Result<()> {
    let (logits, history) =
        (Tensor::new(&[[3f32, 2.0, 1.0]], device)?, Tensor::full(NONE, (1, 3), device)?);
    let mut sampler = Sampler::new(0).temperature(0.0).presence_penalty(9.0).history(&history);
    for step in 0..3 {
        history.slice_set(&logits.draw(1, &mut sampler)?.unsqueeze(1)?, 1, step)?;
    }
    assert_eq!(history.to_vec2::<u32>()?, [[0, 1, 2]]);
    Ok(())
}

fn refuses_bad_input(device: &Device) -> Result<()> {
    let (logits, new) = (random(&[2, 40], DType::F32, device)?, || Sampler::new(0));
    let (draw, zeros) = (
        |mut it: Sampler| logits.draw(1, &mut it),
        |dims: &[usize], dtype| Tensor::zeros(dims, dtype, device),
    );
    assert_error(draw(new().states(&zeros(&[1, 2], DType::I64)?)), &["states", "[1, 2]", "[2, 2]"]);
    assert_error(
        draw(new().history(&zeros(&[3, 5], DType::U32)?)),
        &["history", "[3, 5]", "[2, 5]"],
    );
    assert_error(draw(new().frequency_penalty(1.0)), &["set `history`"]);
    assert_error(draw(new().mask(&zeros(&[1], DType::U32)?)), &["1 words", "need 2"]);
    assert_error(draw(new().mask(&zeros(&[2], DType::U32)?)), &["row 0", "masked"]);
    assert_error(draw(new().ranks(&zeros(&[2], DType::U32)?)), &["set `log_probs`"]);
    assert_error(draw(new().log_probs(&zeros(&[2], DType::F64)?)), &["F64", "F32"]);
    assert_error(draw(new().drafts(&zeros(&[2, 1], DType::U32)?)), &["2 rows", "need 2 each"]);
    assert_error(draw(new().as_drawn(true)), &["set `log_probs`"]);
    let (stack, drafts) = (random(&[2, 4, 40], DType::F32, device)?, zeros(&[2, 3], DType::U32)?);
    assert_error(
        stack.transpose(0, 1)?.draw(2, &mut new().drafts(&drafts)),
        &["logits", "[4, 2]", "[2, 4]"],
    );
    let mut transposed = new().drafts(&drafts).draft_probs(&zeros(&[3, 2, 40], DType::F32)?);
    assert_error(stack.draw(2, &mut transposed), &["draft_probs", "[3, 2]", "[2, 3]"]);
    draw(new().history(&drafts).history_len(1).history(None))?;
    assert_error(
        logits.draw_into(1, &mut new(), &zeros(&[3], DType::U32)?),
        &["tokens", "[3]", "[2]"],
    );
    Ok(())
}
