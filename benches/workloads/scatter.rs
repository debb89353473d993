//! Rows written or added by lenient indices on the device, about which nothing can be kept between calls.

use anyhow::{Result, bail, ensure};
use cumat::{Lenient, Matrix, Shape};

use super::{Arena, Clock, Placement, distinct_indices, train};

/// `len` indices under `rows` that are `distinct`, `uniform`, `zipf` or `equal`.
fn picks(arena: &mut Arena<f32>, kind: &str, len: usize, rows: usize) -> Result<Vec<i64>> {
    Ok(match kind {
        "distinct" => distinct_indices(len, rows),
        "uniform" => arena.random_indices(len, rows),
        "zipf" => train::zipf_indices(len, rows),
        "equal" => vec![rows as i64 / 2; len],
        _ => bail!("indices are distinct, uniform, zipf or equal"),
    })
}

/// Writes the rows of a matrix of this shape into a table that is four times as long.
pub fn write(arena: &mut Arena<f32>, clock: &mut Clock, shape: Shape, kind: &str) -> Result<()> {
    let (len, cols) = shape;
    let picks = picks(arena, kind, len, 4 * len)?;
    let list = Matrix::from_slice(&arena.device, (1, len), &picks)?;
    let src = arena.src.with_layout(Placement::DENSE.layout(shape)?)?;
    let mut table = Matrix::zeros(&arena.device, (4 * len, cols))?;
    clock.time(2 * src.len() * size_of::<f32>(), || {
        table.scatter_rows(&Lenient::new(&list)?, &src)
    })?;
    if clock.checks() {
        let mut expected = vec![0.0; table.len()];
        for (row, &pick) in arena.values.chunks(cols).zip(&picks) {
            expected[pick as usize * cols..][..cols].copy_from_slice(row);
        }
        ensure!(table.to_vec()? == expected, "a row is wrong");
    }
    Ok(())
}

/// Adds them to a table whose length is typical of their width.
pub fn add(arena: &mut Arena<f32>, clock: &mut Clock, shape: Shape, kind: &str) -> Result<()> {
    let (len, cols) = shape;
    let rows = match cols {
        ..16 => 1 << 16,
        16..64 => 1 << 17,
        64..768 => 1 << 20,
        _ => 50_257,
    };
    let picks = picks(arena, kind, len, rows)?;
    let list = Matrix::from_slice(&arena.device, (1, len), &picks)?;
    let src = arena.src.with_layout(Placement::DENSE.layout(shape)?)?;
    let mut table = Matrix::zeros(&arena.device, (rows, cols))?;
    let add = |table: &mut Matrix<f32>| table.scatter_add_rows(&Lenient::new(&list)?, &src, 1.0);
    if clock.checks() {
        add(&mut table)?;
        train::check_sums(&table, &arena.values, &picks)?;
    }
    clock.time(3 * src.len() * size_of::<f32>(), || add(&mut table))
}
