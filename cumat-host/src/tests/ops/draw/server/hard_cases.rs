use fastrand::Rng;

use super::batch::{Batch, Tokens};
use super::reference::Request;
use super::{GREEDY, Options, PLAIN};
use crate::tests::support::*;
use crate::{Draw, Error, LogProbs, Matrix, Random, Result, bf16};

conformance!(
    a_small_penalty_is_not_rounded_away,
    penalties_count_as_documented,
    masks_at_their_edges,
    speculation_at_its_edges,
    greedy_speculation_gives_the_plain_tokens,
    a_bad_value_fails_only_its_request,
    bad_arguments_are_refused,
);

late_tests!(a_given_token_out_of_range_is_an_error);

const ALMOST_ONE: f64 = 1.0 - f64::EPSILON / 2.0;

fn greedy(penalties: [f32; 3], history: &[i64]) -> Request {
    Request { options: GREEDY, penalties, history: history.to_vec(), ..Request::default() }
}

/// Each request draws from the same logits, with the same random numbers.
fn draw(device: &Target, logits: &[f32], requests: &[Request]) -> Result<Vec<i64>> {
    let (cols, logits) = (logits.len(), logits.iter().map(|&it| bf16::from_f32(it)).collect());
    let requests = Vec::from_iter(requests.iter().map(|it| (0, it.clone())));
    let uniforms = vec![0.5; requests.len()];
    Ok(Batch { cols, logits, requests, ..Batch::default() }.run(device, &mut Rng::with_seed(1), Tokens::ByUniforms(&uniforms))?.tokens)
}

fn a_small_penalty_is_not_rounded_away(device: &Target) -> Result<()> {
    let biased = Request { bias: vec![(0, -0.05)], ..greedy([1.0, 0.0, 0.0], &[]) };
    let requests = [greedy([1.0, 0.0, 0.0], &[0]), greedy([1.0, 0.05, 0.0], &[0]), greedy([1.0, 0.0, 0.05], &[0]), biased];
    assert_eq!(draw(device, &[20.0, 1.0, 20.0], &requests)?, [0, 2, 2, 2]);
    Ok(())
}

fn penalties_count_as_documented(device: &Target) -> Result<()> {
    let prompted = |penalties| Request { prompt: vec![0; 3], ..greedy(penalties, &[]) };
    let biased = |bias: &[(i64, f32)]| Request { bias: bias.to_vec(), ..greedy([4.0, 0.0, 0.0], &[0]) };
    let (requests, tokens): (Vec<_>, Vec<_>) = [
        // Once, -1 becomes -2. Twice, it would fall behind.
        (greedy([2.0, 0.0, 0.0], &[0, 0, 0]), 0),
        (greedy([4.0, 0.0, 0.0], &[0, 0, 0]), 1),
        (greedy([1.0, 0.75, 0.0], &[0, -1, 0]), 0),
        (greedy([1.0, 0.75, 0.0], &[0, 0, 0]), 1),
        (greedy([1.0, 0.0, 1.5], &[0, 0, 0]), 0),
        (prompted([4.0, 0.0, 0.0]), 1),
        (prompted([2.0, 9.0, 9.0]), 0),
        // The bias comes first, and only the later of two counts.
        (biased(&[(0, 0.5)]), 0),
        (biased(&[(0, 0.5), (0, 0.125)]), 1),
        (biased(&[(0, 9.0), (0, f32::NEG_INFINITY)]), 1),
    ]
    .into_iter()
    .unzip();
    assert_eq!(draw(device, &[-1.0, -3.0], &requests)?, tokens);
    // More of one token than 16 bits count.
    let long = |frequency| greedy([1.0, frequency, 0.0], &vec![0; 70_000]);
    assert_eq!(draw(device, &[-1.0, -3.0], &[long(2.85e-5), long(2.86e-5)])?, [0, 1]);
    Ok(())
}

fn masks_at_their_edges(device: &Target) -> Result<()> {
    let masked = |words: [i32; 3]| Request { mask: Some(words.to_vec()), ..Request::default() };
    let (mut logits, past_the_end) = ([0.0; 70], -1 << 6);
    logits[1] = f32::NAN;
    let requests = [[i32::MIN, 0, 0], [0, i32::MIN, past_the_end], [0, 0, 1 << 5], [0, 0, past_the_end], [0; 3], [2, 0, 0]];
    assert_eq!(draw(device, &logits, &requests.map(masked))?, [31, 63, 69, -1, -1, -1]);
    Ok(())
}

fn speculation_at_its_edges(device: &Target) -> Result<()> {
    let (rng, row) = (&mut Rng::with_seed(2), [0.3f32, 1.7, -0.4, 2.9]);
    let p = Request::default().chances(&row.map(f64::from), &[]).unwrap();
    let p = Vec::from_iter(p.into_iter().map(|it| it as f32));
    let mut speculate = |options, drafts: [i64; 2], q: Option<&[f32]>, uniforms: [f64; 3]| {
        let (requests, draft_probs) = (vec![(0, Request { options, ..Request::default() })], q.map(|q| q.repeat(2)));
        let batch = Batch { cols: 4, logits: row.repeat(3), requests, drafts: drafts.to_vec(), draft_probs, ..Batch::default() };
        batch.run(device, rng, Tokens::ByUniforms(&uniforms)).map(|it| it.tokens)
    };
    // The same distribution is always accepted.
    assert_eq!(speculate(PLAIN, [2, 0], Some(&p), [ALMOST_ONE; 3])?, [2, 0, 3]);
    // A draft that could not have been drawn is refused, as is one that top-k removes.
    assert_eq!(speculate(PLAIN, [3, 3], Some(&[1.0, 0.0, 0.0, 0.0]), [0.0; 3])?, [1, -1, -1]);
    assert_eq!(speculate(Options { top_k: 2, ..PLAIN }, [0, 3], None, [0.0; 3])?, [1, -1, -1]);
    assert_eq!(speculate(PLAIN, [0, 0], None, [0.0, 0.5, 0.5])?, [1, -1, -1]);
    // With no drafts, it is a plain draw.
    assert_eq!(speculate(PLAIN, [-1, 3], Some(&p), [0.1, 0.9, 0.9])?, [1, -1, -1]);
    // The draft's model was sure of the best token, and yet drew another.
    assert_eq!(speculate(GREEDY, [0, 0], Some(&[0.0, 0.0, 0.0, 1.0]), [0.5; 3])?, [3, -1, -1]);
    // What is out of range ends the request.
    assert_eq!(speculate(PLAIN, [3, 4], None, [0.0; 3])?, [3, -1, -1]);
    assert_eq!(speculate(PLAIN, [3, 3], None, [0.0, 0.0, 1.0])?, [3, -1, -1]);
    assert_eq!(speculate(PLAIN, [3, 3], Some(&[0.0, 0.0, 0.0, 1.5]), [0.0; 3])?, [-1; 3]);
    assert_eq!(speculate(PLAIN, [3, 3], Some(&[f32::NAN, 0.0, 0.0, 0.0]), [0.0; 3])?, [-1; 3]);
    Ok(())
}

/// Each accepted draft is penalised at the next position, as it would be in the history of the next draw.
fn greedy_speculation_gives_the_plain_tokens(device: &Target) -> Result<()> {
    let (row, mut text) = ([3.0f32, 2.5, 0.0, 2.25], Vec::new());
    for _ in 0..5 {
        text.extend(draw(device, &row, &[greedy([1.1, 0.4, 0.1], &text)])?);
    }
    assert_eq!(text, [0, 1, 3, 0, 0]);
    let requests = vec![(0, greedy([1.1, 0.4, 0.1], &text[..1])); 2];
    let batch = Batch { cols: 4, logits: row.repeat(4), requests, drafts: vec![1, 3, 0, 1, 1, 0], ..Batch::default() };
    let tokens = batch.run(device, &mut Rng::with_seed(3), Tokens::BySeeds(&[1, 2]))?.tokens;
    assert_eq!(tokens, [&text[1..], &[1, 3, -1, -1]].concat());
    Ok(())
}

fn a_bad_value_fails_only_its_request(device: &Target) -> Result<()> {
    let on = [2.0, 0.0, 0.0];
    let biased = |token, bias| Request { bias: vec![(token, bias)], ..Request::default() };
    let requests = [
        greedy(on, &[2]),
        greedy(on, &[-2]),
        Request { prompt: vec![1 << 32], ..greedy(on, &[]) },
        greedy([0.0, 0.0, 0.0], &[]),
        greedy([1.0, f32::NAN, 0.0], &[]),
        greedy([1.0, 0.0, f32::INFINITY], &[]),
        biased(2, 0.0),
        biased(0, f32::NAN),
        biased(0, f32::INFINITY),
        greedy(on, &[1]),
    ];
    assert_eq!(draw(device, &[1.0, 1.5], &requests)?, [&[-1; 9][..], &[0]].concat());

    let (logits, uniforms) = (Matrix::<f32>::zeros(device, (3, 1))?, Matrix::<f32>::zeros(device, (3, 1))?);
    let (numbers, ones) = (Matrix::from_slice(device, (3, 1), &[3, -2, 0])?, Matrix::from_slice(device, (1, 1), &[1])?);
    let (zero, plain) = (Matrix::<i32>::zeros(device, (1, 1))?, Draw::new());
    for options in [plain.rows(&numbers), plain.mask(&ones).mask_of(&numbers), plain.history(&zero).history_len(&numbers).presence_penalty(1.0)] {
        assert_eq!(logits.draw::<i32>(options, Random::uniforms(&uniforms))?.to_vec()?, [-1, -1, 0]);
    }
    Ok(())
}

fn bad_arguments_are_refused(device: &Target) -> Result<()> {
    let (logits, plain) = (Matrix::<f32>::zeros(device, (3, 40))?, Draw::new());
    let ids = |shape| Matrix::<i32>::zeros(device, shape);
    let (one, two, three, wide) = (ids((3, 1))?, ids((2, 2))?, ids((3, 2))?, ids((3, 1025))?);
    let mut state = Matrix::zeros(device, (1, 2))?;
    for (options, words) in [
        (plain.mask(&one), ["1 words", "need 2"]),
        (plain.mask(&two), ["the masks", "3 x 2"]),
        (plain.mask_of(&one), ["mask_of", "`mask`"]),
        (plain.history(&two), ["the history", "3 x 2"]),
        (plain.prompt(&three).prompt_len(3), ["prompt is 3", "0 to 2"]),
        (plain.history_len(1), ["length", "`history`"]),
        (plain.presence_penalty(1.0), ["penalty", "`history`"]),
        (plain.history(&one).repetition_penalty(0.0), ["repetition penalty is 0", "above 0"]),
        (plain.history(&one).frequency_penalty(f32::NAN), ["frequency penalty is NaN", "finite"]),
        (plain.bias(&one, &logits), ["the biases", "3 x 1"]),
        (plain.rows(&two), ["the rows", "2 x 2"]),
        (plain.drafts(&one), ["3 rows", "need 2 each"]),
        (plain.rows(&one).drafts(&wide), ["drafts", "1024"]),
        (plain.rows(&one).drafts(&three).draft_probs(&logits), ["probabilities", "6 x 40"]),
        (plain.draft_probs(&logits), ["draft_probs", "`drafts`"]),
    ] {
        assert_error(logits.draw::<i32>(options, Random::philox(&mut state)), &words);
    }
    let (mut values, mut top, mut top_values) = (Matrix::zeros(device, (1, 3))?, ids((3, 2))?, Matrix::zeros(device, (3, 3))?);
    let results = LogProbs::new(&mut values).top(&mut top, &mut top_values);
    assert_error(logits.draw::<i32>(plain.log_probs(results), Random::philox(&mut state)), &["top log-probabilities", "3 x 2"]);
    assert_error(logits.log_probs_into(plain, &one, LogProbs::new(&mut top_values)), &["log_probs_into", "3 x 1"]);
    assert_error(logits.log_probs(&three), &["log_probs", "tokens", "3 x 1"]);
    assert_eq!(state.to_vec()?, [0, 0]);
    Ok(())
}

fn a_given_token_out_of_range_is_an_error(device: &Target) -> Result<()> {
    let (logits, tokens) = (Matrix::<f32>::zeros(device, (3, 4))?, Matrix::from_slice(device, (1, 3), &[-1, -7, 4])?);
    for options in [Draw::new(), Draw::new().top_k(2)] {
        let score = |tokens: crate::View<i32>| {
            let mut values = Matrix::zeros(device, (3, 1))?;
            logits.log_probs_into(options, &tokens, LogProbs::new(&mut values).as_drawn()).and_then(|()| values.to_vec())
        };
        let error = score(tokens.view()).unwrap_err();
        assert!(matches!(error, Error::IndexOutOfRange { position: 1, value: -7, limit: 4, .. }), "{error}");
        let values = score(tokens.view().lenient())?;
        assert!(values == [0.0; 3]);
    }
    Ok(())
}
