//! Plain versions of the operations on the host, and comparisons with them.

use anyhow::{Result, ensure};

use crate::data::Scalar;

pub fn check_equal<T: PartialEq>(found: &[T], expected: &[T]) -> Result<()> {
    ensure!(found.len() == expected.len(), "the result has the wrong length");
    let wrong = found.iter().zip(expected).position(|(found, expected)| found != expected);
    wrong.map_or(Ok(()), |at| Err(anyhow::anyhow!("element {at} is wrong")))
}

/// For sums of positive floats. `tolerance` is a share of each sum, and 16-bit ones get at least 1%.
pub fn check_close<T: Scalar>(found: &[T], exact: &[f64], tolerance: f64) -> Result<()> {
    ensure!(found.len() == exact.len(), "the result has the wrong length");
    let tolerance = if size_of::<T>() == 2 { tolerance.max(1e-2) } else { tolerance };
    for (at, (found, exact)) in found.iter().zip(exact).enumerate() {
        ensure!((found.widen() - exact).abs() <= tolerance * exact, "sum {at} is wrong");
    }
    Ok(())
}

pub fn gathered<T: Copy>(table: &[T], cols: usize, picks: &[i64]) -> Vec<T> {
    let mut rows = Vec::with_capacity(picks.len() * cols);
    picks.iter().for_each(|&pick| rows.extend(&table[pick as usize * cols..][..cols]));
    rows
}

pub fn scattered<T: Copy>(mut table: Vec<T>, cols: usize, picks: &[i64], rows: &[T]) -> Vec<T> {
    for (row, &pick) in rows.chunks(cols).zip(picks) {
        table[pick as usize * cols..][..cols].copy_from_slice(row);
    }
    table
}

/// A table of `rows` zero rows, after row `from` of `terms` is added to its row `to`, for each pair.
pub fn summed<T: Scalar>(
    (rows, cols): (usize, usize),
    terms: &[T],
    pairs: impl Iterator<Item = (usize, usize)>,
) -> Vec<f64> {
    let mut sums = vec![0.0; rows * cols];
    for (from, to) in pairs {
        let row = sums[to * cols..].iter_mut().zip(&terms[from * cols..][..cols]);
        row.for_each(|(sum, term)| *sum += term.widen());
    }
    sums
}

/// The position at each place of a stable sort of keys under `limit`, and the place of each position.
pub fn order_and_inverse(keys: &[i64], limit: usize) -> (Vec<i64>, Vec<i64>) {
    let (mut next, mut order) = (offsets(keys, limit), vec![0; keys.len()]);
    let inverse = Vec::from_iter(keys.iter().zip(0..).map(|(&key, position)| {
        let place = next[key as usize];
        next[key as usize] += 1;
        order[place as usize] = position;
        place
    }));
    (order, inverse)
}

/// How many keys are under each number from 0 to `limit`.
pub fn offsets(keys: &[i64], limit: usize) -> Vec<i64> {
    let mut offsets = vec![0; limit + 1];
    keys.iter().for_each(|&key| offsets[key as usize + 1] += 1);
    (0..limit).for_each(|key| offsets[key + 1] += offsets[key]);
    offsets
}
