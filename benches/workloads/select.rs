//! The largest few values of each row.

use anyhow::{Result, bail, ensure};
use cumat::{Device, Direction, Matrix, Shape, Sortable, bf16};
use rayon::prelude::*;

use super::Clock;
use super::order::{Key, random};

/// Finds the `k` largest of each row, with `i64` positions. It counts the bytes of the rows, which must
/// be read once.
///
/// The rows are normal `f32`s, in row-major order, unless `kinds` says otherwise. They can be
/// `ascending`, `descending` or `equal`, or have only 50 distinct values (`ties`). Each of those can be
/// `bf16`, and `colmajor`.
pub fn top_k(
    device: &Device,
    clock: &mut Clock,
    shape: Shape,
    k: usize,
    kinds: &[&str],
) -> Result<()> {
    ensure!(shape.1 > 0, "a row has at least one column");
    let mut keys = random(shape.0 * shape.1, f32::random);
    for &kind in kinds {
        let key: fn(f32, usize) -> f32 = match kind {
            "ascending" => |_, col| col as f32,
            "descending" => |_, col| -(col as f32),
            "equal" => |_, _| 1.0,
            "ties" => |normal, _| (normal.to_bits() % 50) as f32,
            "bf16" | "colmajor" => continue,
            _ => bail!("there is no such kind of row"),
        };
        keys.par_iter_mut().enumerate().for_each(|(i, it)| *it = key(*it, i % shape.1));
    }
    let is_col_major = kinds.contains(&"colmajor");
    if kinds.contains(&"bf16") {
        let keys: Vec<_> = keys.into_par_iter().map(bf16::from_f32).collect();
        return time(device, clock, (shape, &keys), k, is_col_major);
    }
    time(device, clock, (shape, &keys), k, is_col_major)
}

fn time<T: Sortable + PartialOrd + Sync>(
    device: &Device,
    clock: &mut Clock,
    (shape @ (rows, cols), keys): (Shape, &[T]),
    k: usize,
    is_col_major: bool,
) -> Result<()> {
    let mut src = Matrix::from_slice(device, shape, keys)?;
    if is_col_major {
        src = src.t().to_matrix()?.into_transposed();
    }
    let mut values = Matrix::zeros(device, (rows, k))?;
    let mut positions = Matrix::<i64>::zeros(device, (rows, k))?;
    let call = || src.top_k_into(Direction::Descending, &mut values, &mut positions);
    clock.time(size_of_val(keys), call)?;
    if clock.checks() && k > 0 {
        let (values, positions) = (values.to_vec()?, positions.to_vec()?);
        let results = values.par_chunks(k).zip(positions.par_chunks(k));
        let wrong = keys.par_chunks(cols).zip(results).position_any(|(row, it)| !is_top(row, it));
        ensure!(wrong.is_none(), "row {wrong:?} is wrong");
    }
    Ok(())
}

/// Whether the results are from the row and in order, and no other key comes before the last of them.
fn is_top<T: PartialOrd + Copy>(row: &[T], (values, positions): (&[T], &[i64])) -> bool {
    let results = Vec::from_iter(values.iter().zip(positions.iter().map(|&it| it as usize)));
    let precedes = |a: (&T, usize), b: (&T, usize)| a.0 > b.0 || a.0 == b.0 && a.1 < b.1;
    let last = results[results.len() - 1];
    results.iter().all(|&(value, position)| row.get(position) == Some(value))
        && results.is_sorted_by(|&a, &b| precedes(a, b))
        && row.iter().zip(0..).filter(|&key| precedes(key, last)).count() == results.len() - 1
}
