//! What a request means, a token at a time.

use std::collections::BTreeMap;

use super::{Options, PLAIN};

#[derive(Clone, Debug)]
pub struct Request {
    pub options: Options,
    pub mask: Option<Vec<i32>>,
    pub bias: Vec<(i64, f32)>,
    pub prompt: Vec<i64>,
    pub history: Vec<i64>,
    /// Repetition, frequency and presence.
    pub penalties: [f32; 3],
}

impl Default for Request {
    fn default() -> Self {
        let (bias, prompt, history) = Default::default();
        Self { options: PLAIN, mask: None, bias, prompt, history, penalties: [1.0, 0.0, 0.0] }
    }
}

impl Request {
    /// The logits that its filters see after these drafts, unless a token is out of range.
    pub fn edited(&self, logits: &[f64], drafts: &[i64]) -> Option<Vec<f64>> {
        let [repetition, frequency, presence] = self.penalties;
        let mut logits = Vec::from_iter(logits.iter().map(|&it| it as f32));
        for (token, bias) in BTreeMap::from_iter(self.bias.iter().copied()).into_iter().filter(|it| it.0 != -1) {
            *logits.get_mut(token as usize)? += bias;
        }
        let mut counts = BTreeMap::from_iter(self.prompt.iter().map(|&token| (token, 0.0)));
        self.history.iter().chain(drafts).for_each(|&token| *counts.entry(token).or_default() += 1.0);
        for (token, count) in counts.into_iter().filter(|it| it.0 != -1) {
            let logit = logits.get_mut(token as usize)?;
            *logit = if *logit > 0.0 { *logit / repetition } else { *logit * repetition };
            *logit = *logit - frequency * count - presence * f32::from(count > 0.0);
        }
        let is_kept = |token: usize| self.mask.as_ref().is_none_or(|words| words[token / 32] >> (token % 32) & 1 == 1);
        Some(logits.iter().zip(0..).map(|(&it, token)| if is_kept(token) { it.into() } else { f64::NEG_INFINITY }).collect())
    }

    /// The probability of each token.
    pub fn chances(&self, logits: &[f64], drafts: &[i64]) -> Option<Vec<f64>> {
        let weights = self.options.weights(&self.edited(logits, drafts)?)?;
        let total: f64 = weights.iter().sum();
        Some(weights.into_iter().map(|weight| weight / total).collect())
    }
}

/// What was reported of one token.
#[derive(Clone, Debug, PartialEq)]
pub struct Score {
    pub value: f32,
    pub rank: i64,
    pub top: Vec<(i64, f32)>,
}

impl Score {
    /// Whether it is that of a token of these logits, under these filters.
    pub fn is_of(&self, token: i64, options: Options, logits: Option<&[f64]>) -> bool {
        let distributions = logits.map_or(Vec::new(), |logits| options.distributions(logits));
        let has_no_top = self.top.iter().all(|&it| it == (-1, f32::NEG_INFINITY));
        let Some(logits) = logits.filter(|_| token != -1 && !distributions.is_empty()) else {
            return self.rank == 0 && has_no_top && if token == -1 { self.value == 0.0 } else { self.value.is_nan() };
        };
        // An `f32` cannot hold a larger logarithm as closely, nor one near the end of its range at all.
        let is_near = |found: f32, exact: f64| {
            (f64::from(found) - exact).abs() <= 1e-4f64.max(-4e-7 * exact) && exact.is_finite() || found < -1e30 && exact < -1e30
        };
        distributions.iter().any(|kept| {
            let own = kept.iter().find(|it| it.0 as i64 == token);
            let rank = own.map_or(logits.len(), |own| kept.iter().filter(|it| logits[it.0] >= logits[own.0]).count());
            let is_listed = |(place, &(token, value)): (usize, &(i64, f32))| {
                let expected = kept.get(place).map_or((-1, f64::NEG_INFINITY), |it| (it.0 as i64, it.1));
                token == expected.0 && is_near(value, expected.1)
            };
            is_near(self.value, own.map_or(f64::NEG_INFINITY, |it| it.1))
                && self.rank == rank as i64
                && self.top.iter().enumerate().all(is_listed)
        })
    }
}
