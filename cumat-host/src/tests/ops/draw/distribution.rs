//! Chi-square tests of the generator's draws against the exact distribution.

use fastrand::Rng;

use super::conformance::normal;
use super::reference::{Options, PLAIN};
use crate::tests::support::*;
use crate::{Matrix, Random, Result, bf16};

conformance!(draws_follow_the_filtered_softmax);

fn draws_follow_the_filtered_softmax(device: &Target) -> Result<()> {
    // A team draws from the short rows, and a block from the long ones.
    let sizes: &[_] = match device.emulator {
        Some(_) => &[(75, 70, 4), (75, 260, 8)],
        None if device.is_cuda() => &[(2000, 70, 100), (2000, 5003, 100)],
        None => &[(500, 70, 4)],
    };
    sizes.iter().try_for_each(|&size| draws_follow(device, size))
}

fn draws_follow(device: &Target, (rows, cols, steps): (usize, usize, usize)) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    let row = Vec::from_iter((0..cols).map(|_| bf16::from_f32(1.5 * normal(rng))));
    let logits = Matrix::from_slice(device, (rows, cols), &row.repeat(rows))?;
    let row = Vec::from_iter(row.into_iter().map(f64::from));
    let mut tokens = Matrix::<u32>::zeros(device, (rows, steps))?;
    let filters = [
        PLAIN,
        Options { temperature: 0.6, ..PLAIN },
        Options { top_k: 6, ..PLAIN },
        Options { top_p: 0.7, ..PLAIN },
        Options { min_p: 0.1, ..PLAIN },
        Options { temperature: 1.3, top_k: 20, top_p: 0.9, min_p: 0.05 },
    ];
    for (seed, options) in (0..).zip(filters) {
        // Consecutive seeds must be as good as consecutive rows of one seed.
        let states = if seed % 2 == 0 { 1 } else { rows };
        let words = Vec::from_iter((0..states as u64).flat_map(|state| [seed + state, 0]));
        let mut states = Matrix::from_slice(device, (states, 2), &words)?;
        for step in 0..steps {
            let random = Random::philox(&mut states);
            logits.draw_into(options.for_all_rows(), random, &mut tokens.col_mut(step)?)?;
        }
        let tokens = tokens.to_vec()?;
        let score = misfit(&tokens, &options.weights(&row).unwrap());
        assert!(score < 4.0, "{options:?}: {score}");
        // The test has the power to tell another temperature apart.
        let hotter = Options { temperature: 8.0 * options.temperature, ..options };
        assert!(misfit(&tokens, &hotter.weights(&row).unwrap()) > 4.0, "{options:?}");
    }
    Ok(())
}

/// Pearson's statistic as a standard normal score, by Wilson and Hilferty's approximation. It is infinite
/// if a token with no weight was drawn.
pub fn misfit(tokens: &[u32], weights: &[f64]) -> f64 {
    let mut counts = vec![0.0; weights.len()];
    tokens.iter().for_each(|&token| counts[token as usize] += 1.0);
    if counts.iter().zip(weights).any(|(&count, &weight)| count > 0.0 && weight == 0.0) {
        return f64::INFINITY;
    }
    // Adjacent tokens are pooled until ten draws are expected. The last cell takes what is left.
    let draws_per_weight = tokens.len() as f64 / weights.iter().sum::<f64>();
    let (mut cells, mut open) = (Vec::new(), [0.0; 2]);
    for (count, weight) in counts.iter().zip(weights) {
        open = [open[0] + count, open[1] + weight * draws_per_weight];
        if open[1] >= 10.0 {
            cells.push(std::mem::take(&mut open));
        }
    }
    let last = cells.last_mut().unwrap();
    *last = [last[0] + open[0], last[1] + open[1]];
    let statistic: f64 = cells.iter().map(|[found, expected]| (found - expected).powi(2) / expected).sum();
    let freedom = (cells.len() - 1) as f64;
    let variance = 2.0 / (9.0 * freedom);
    ((statistic / freedom).cbrt() - 1.0 + variance) / variance.sqrt()
}
