//! Follows a request on the host, with no batch and no place.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use cumat::{Device, Matrix, bf16};

use crate::model::{CONTEXTS, context_after};
use crate::{MAX_TOKENS, Request};

/// How far rounding may move a running probability, or the edge of top-p.
const ROUNDING: f64 = 1e-5;

/// For each context, the tokens that top-k can keep, with their logits.
pub struct Reference(Vec<Vec<(usize, f32)>>);

fn descending(a: &(usize, f32), b: &(usize, f32)) -> std::cmp::Ordering {
    b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))
}

impl Reference {
    /// No request's top-k is larger than this one, unless that is zero.
    pub fn new(logits: &[bf16], top_k: usize) -> Self {
        let candidates = |row: &[bf16]| {
            // The penalties only lower logits, and each token of the history lets one more in.
            let len = if top_k == 0 {
                row.len()
            } else {
                row.len().min(top_k.saturating_add(MAX_TOKENS))
            };
            let mut tokens = Vec::from_iter(row.iter().map(|it| it.to_f32()).enumerate());
            tokens.select_nth_unstable_by(len - 1, descending);
            tokens[..len].to_vec()
        };
        Self(logits.chunks(logits.len() / CONTEXTS).map(candidates).collect())
    }

    pub fn check(&self, request: &Request, tokens: &[usize]) -> Result<()> {
        // The generator gives the same numbers on the CPU.
        let mut state = Matrix::from_slice(&Device::cpu(), (1, 2), &[request.seed, 0])?;
        let mut uniform = Matrix::<f64>::zeros(&Device::cpu(), (1, 1))?;
        let (mut context, mut counts) = (0, HashMap::new());
        for &token in tokens {
            uniform.fill_uniform(&mut state)?;
            let (uniform, weights) =
                (uniform.to_vec()?[0], self.weights(request, context, &counts));
            ensure!(
                is_drawn(&weights, request.top_p.into(), uniform, token),
                "{uniform} should not draw {token}"
            );
            *counts.entry(token).or_insert(0.0) += 1.0;
            context = context_after(token);
        }
        Ok(())
    }

    /// Those that top-k keeps, the likeliest first.
    fn weights(
        &self,
        request: &Request,
        context: usize,
        counts: &HashMap<usize, f32>,
    ) -> Vec<(usize, f64)> {
        let Request { temperature, top_k, penalties: [repetition, frequency, presence], .. } =
            *request;
        let mut tokens = self.0[context].clone();
        for (token, logit) in &mut tokens {
            if let Some(count) = counts.get(token) {
                *logit = if *logit > 0.0 { *logit / repetition } else { *logit * repetition };
                *logit = *logit - frequency * count - presence;
            }
        }
        tokens.sort_by(descending);
        tokens.truncate(if temperature == 0.0 {
            1
        } else if top_k == 0 {
            usize::MAX
        } else {
            top_k
        });
        let (max, temperature) = (f64::from(tokens[0].1), f64::from(temperature).max(1e-300));
        tokens
            .into_iter()
            .map(|(token, logit)| (token, ((f64::from(logit) - max) / temperature).exp()))
            .collect()
    }
}

/// Whether `uniform` picks this token from one of the nuclei that rounding allows.
fn is_drawn(weights: &[(usize, f64)], top_p: f64, uniform: f64, token: usize) -> bool {
    let goal = top_p * weights.iter().map(|it| it.1).sum::<f64>();
    let (mut total, mut before, mut own) = (0.0, 0.0, 0.0);
    for &(kept, weight) in weights {
        total += weight;
        before += if kept < token { weight } else { 0.0 };
        own += if kept == token { weight } else { 0.0 };
        let interval = before / total - ROUNDING..(before + own) / total + ROUNDING;
        if total >= goal * (1.0 - ROUNDING) && own > 0.0 && interval.contains(&uniform) {
            return true;
        } else if total >= goal * (1.0 + ROUNDING) {
            break;
        }
    }
    false
}
