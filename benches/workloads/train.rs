//! The work of a training step: scatter-add, pooled gather, and a pack that casts.

use anyhow::{Result, ensure};
use cumat::{Align, Bags, Indices, Matrix, PackPlan, Pool, Shape, bf16};

use super::{Arena, Clock, Placement};

/// `len` draws from `rows` rows in a random order, of which the `k`th is drawn in proportion to
/// `k^-1.1`.
pub fn zipf_indices(len: usize, rows: usize) -> Vec<i64> {
    let rng = &mut fastrand::Rng::with_seed(0);
    let mut total = 0.0;
    let sums = Vec::from_iter((1..=rows).map(|rank| {
        total += (rank as f64).powf(-1.1);
        total
    }));
    let mut ranked = Vec::from_iter(0..rows as i64);
    rng.shuffle(&mut ranked);
    let draw = |share: f64| ranked[sums.partition_point(|&sum| sum < share * total)];
    (0..len).map(|_| draw(rng.f64())).collect()
}

/// Each call takes its indices from the device anew, so their check and their grouping count.
pub fn scatter_add(
    arena: &mut Arena<f32>,
    clock: &mut Clock,
    shape @ (_, cols): Shape,
    picks: &[i64],
) -> Result<()> {
    let src = arena.src.with_layout(Placement::DENSE.layout((picks.len(), cols))?)?;
    let list = Matrix::from_slice(&arena.device, (1, picks.len()), picks)?;
    let mut table = Matrix::zeros(&arena.device, shape)?;
    let add =
        |table: &mut Matrix<f32>| table.scatter_add_rows(&Indices::from_matrix(&list)?, &src, 1.0);
    if clock.checks() {
        add(&mut table)?;
        check_sums(&table, &arena.values, picks)?;
    }
    clock.time(3 * src.len() * size_of::<f32>(), || add(&mut table))
}

/// `table` must be zeros, to whose rows `picks` the rows of `terms` have been added.
pub fn check_sums(table: &Matrix<f32>, terms: &[f32], picks: &[i64]) -> Result<()> {
    let (mut exact, cols) = (vec![0.0; table.len()], table.ncols());
    for (row, &pick) in terms.chunks(cols).zip(picks) {
        let sums = exact[pick as usize * cols..].iter_mut();
        sums.zip(row).for_each(|(sum, &term)| *sum += f64::from(term));
    }
    ensure!(table.to_vec()?.into_iter().zip(exact).all(is_close), "a sum is wrong");
    Ok(())
}

/// Sums `count` bags of `size` random rows.
pub fn pooled_gather(
    arena: &mut Arena<f32>,
    clock: &mut Clock,
    shape @ (rows, cols): Shape,
    (count, size): (usize, usize),
) -> Result<()> {
    let picks = arena.random_indices(count * size, rows);
    let indices = Indices::from_slice(&arena.device, &picks)?;
    let bags = Bags::from_slice(&arena.device, &Vec::from_iter((0..=count).map(|bag| bag * size)))?;
    let table = arena.src.with_layout(Placement::DENSE.layout(shape)?)?;
    let mut dst = arena.dst.with_layout_mut(Placement::DENSE.layout((count, cols))?)?;
    let bytes = (size + 1) * dst.len() * size_of::<f32>();
    clock.time(bytes, || table.gather_rows_pooled_into(&indices, &bags, Pool::sum(), &mut dst))?;
    if clock.checks() {
        let exact = (0..dst.len()).map(|i| {
            let term = |&pick: &i64| f64::from(arena.values[pick as usize * cols + i % cols]);
            picks[i / cols * size..][..size].iter().map(term).sum()
        });
        ensure!(dst.to_vec()?.into_iter().zip(exact).all(is_close), "a sum is wrong");
    }
    Ok(())
}

/// As [`pack`](super::pack), scaled and cast to `bf16`.
pub fn pack_bf16(arena: &mut Arena<f32>, clock: &mut Clock, shapes: &[Shape]) -> Result<()> {
    const SCALE: f32 = 0.125;
    let parts = arena.parts(shapes)?;
    let plan = PackPlan::<bf16>::new(&arena.device, shapes, Align::NONE)?;
    let mut dst = Matrix::zeros(&arena.device, (1, plan.packed_len()))?;
    clock.time(6 * dst.len(), || plan.pack_scaled_into(&parts, SCALE, &mut dst))?;
    if clock.checks() {
        let expected = arena.values[..dst.len()].iter().map(|value| bf16::from_f32(value * SCALE));
        ensure!(expected.eq(dst.to_vec()?), "the packed buffer is wrong");
    }
    Ok(())
}

fn is_close((found, exact): (f32, f64)) -> bool {
    (f64::from(found) - exact).abs() <= 1e-5 * exact
}
