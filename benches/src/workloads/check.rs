//! Plain versions of the operations on the host, and comparisons with them.

use anyhow::{Result, ensure};
use rayon::prelude::*;

use crate::data::Scalar;

pub fn check_equal<T: PartialEq>(found: &[T], expected: &[T]) -> Result<()> {
    ensure!(found.len() == expected.len(), "the result has the wrong length");
    let wrong = found.iter().zip(expected).position(|(found, expected)| found != expected);
    wrong.map_or(Ok(()), |at| Err(anyhow::anyhow!("element {at} is wrong")))
}

/// For a sum of positive floats. `tolerance` is a share of it, and a 16-bit sum gets at least 1%.
pub fn is_close<T: Scalar>(found: T, exact: f64, tolerance: f64) -> bool {
    let tolerance = if size_of::<T>() == 2 { tolerance.max(1e-2) } else { tolerance };
    (found.widen() - exact).abs() <= tolerance * exact
}

pub fn check_sums<T: Scalar>(found: &[T], exact: &[f64]) -> Result<()> {
    ensure!(found.len() == exact.len(), "the result has the wrong length");
    let pairs = found.par_iter().zip(exact);
    let wrong = pairs.position_any(|(&found, &exact)| !is_close(found, exact, 1e-5));
    ensure!(wrong.is_none(), "sum {wrong:?} is wrong");
    Ok(())
}

pub fn gathered<T: Scalar>(table: &[T], cols: usize, picks: &[i64]) -> Vec<T> {
    let mut rows = bytemuck::zeroed_vec(picks.len() * cols);
    let pairs = rows.par_chunks_mut(cols).zip(picks).with_min_len((1 << 16) / cols);
    pairs.for_each(|(row, &pick)| row.copy_from_slice(&table[pick as usize * cols..][..cols]));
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
