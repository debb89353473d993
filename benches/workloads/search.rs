//! Searches of sorted rows, and draws from rows of weights.

use anyhow::{Result, ensure};
use cumat::{Matrix, Shape, Side};
use fastrand::Rng;
use rayon::prelude::*;

use super::{Arena, Clock, Placement};

fn uniforms(arena: &Arena<f32>, shape: Shape) -> Result<(Vec<f32>, Matrix<f32>)> {
    let mut rng = Rng::with_seed(1);
    let values = Vec::from_iter((0..shape.0 * shape.1).map(|_| rng.f32()));
    let matrix = Matrix::from_slice(&arena.device, shape, &values)?;
    Ok((values, matrix))
}

/// Looks for `queries` random values in each sorted row. It counts their bytes and the results'.
pub fn search(
    arena: &Arena<f32>,
    clock: &mut Clock,
    shape @ (rows, cols): Shape,
    queries: usize,
) -> Result<()> {
    ensure!(cols > 0, "a row has at least one column");
    let mut items = arena.src.with_layout(Placement::DENSE.layout(shape)?)?.to_vec()?;
    items.par_chunks_mut(cols).for_each(|row| row.sort_unstable_by(f32::total_cmp));
    let sorted = Matrix::from_slice(&arena.device, shape, &items)?;
    let (host_values, values) = uniforms(arena, (rows, queries))?;
    let mut dst = Matrix::zeros(&arena.device, values.shape())?;
    let bytes = dst.len() * (size_of::<f32>() + size_of::<i64>());
    clock.time(bytes, || sorted.search_sorted_into(&values, Side::Left, &mut dst))?;
    if clock.checks() {
        for (i, (found, value)) in dst.to_vec()?.into_iter().zip(host_values).enumerate() {
            let expected = items[i / queries * cols..][..cols].partition_point(|&it| it < value);
            ensure!(found == expected as i64, "position {i} is wrong");
        }
    }
    Ok(())
}

/// Draws once from each row. It counts the bytes of the weights, which must be read once.
pub fn sample(arena: &Arena<f32>, clock: &mut Clock, shape @ (rows, cols): Shape) -> Result<()> {
    let weights = arena.src.with_layout(Placement::DENSE.layout(shape)?)?;
    let (host_uniforms, uniforms) = uniforms(arena, (rows, 1))?;
    let mut dst = Matrix::zeros(&arena.device, uniforms.shape())?;
    clock.time(weights.len() * size_of::<f32>(), || weights.sample_into(&uniforms, &mut dst))?;
    if clock.checks() {
        let sum = |terms: &[f32]| terms.iter().copied().map(f64::from).sum::<f64>();
        for (i, (pick, uniform)) in dst.to_vec()?.into_iter().zip(host_uniforms).enumerate() {
            let (row, pick) = (&arena.values[i * cols..][..cols], pick as usize);
            ensure!(pick < cols, "row {i} has no draw");
            let [start, end] = [pick, pick + 1].map(|len| sum(&row[..len]) / sum(row));
            ensure!((start - 2e-4..end + 2e-4).contains(&uniform.into()), "draw {i} is wrong");
        }
    }
    Ok(())
}
