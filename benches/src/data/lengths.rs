//! The lengths of bags.

use fastrand::Rng;

/// The lengths of `bags` bags, which sum to `items` and go as rank^-0.7, in random order.
pub fn skewed_lengths(items: usize, bags: usize, seed: u64) -> Vec<usize> {
    let mut total = 0.0;
    let sums = Vec::from_iter((1..=bags).map(|rank| {
        total += (rank as f64).powf(-0.7);
        total
    }));
    // Rounding the ends, and not the lengths, loses no item.
    let mut begin = 0;
    let mut lengths = Vec::from_iter(sums.iter().map(|sum| {
        let end = (sum / total * items as f64).round() as usize;
        end - std::mem::replace(&mut begin, end)
    }));
    Rng::with_seed(seed).shuffle(&mut lengths);
    lengths
}
