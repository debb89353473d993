//! Sorts, and distinct values.

use std::cmp::Ordering;

use anyhow::{Result, bail, ensure};
use cumat::Direction::Ascending;
use cumat::{Device, Matrix, Shape, Sortable, bf16};
use fastrand::Rng;
use rayon::prelude::*;

use super::Clock;

/// A random key: any integer, or a normal float.
pub trait Key: Sortable + PartialOrd + Send + Sync {
    fn random(rng: &mut Rng) -> Self;

    fn compare(&self, other: &Self) -> Ordering {
        self.partial_cmp(other).expect("no key is NaN")
    }
}

impl Key for u32 {
    fn random(rng: &mut Rng) -> Self {
        rng.u32(..)
    }
}

impl Key for u64 {
    fn random(rng: &mut Rng) -> Self {
        rng.u64(..)
    }
}

impl Key for f32 {
    /// By the Box-Muller transform.
    fn random(rng: &mut Rng) -> Self {
        (-2.0 * (1.0 - rng.f32()).ln()).sqrt() * (std::f32::consts::TAU * rng.f32()).cos()
    }
}

impl Key for bf16 {
    fn random(rng: &mut Rng) -> Self {
        Self::from_f32(f32::random(rng))
    }
}

/// Sorts each row of keys of the named type. `arrangement` is empty for random keys.
pub fn sort(
    device: &Device,
    clock: &mut Clock,
    (key, arrangement): (&str, &[&str]),
    shape: Shape,
    has_positions: bool,
) -> Result<()> {
    let sort = match key {
        "u32" => sort_as::<u32>,
        "u64" => sort_as::<u64>,
        "f32" => sort_as::<f32>,
        "bf16" => sort_as::<bf16>,
        _ => bail!("a key is u32, u64, f32 or bf16"),
    };
    sort(device, clock, arrangement, shape, has_positions)
}

/// It counts one read of the keys, and one write of the results.
fn sort_as<T: Key>(
    device: &Device,
    clock: &mut Clock,
    arrangement: &[&str],
    shape @ (rows, cols): Shape,
    has_positions: bool,
) -> Result<()> {
    ensure!(rows * cols > 0, "there is at least one key");
    let mut keys = random(rows * cols, T::random);
    match arrangement {
        [] => {}
        ["equal"] => keys = vec![keys[0]; keys.len()],
        ["ascending"] => keys.par_sort_unstable_by(T::compare),
        ["descending"] => keys.par_sort_unstable_by(|a, b| b.compare(a)),
        _ => bail!("keys are equal, ascending or descending"),
    }
    let (src, mut values) =
        (Matrix::from_slice(device, shape, &keys)?, Matrix::zeros(device, shape)?);
    let mut positions = Matrix::<u32>::zeros(device, if has_positions { shape } else { (0, 0) })?;
    clock.time(2 * size_of_val(&keys[..]) + 4 * positions.len(), || match has_positions {
        true => src.argsort_into(Ascending, &mut values, &mut positions),
        false => src.sort_into(Ascending, &mut values),
    })?;
    if !clock.checks() {
        return Ok(());
    }
    let values = values.to_vec()?;
    if !has_positions {
        keys.par_chunks_mut(cols).for_each(|row| row.par_sort_unstable_by(T::compare));
        ensure!(values == keys, "the keys are out of order");
        return Ok(());
    }
    // Pairs that are the row's own, and that strictly ascend, are its stable sort.
    let positions = positions.to_vec()?;
    let is_right = |i: usize| {
        let (col, position) = (i % cols, positions[i] as usize);
        position < cols
            && keys[i - col + position] == values[i]
            && (col == 0 || (values[i - 1], positions[i - 1]) < (values[i], positions[i]))
    };
    ensure!((0..keys.len()).into_par_iter().all(is_right), "the pairs are out of order");
    Ok(())
}

/// Finds the distinct values among `len` under `limit`, with the inverse and the counts. It counts one
/// read of the values, and one write of each result.
pub fn unique(device: &Device, clock: &mut Clock, len: usize, limit: usize) -> Result<()> {
    ensure!(limit > 0, "the limit is at least 1");
    let mut keys = random(len, |rng| rng.i64(0..limit as i64));
    let src = Matrix::from_slice(device, (1, len), &keys)?;
    let row = |len| Matrix::<i64>::zeros(device, (1, len));
    let (mut values, mut count, mut inverse, mut counts) =
        (row(len)?, row(1)?, row(len)?, row(len)?);
    clock.time(4 * size_of_val(&keys[..]), || {
        src.unique_into(&mut values, &mut count, Some(inverse.view_mut()), Some(counts.view_mut()))
    })?;
    if clock.checks() {
        let (values, inverse, counts) = (values.to_vec()?, inverse.to_vec()?, counts.to_vec()?);
        let is_right = |(key, &run): (&i64, &i64)| values.get(run as usize) == Some(key);
        ensure!(keys.par_iter().zip(&inverse).all(is_right), "the inverse is wrong");
        keys.par_sort_unstable();
        let runs = keys.chunk_by(i64::eq).map(|run| (run[0], run.len() as i64));
        let found = values.into_iter().zip(counts).take(count.to_vec()?[0] as usize);
        ensure!(runs.eq(found), "the values or their counts are wrong");
    }
    Ok(())
}

pub fn random<T: Sortable + Send>(len: usize, draw: impl Fn(&mut Rng) -> T + Sync) -> Vec<T> {
    let mut values = vec![T::zeroed(); len];
    values.par_chunks_mut(1 << 16).enumerate().for_each(|(seed, chunk)| {
        let mut rng = Rng::with_seed(seed as u64).fork();
        chunk.fill_with(|| draw(&mut rng));
    });
    values
}
