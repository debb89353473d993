//! What a draw means, in `f64` and with a sort.

use crate::Draw;

/// How far rounding may move a running probability, or the edge of a filter.
const ROUNDING: f64 = 4e-6;
const EDGES: [f64; 3] = [1.0, 1.0 - ROUNDING, 1.0 + ROUNDING];

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub temperature: f32,
    pub top_k: i64,
    pub top_p: f32,
    pub min_p: f32,
}

pub const PLAIN: Options = Options { temperature: 1.0, top_k: i64::MAX, top_p: 1.0, min_p: 0.0 };

impl Options {
    pub fn for_all_rows(self) -> Draw<'static> {
        let Self { temperature, top_k, top_p, min_p } = self;
        Draw::new().temperature(temperature).top_k(top_k).top_p(top_p).min_p(min_p)
    }

    /// Each token's weight, which is zero unless it is kept. There are none if nothing can be drawn.
    pub fn weights(&self, logits: &[f64]) -> Option<Vec<f64>> {
        self.weights_with_edges_times(logits, 1.0 - 1e-7, 1.0)
    }

    fn weights_with_edges_times(&self, logits: &[f64], top: f64, min: f64) -> Option<Vec<f64>> {
        let mut weights = vec![0.0; logits.len()];
        self.kept(logits, top, min)?.into_iter().for_each(|(token, log)| weights[token] = log.exp());
        Some(weights)
    }

    /// What is kept at each edge of the filters that rounding allows, the likeliest first, with the logarithms of
    /// the probabilities.
    pub fn distributions(&self, logits: &[f64]) -> Vec<Vec<(usize, f64)>> {
        let normalised = |kept: Vec<(usize, f64)>| {
            let total = kept.iter().map(|it| it.1.exp()).sum::<f64>().ln();
            Vec::from_iter(kept.into_iter().map(|(token, log)| (token, log - total)))
        };
        EDGES.into_iter().filter_map(|edges| self.kept(logits, edges, 1.0 / edges)).map(normalised).collect()
    }

    fn kept(&self, logits: &[f64], top: f64, min: f64) -> Option<Vec<(usize, f64)>> {
        let [temperature, top_p, min_p] = [self.temperature, self.top_p, self.min_p].map(f64::from);
        let max = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let is_valid = (0.0..f64::INFINITY).contains(&temperature)
            && [top_p, min_p].iter().all(|p| (0.0..=1.0).contains(p));
        if !is_valid || !max.is_finite() || logits.iter().any(|logit| logit.is_nan()) {
            return None;
        }
        let log = |token: usize| match logits[token] - max {
            0.0 => 0.0,
            difference => difference / temperature.abs(),
        };
        let weight = |token: usize| log(token).exp();
        let mut order = Vec::from_iter(0..logits.len());
        order.sort_by(|&a, &b| logits[b].partial_cmp(&logits[a]).unwrap());
        let top_k = if self.top_k > 0 { self.top_k as usize } else { usize::MAX };
        order.truncate(if temperature == 0.0 { 1 } else { top_k });

        let goal = top * top_p * order.iter().map(|&token| weight(token)).sum::<f64>();
        let (mut kept, mut sum) = (Vec::new(), 0.0);
        for token in order.into_iter().filter(|&token| logits[token].is_finite()) {
            if (sum > 0.0 && sum >= goal && top_p < 1.0) || weight(token) < (min * min_p).min(1.0) {
                break;
            }
            kept.push((token, log(token)));
            sum += weight(token);
        }
        Some(kept)
    }

    /// The token that `uniform` picks, with no allowance for rounding.
    pub fn token(&self, logits: &[f64], uniform: f64) -> Option<usize> {
        let weights = self.weights(logits).filter(|_| (0.0..1.0).contains(&uniform))?;
        let mut left = uniform * weights.iter().sum::<f64>();
        weights.iter().position(|weight| {
            left -= weight;
            left < 0.0
        })
    }

    /// Whether `uniform` picks this token, or is within rounding of doing so.
    pub fn allows(&self, logits: &[f64], uniform: f64, token: i64) -> bool {
        let Ok(token) = usize::try_from(token) else {
            return token == -1 && self.token(logits, uniform).is_none();
        };
        let is_picked = |edges: f64| {
            let Some(weights) = self.weights_with_edges_times(logits, edges, 1.0 / edges) else {
                return false;
            };
            let total: f64 = weights.iter().sum();
            let (before, own) = (weights[..token].iter().sum::<f64>() / total, weights[token] / total);
            own > 0.0 && (before - ROUNDING..before + own + ROUNDING).contains(&uniform)
        };
        (0.0..1.0).contains(&uniform)
            && token < logits.len()
            && EDGES.into_iter().any(is_picked)
    }
}
