//! Chi-square tests of draws under each option, and of speculated tokens, against the exact distribution.

use fastrand::Rng;

use super::super::conformance::normal;
use super::super::distribution::misfit;
use super::reference::{Request, Score};
use super::{Options, PLAIN};
use crate::tests::support::*;
use crate::{LogProbs, Matrix, Random, Result};

conformance!(tokens_follow_the_exact_distribution);

/// Right tokens get a higher score once in 300,000 tests.
const MOST_MISFIT: f64 = 4.5;

fn tokens_follow_the_exact_distribution(device: &Target) -> Result<()> {
    let (cols, size) = match device.emulator {
        Some(_) => (8, (60, 1)),
        None if device.is_cuda() => (5003, (1000, 20)),
        None => (70, (1000, 2)),
    };
    let rng = &mut Rng::with_seed(1);
    follow(device, &Vec::from_iter((0..3 * cols).map(|_| 2.0 * normal(rng))), size)
}

/// `CUMAT_LOGITS` names a file of three rows of a language model's logits, as `numpy.ndarray.tofile` writes `float32`.
#[test]
#[ignore = "needs a GPU, and a file of real logits"]
fn real_logits() -> Result<()> {
    let bytes = std::fs::read(std::env::var("CUMAT_LOGITS").expect("CUMAT_LOGITS names a file")).unwrap();
    follow(&Target::cuda()?, &bytemuck::pod_collect_to_vec(&bytes), (500, 100))
}

/// Each option alone, and then all together. The lists hold the likeliest tokens, so that they matter.
fn requests(row: &[f64], rng: &mut Rng) -> Vec<Request> {
    let likeliest = Vec::from_iter(PLAIN.distributions(row)[0].iter().take(5).map(|it| it.0 as i64));
    let all = Request {
        options: Options { temperature: 1.2, top_k: 40, top_p: 0.95, min_p: 0.002 },
        mask: Some((0..row.len().div_ceil(32)).map(|_| rng.i32(..) | rng.i32(..)).collect()),
        bias: vec![(likeliest[0], -1.0), (likeliest[1], f32::NEG_INFINITY), (likeliest[4], 1.5)],
        prompt: vec![likeliest[2]],
        history: vec![likeliest[0], likeliest[3], likeliest[0]],
        penalties: [1.02, 0.3, 0.4],
    };
    let none = || Request { prompt: all.prompt.clone(), history: all.history.clone(), ..Request::default() };
    vec![
        Request { mask: all.mask.clone(), ..none() },
        Request { bias: all.bias.clone(), ..none() },
        Request { penalties: [1.02, 0.0, 0.0], ..none() },
        Request { penalties: [1.0, 0.3, 0.0], ..none() },
        Request { penalties: [1.0, 0.0, 0.4], ..none() },
        Request { options: all.options, ..none() },
        all,
    ]
}

fn follow(device: &Target, values: &[f32], (count, steps): (usize, usize)) -> Result<()> {
    let (rng, cols) = (&mut Rng::with_seed(2), values.len() / 3);
    let rows = Vec::from_iter(values.chunks(cols).map(|row| Vec::from_iter(row.iter().map(|&it| f64::from(it)))));
    let (logits, firsts) = (Matrix::from_slice(device, (3, cols), values)?, Matrix::<i32>::zeros(device, (count, 1))?);
    let mut state = Matrix::from_slice(device, (1, 2), &[7, 0])?;
    // The draft's model is hotter, and knows nothing of the options.
    let hot = Request { options: Options { temperature: 1.3, ..PLAIN }, ..Request::default() };
    let proposals = [0, 1].map(|row| hot.chances(&rows[row], &[]).unwrap());
    let draft_probs = Vec::from_iter(proposals.concat().into_iter().map(|it| it as f32));
    let draft_probs = Matrix::from_slice(device, (2, cols), &draft_probs)?.gather_rows(&[0, 1].repeat(count))?;
    let running = proposals.map(|it| Vec::from_iter(it.iter().scan(0.0, |sum, chance| Some(*sum + chance).inspect(|it| *sum = *it))));

    let requests = requests(&rows[0], rng);
    for (number, request) in requests.iter().enumerate().skip(if device.emulator.is_some() { 6 } else { 0 }) {
        let list = |tokens: &[i64]| Matrix::from_slice(device, (1, tokens.len()), tokens);
        let (biased, biases): (Vec<_>, Vec<_>) = request.bias.iter().copied().unzip();
        let (biased, biases) = (list(&biased)?, Matrix::from_slice(device, (1, biases.len()), &biases)?);
        let mask = request.mask.clone().unwrap_or(vec![-1; cols.div_ceil(32)]);
        let (mask, prompt, history) = (Matrix::from_slice(device, (1, mask.len()), &mask)?, list(&request.prompt)?, list(&request.history)?);
        let [repetition, frequency, presence] = request.penalties;
        let options = request.options.for_all_rows().rows(&firsts).mask(&mask).bias(&biased, &biases).prompt(&prompt).history(&history);
        let options = options.repetition_penalty(repetition).frequency_penalty(frequency).presence_penalty(presence);
        let first_chances = request.chances(&rows[0], &[]).unwrap();

        for kind in ["plain", "drafts", "certain drafts"] {
            let mut tokens = Vec::new();
            for _ in 0..steps {
                let mut draft = |row: usize| {
                    let uniform = rng.f64();
                    running[row].partition_point(|&it| it <= uniform).min(cols - 1) as i64
                };
                let drafts = Matrix::from_slice(device, (count, 2), &Vec::from_iter((0..2 * count).map(|it| draft(it % 2))))?;
                let options = match kind {
                    "plain" => options,
                    "drafts" => options.drafts(&drafts).draft_probs(&draft_probs),
                    _ => options.drafts(&drafts),
                };
                let drawn = logits.draw::<u32>(options, Random::philox(&mut state))?;
                tokens.extend(drawn.to_vec()?.chunks(drawn.ncols()).map(<[u32]>::to_vec));
            }
            let score = misfit(&Vec::from_iter(tokens.iter().map(|it| it[0])), &first_chances);
            println!("options {number}, {kind}: z = {score:.2}");
            assert!(score < MOST_MISFIT, "{number}, {kind}: {score}");
            // The token after the likeliest draft, which the penalties then count too.
            let best = (0..cols).max_by(|&a, &b| first_chances[a].total_cmp(&first_chances[b])).unwrap();
            let seconds = Vec::from_iter(tokens.iter().filter(|it| it[0] == best as u32).filter_map(|it| it.get(1).copied()).filter(|&it| it != u32::MAX));
            if seconds.len() >= 200 {
                let score = misfit(&seconds, &request.chances(&rows[1], &[best as i64]).unwrap());
                println!("options {number}, {kind}, {} second tokens: z = {score:.2}", seconds.len());
                assert!(score < MOST_MISFIT, "{number}, {kind}: {score}");
            }
        }

        for is_as_drawn in [false, true] {
            let (mut values, mut ranks) = (Matrix::zeros(device, (count, 1))?, Matrix::<i64>::zeros(device, (count, 1))?);
            let results = LogProbs::new(&mut values).ranks(&mut ranks);
            let results = if is_as_drawn { results.as_drawn() } else { results };
            let tokens = logits.draw::<i64>(options.log_probs(results), Random::philox(&mut state))?.to_vec()?;
            let reference = if is_as_drawn { request } else { &Request::default() };
            let edited = reference.edited(&rows[0], &[]);
            for ((token, value), rank) in tokens.into_iter().zip(values.to_vec()?).zip(ranks.to_vec()?).take(5) {
                let score = Score { value, rank, top: Vec::new() };
                assert!(score.is_of(token, reference.options, edited.as_deref()), "{number}: {score:?}");
            }
        }
    }
    Ok(())
}
