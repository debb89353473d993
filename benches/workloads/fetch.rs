//! Work over PCIe. Each call starts from a fresh slice of indices, and waits for its rows.

use anyhow::{Result, ensure};
use cumat::{CachedTable, HostMatrix, Matrix, Shape};

use super::{Arena, Clock, Placement};

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    PageLocked,
    Pageable,
    /// A tenth of the rows are on the device, and draw nine tenths of the lookups.
    Cached,
}

/// The table in page-locked memory, and room on the device for `rows` of its rows.
fn pools(arena: &Arena<f32>, table: Shape, rows: usize) -> Result<(HostMatrix<f32>, Matrix<f32>)> {
    let mut host = HostMatrix::zeros(&arena.device, table)?;
    host.copy_from(&arena.src.with_layout(Placement::DENSE.layout(table)?)?)?;
    Ok((host, Matrix::zeros(&arena.device, (rows, table.1))?))
}

/// Gathers `rows` random rows from host memory.
pub fn fetch(
    arena: &mut Arena<f32>,
    clock: &mut Clock,
    table: Shape,
    rows: usize,
    source: Source,
) -> Result<()> {
    let mut picks = arena.random_indices(rows, table.0);
    let (host, mut dst) = pools(arena, table, rows)?;
    let bytes = dst.len() * size_of::<f32>();
    clock.time_limit(|| dst.copy_from(&host.rows(..rows)?).and_then(|()| dst.wait()))?;
    match source {
        Source::PageLocked => {
            clock.time(bytes, || {
                host.gather_rows_into(&picks, &mut dst).and_then(|()| dst.wait())
            })?;
        }
        Source::Pageable => {
            let table = &arena.values[..table.0 * table.1];
            clock.time(bytes, || {
                dst.gather_rows_from_slice(table, &picks).and_then(|()| dst.wait())
            })?;
        }
        Source::Cached => {
            for (pick, tenth) in picks.iter_mut().zip(arena.random_indices(rows, 10)) {
                let cold = if tenth == 0 { 1 + *pick % 9 } else { 0 };
                *pick = (*pick / 10 * 10 + cold).min(table.0 as i64 - 1);
            }
            let mut cached = CachedTable::new(host);
            cached.set_hot_rows(&Vec::from_iter((0..table.0).step_by(10)))?;
            clock.time(bytes, || {
                cached.gather_rows_into(&picks, &mut dst).and_then(|()| dst.wait())
            })?;
        }
    }
    if clock.checks() {
        arena.check_rows(&dst.to_vec()?, Placement::DENSE.layout(table)?, &picks)?;
    }
    Ok(())
}

/// Scatters `rows` rows from the device to distinct random rows of host memory.
pub fn fetch_back(
    arena: &mut Arena<f32>,
    clock: &mut Clock,
    table: Shape,
    rows: usize,
) -> Result<()> {
    let picks = super::distinct_indices(rows, table.0);
    let (mut host, mut src) = pools(arena, table, rows)?;
    src.copy_from(&host.rows(..rows)?)?;
    clock.time_limit(|| host.rows_mut(..rows)?.copy_from(&src).and_then(|()| host.wait()))?;
    clock.time(src.len() * size_of::<f32>(), || {
        host.scatter_rows(&picks, &src).and_then(|()| host.wait())
    })?;
    if clock.checks() {
        for (row, &pick) in arena.values.chunks(table.1).zip(&picks) {
            ensure!(
                &host.as_slice()?[pick as usize * table.1..][..table.1] == row,
                "row {pick} is wrong"
            );
        }
    }
    Ok(())
}
