//! Runs requests as one batch, with every operand in a random layout.

use std::fmt::Debug;

use fastrand::Rng;

use super::super::conformance::{TestLogit, line};
use super::reference::{Request, Score};
use crate::tests::support::*;
use crate::{Draw, LogProbs, Pod, Random, Result};

#[derive(Clone, Default)]
pub struct Batch<T> {
    pub cols: usize,
    pub logits: Vec<T>,
    /// Each with its first row.
    pub requests: Vec<(i64, Request)>,
    /// As many for each request.
    pub drafts: Vec<i64>,
    pub draft_probs: Option<Vec<f32>>,
    pub top: usize,
    pub is_as_drawn: bool,
}

pub enum Tokens<'a> {
    ByUniforms(&'a [f64]),
    /// A seed for each request.
    BySeeds(&'a [u64]),
    Given(&'a [i64]),
}

pub struct Outcome {
    pub tokens: Vec<i64>,
    pub scores: Vec<Score>,
    /// Those of the generators.
    pub steps: Vec<u64>,
}

fn place<T: Pod + Debug>(device: &Target, rng: &mut Rng, rows: usize, values: &[T]) -> Result<Placed<T>> {
    let order = random_order(rng);
    Placed::with_values(device, rng, order, (rows, values.len() / rows.max(1)), Some(values))
}

/// The lists as rows, each filled up to the longest.
fn padded<T: Copy>(lists: &[Vec<T>], padding: T) -> Vec<T> {
    let width = lists.iter().map(Vec::len).max().unwrap_or(0);
    lists.iter().flat_map(|list| list.iter().copied().chain(std::iter::repeat(padding)).take(width)).collect()
}

impl<T: TestLogit> Batch<T> {
    pub fn positions(&self) -> usize {
        self.drafts.len() / self.requests.len() + 1
    }

    pub fn row(&self, row: usize) -> Vec<f64> {
        self.logits[row * self.cols..][..self.cols].iter().map(|&it| it.into()).collect()
    }

    fn each<V>(&self, of: impl Fn(&Request) -> V) -> Vec<V> {
        self.requests.iter().map(|(_, request)| of(request)).collect()
    }

    pub fn run(&self, device: &Target, rng: &mut Rng, source: Tokens) -> Result<Outcome> {
        let (count, positions) = (self.requests.len(), self.positions());
        let logits = place(device, rng, self.logits.len() / self.cols, &self.logits)?;
        let mut floats = |of: &dyn Fn(&Request) -> f32| line(device, rng, self.each(of).into_iter());
        let [temperature, top_p, min_p] =
            [floats(&|it| it.options.temperature)?, floats(&|it| it.options.top_p)?, floats(&|it| it.options.min_p)?];
        let [r, f, p] = [floats(&|it| it.penalties[0])?, floats(&|it| it.penalties[1])?, floats(&|it| it.penalties[2])?];
        let top_k = line(device, rng, self.each(|it| it.options.top_k).into_iter())?;
        let rows = line(device, rng, self.requests.iter().map(|it| it.0))?;
        let masks = self.each(|it| it.mask.clone().unwrap_or(vec![0; self.cols.div_ceil(32)]));
        let masks = place(device, rng, count, &masks.concat())?;
        let mask_of = (0..count).flat_map(|it| vec![self.requests[it].1.mask.as_ref().map_or(-1, |_| it as i32); positions]);
        let mask_of = place(device, rng, count, &Vec::from_iter(mask_of))?;
        let (biased, biases): (Vec<_>, Vec<_>) = padded(&self.each(|it| it.bias.clone()), (-1, f32::NAN)).into_iter().unzip();
        let (biased, biases) = (place(device, rng, count, &biased)?, place(device, rng, count, &biases)?);
        let prompt = place(device, rng, count, &padded(&self.each(|it| it.prompt.clone()), -1))?;
        // What follows a history's length is not padding.
        let history = padded(&self.each(|it| it.history.iter().map(|&it| it as i32).collect()), i32::MAX);
        let (history, lens) = (place(device, rng, count, &history)?, self.each(|it| it.history.len() as u32));
        let (lens, drafts) = (line(device, rng, lens.into_iter())?, place(device, rng, count, &self.drafts)?);
        let draft_probs = self.draft_probs.as_ref().map(|it| place(device, rng, self.drafts.len(), it)).transpose()?;

        let (rows, masks, mask_of, biased, biases) = (rows.view(), masks.view(), mask_of.view(), biased.view(), biases.view());
        let (prompt, history, drafts, draft_probs) = (prompt.view(), history.view(), drafts.view(), draft_probs.as_ref().map(Placed::view));
        let options = Draw::new().rows(&rows).drafts(&drafts).mask(&masks).mask_of(&mask_of).bias(&biased, &biases);
        let options = options.prompt(&prompt).history(&history).history_len(lens.view());
        let options = options.repetition_penalty(r.view()).frequency_penalty(f.view()).presence_penalty(p.view());
        let options = options.temperature(temperature.view()).top_k(top_k.view()).top_p(top_p.view()).min_p(min_p.view());

        let (shape, top_shape) = ((count, positions), (count * positions, self.top));
        let (mut tokens, mut ranks) = (Placed::<i64>::random(device, rng, shape)?, Placed::<i32>::random(device, rng, shape)?);
        let (mut values, mut top_values) = (Placed::random(device, rng, shape)?, Placed::random(device, rng, top_shape)?);
        let (mut top, mut steps) = (Placed::<i64>::random(device, rng, top_shape)?, Vec::new());
        let views = &mut (values.view_mut(), ranks.view_mut(), top.view_mut(), top_values.view_mut());
        let results = LogProbs::new(&mut views.0).ranks(&mut views.1).top(&mut views.2, &mut views.3);
        let results = if self.is_as_drawn { results.as_drawn() } else { results };
        let drawing = draft_probs.as_ref().map_or(options, |it| options.draft_probs(it));
        match source {
            Tokens::ByUniforms(uniforms) => {
                let uniforms = place(device, rng, count, uniforms)?;
                logits.view().draw_into(drawing.log_probs(results), Random::uniforms(&uniforms.view()), &mut tokens.view_mut())?;
            }
            Tokens::BySeeds(seeds) => {
                let mut states = place(device, rng, count, &Vec::from_iter(seeds.iter().flat_map(|&seed| [seed, 0])))?;
                logits.view().draw_into(drawing.log_probs(results), Random::philox(&mut states.view_mut()), &mut tokens.view_mut())?;
                steps.extend(states.read("states").into_iter().skip(1).step_by(2));
            }
            Tokens::Given(given) => {
                tokens = place(device, rng, count, given)?;
                logits.view().log_probs_into(options, &tokens.view(), results)?;
            }
        }
        let top = Vec::from_iter(top.read("top").into_iter().zip(top_values.read("top values")));
        let scores = values.read("values").into_iter().zip(ranks.read("ranks")).enumerate();
        let score = |(task, (value, rank)): (usize, (f32, i32))| Score { value, rank: rank.into(), top: top[task * self.top..][..self.top].to_vec() };
        Ok(Outcome { tokens: tokens.read("tokens"), scores: scores.map(score).collect(), steps })
    }
}
