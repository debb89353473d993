//! A server's sampler: masks, penalties, log-probabilities and speculation.

use cumat::{LogProbs, Random, bf16};
use rayon::prelude::*;

use super::draw::Draw;
use super::prelude::*;

/// The log-probability and the rank of a token.
fn score(row: &[f64], token: usize) -> (f64, i64) {
    let total: f64 = row.iter().map(|it| (it - row[token]).exp()).sum();
    (-total.ln(), row.iter().filter(|&&it| it >= row[token]).count() as i64)
}

fn widened(row: &[bf16]) -> Vec<f64> {
    row.iter().map(|it| it.to_f64()).collect()
}

fn is_near(found: f32, exact: f64) -> bool {
    (f64::from(found) - exact).abs() <= 1e-4
}

/// The numbers that the next call with this generator will get.
fn next_uniforms(state: &Matrix<u64>, shape: cumat::Shape) -> Result<Vec<f64>> {
    let mut uniforms = Matrix::zeros(state.stream(), shape)?;
    uniforms.fill_uniform(&mut state.to_matrix()?)?;
    Ok(uniforms.to_vec()?)
}

/// A draw from `bf16` rows under random masks and three penalties, with the raw log-probabilities of its token and
/// of the `top` few.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Serve {
    pub draw: Draw,
    /// Tokens for each row.
    pub history: Operand,
    /// Repetition, frequency and presence.
    pub penalties: [f32; 3],
    pub top: usize,
}

impl Serve {
    pub fn new(draw: Draw, history: usize) -> Self {
        let (rows, limit) = draw.logits.shape;
        let history = Operand::new(Element::I32, (rows, history)).of(Values::Under { limit });
        Self { draw, history, penalties: [1.1, 0.2, 0.3], top: 5 }
    }

    fn masks(self) -> Operand {
        let (rows, cols) = self.draw.logits.shape;
        Operand::new(Element::I32, (rows, cols.div_ceil(32)))
    }

    fn edited(self, row: &[bf16], mask: &[i32], history: &[i32]) -> Vec<f64> {
        let ([repetition, frequency, presence], mut counts) =
            (self.penalties, vec![0.0; row.len()]);
        history.iter().for_each(|&token| counts[token as usize] += 1.0);
        let edit = |(token, count): (usize, f32)| match row[token].to_f32() {
            _ if mask[token / 32] >> (token % 32) & 1 == 0 => f32::NEG_INFINITY,
            logit if count == 0.0 => logit,
            logit if logit > 0.0 => logit / repetition - frequency * count - presence,
            logit => logit * repetition - frequency * count - presence,
        };
        counts.into_iter().enumerate().map(edit).map(f64::from).collect()
    }
}

impl Workload for Serve {
    fn bytes(&self) -> usize {
        self.draw.logits.bytes() + self.masks().bytes() + self.history.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let work @ Self { draw, penalties: [repetition, frequency, presence], top: n, .. } = *self;
        let ((rows, cols), logits) = (draw.logits.shape, draw.logits.matrix::<bf16>(device)?);
        let (masks, history) =
            (work.masks().matrix::<i32>(device)?, work.history.matrix::<i32>(device)?);
        let (mut state, mut uniforms) = (Matrix::from_slice(device, (1, 2), &[1, 0])?, Vec::new());
        let (mut tokens, mut values) =
            (Matrix::<i64>::zeros(device, (rows, 1))?, Matrix::zeros(device, (rows, 1))?);
        let (mut top, mut top_values) =
            (Matrix::<i64>::zeros(device, (rows, n))?, Matrix::zeros(device, (rows, n))?);
        job!(|step| {
            if step == Check {
                uniforms = next_uniforms(&state, (rows, 1))?;
            }
            let options =
                draw.options().mask(&masks).history(&history).repetition_penalty(repetition);
            let options = options.frequency_penalty(frequency).presence_penalty(presence);
            let options =
                options.log_probs(LogProbs::new(&mut values).top(&mut top, &mut top_values));
            logits.draw_into(options, Random::philox(&mut state), &mut tokens)?;
            if step == Check {
                let (logits, words, lists) = (logits.to_vec()?, masks.to_vec()?, history.to_vec()?);
                let (tokens, values, top, top_values) =
                    (tokens.to_vec()?, values.to_vec()?, top.to_vec()?, top_values.to_vec()?);
                let wrong = logits.par_chunks(cols).enumerate().position_any(|(at, row)| {
                    let (raw, mask, list) = (
                        widened(row),
                        &words[at * masks.ncols()..],
                        &lists[at * history.ncols()..][..history.ncols()],
                    );
                    let (edited, mut best) =
                        (work.edited(row, mask, list), Vec::from_iter(0..cols));
                    best.sort_by(|&a, &b| raw[b].total_cmp(&raw[a]));
                    let is_listed = |(place, &token): (usize, &usize)| {
                        top[at * n + place] == token as i64
                            && is_near(top_values[at * n + place], score(&raw, token).0)
                    };
                    let is_right = match usize::try_from(tokens[at]) {
                        Ok(token) => {
                            draw.is_drawn(&edited, uniforms[at], token)
                                && is_near(values[at], score(&raw, token).0)
                                && best.iter().take(n).enumerate().all(is_listed)
                        }
                        Err(_) => edited.iter().all(|it| it.is_infinite()),
                    };
                    !is_right
                });
                ensure!(wrong.is_none(), "row {wrong:?} is wrong");
            }
        })
    }
}

/// The log-probability and the rank of a random token of each `bf16` row.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct LogProb {
    pub logits: Operand,
}

impl Workload for LogProb {
    fn bytes(&self) -> usize {
        self.logits.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let ((rows, cols), options) = (self.logits.shape, cumat::Draw::new());
        let (logits, tokens) =
            (self.logits.matrix::<bf16>(device)?, Picks::uniform(rows, cols).matrix(device)?);
        let (mut values, mut ranks) =
            (Matrix::zeros(device, (rows, 1))?, Matrix::<i64>::zeros(device, (rows, 1))?);
        job!(|step| match step {
            Reuse => logits.log_probs_into(
                options,
                &tokens,
                LogProbs::new(&mut values).ranks(&mut ranks)
            )?,
            Allocate => _ = logits.log_probs(&tokens)?,
            Check => {
                let (logits, tokens, values, ranks) =
                    (logits.to_vec()?, tokens.to_vec()?, values.to_vec()?, ranks.to_vec()?);
                let wrong = logits.par_chunks(cols).enumerate().position_any(|(at, row)| {
                    let (value, rank) = score(&widened(row), tokens[at] as usize);
                    !is_near(values[at], value) || ranks[at] != rank
                });
                ensure!(wrong.is_none(), "row {wrong:?} is wrong");
            }
        })
    }
}

/// Judges the drafts of each sequence, whose `f32` probabilities are those of its `bf16` logits with a little noise.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Verify {
    /// A row for each draft of each sequence, and one more.
    pub logits: Operand,
    pub drafts: usize,
    pub temperature: f32,
    /// The deviation of the noise in a logit.
    pub noise: f32,
}

fn softmax(logits: impl Iterator<Item = f64>) -> Vec<f64> {
    let weights = Vec::from_iter(logits.map(f64::exp));
    let total: f64 = weights.iter().sum();
    weights.into_iter().map(|it| it / total).collect()
}

/// Where a share of the total is passed.
fn pick(weights: &[f64], share: f64) -> usize {
    let mut left = share * weights.iter().sum::<f64>();
    weights[..weights.len() - 1]
        .iter()
        .take_while(|&weight| {
            left -= weight;
            left >= 0.0
        })
        .count()
}

impl Workload for Verify {
    /// All the logits, and one row of probabilities for each sequence.
    fn bytes(&self) -> usize {
        self.logits.bytes() + self.logits.len() / (self.drafts + 1) * size_of::<f32>()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let Self { logits: operand, drafts: k, temperature, noise } = *self;
        let (count, cols, scale) =
            (operand.shape.0 / (k + 1), operand.shape.1, f64::from(temperature).recip());
        let (host, noise) = (
            operand.host::<bf16>(),
            Operand::f32((count * k, cols)).of(Values::Normal { deviation: noise }).host::<f32>(),
        );
        let proposals =
            Vec::from_par_iter(noise.par_chunks(cols).enumerate().map(|(draft, noise)| {
                let row = host[(draft + draft / k) * cols..].iter().zip(noise);
                softmax(row.map(|(logit, &noise)| (logit.to_f64() + f64::from(noise)) * scale))
            }));
        let shares = Operand::new(Element::F64, (count, k)).host::<f64>();
        let drafts = Vec::from_par_iter(
            proposals.par_iter().zip(shares).map(|(row, share)| pick(row, share) as i64),
        );
        let narrow = Vec::from_par_iter(proposals.par_iter().flatten_iter().map(|&it| it as f32));
        let (logits, draft_probs) = (
            operand.matrix::<bf16>(device)?,
            Matrix::from_slice(device, (count * k, cols), &narrow)?,
        );
        let (guesses, mut tokens) = (
            Matrix::from_slice(device, (count, k), &drafts)?,
            Matrix::<i64>::zeros(device, (count, k + 1))?,
        );
        let (mut state, mut uniforms) = (Matrix::from_slice(device, (1, 2), &[1, 0])?, Vec::new());
        job!(|step| {
            if step == Check {
                uniforms = next_uniforms(&state, tokens.shape())?;
            }
            let options = cumat::Draw::new()
                .temperature(temperature)
                .drafts(&guesses)
                .draft_probs(&draft_probs);
            logits.draw_into(options, Random::philox(&mut state), &mut tokens)?;
            if step == Check {
                let tokens = tokens.to_vec()?;
                let wrong = tokens
                    .par_chunks(k + 1)
                    .zip(uniforms.par_chunks(k + 1))
                    .enumerate()
                    .position_any(|(sequence, (tokens, uniforms))| {
                        let target = |at: usize| {
                            softmax(
                                host[(sequence * (k + 1) + at) * cols..][..cols]
                                    .iter()
                                    .map(|it| it.to_f64() * scale),
                            )
                        };
                        let (drafts, proposals) =
                            (&drafts[sequence * k..][..k], &proposals[sequence * k..][..k]);
                        let is_accepted = |&at: &usize| {
                            uniforms[at + 1] * proposals[at][drafts[at] as usize]
                                < target(at)[drafts[at] as usize]
                        };
                        let end = (0..k).take_while(is_accepted).count();
                        let mut left = target(end);
                        left.iter_mut()
                            .zip(proposals.get(end).into_iter().flatten())
                            .for_each(|(p, q)| *p = (*p - q).max(0.0));
                        let [least, most] = [-1e-4, 1e-4]
                            .map(|rounding| pick(&left, uniforms[0] + rounding) as i64);
                        tokens[..end] != drafts[..end]
                            || !(least..=most).contains(&tokens[end])
                            || tokens[end + 1..].iter().any(|&it| it != -1)
                    });
                ensure!(wrong.is_none(), "sequence {wrong:?} is wrong");
            }
        })
    }
}
