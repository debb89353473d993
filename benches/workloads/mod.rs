//! The work that the benchmarks time, all through the public API.

// No benchmark uses all of it.
#![allow(dead_code)]

mod arena;
pub mod cases;
mod clock;
mod count;
mod draw;
mod experts;
pub mod fetch;
mod order;
mod scatter;
mod search;
mod select;
mod tables;
mod train;
mod transfer;

use anyhow::{Result, ensure};
use cumat::{Align, Indices, Matrix, Order, PackPlan, Scan, Shape, Summable};

pub use arena::{Arena, Element, Placement};
pub use clock::{Clock, Timing};

/// Gathers `rows` random rows from a table of this shape.
pub fn gather<T: Element>(
    arena: &mut Arena<T>,
    clock: &mut Clock,
    table: Shape,
    rows: usize,
    [from, to]: [Placement; 2],
) -> Result<()> {
    let picks = arena.random_indices(rows, table.0);
    let indices = Indices::from_slice(&arena.device, &picks)?;
    let (from, to) = (from.layout(table)?, to.layout((rows, table.1))?);
    let (src, mut dst) = (arena.src.with_layout(from)?, arena.dst.with_layout_mut(to)?);
    clock.time(2 * dst.len() * size_of::<T>(), || src.gather_rows_into(&indices, &mut dst))?;
    if clock.checks() {
        arena.check_rows(&arena.dst.with_layout(to)?.to_vec()?, from, &picks)?;
    }
    Ok(())
}

/// Scatters `rows` rows to distinct random rows of a table of this shape.
pub fn scatter<T: Element>(
    arena: &mut Arena<T>,
    clock: &mut Clock,
    table: Shape,
    rows: usize,
) -> Result<()> {
    let picks = distinct_indices(rows, table.0);
    let indices = Indices::from_slice(&arena.device, &picks)?;
    let src = arena.src.with_layout(Placement::DENSE.layout((rows, table.1))?)?;
    let mut dst = Matrix::zeros(&arena.device, table)?;
    clock.time(2 * src.len() * size_of::<T>(), || dst.scatter_rows(&indices, &src))?;
    if clock.checks() {
        ensure!(
            dst.gather_rows(&indices)?.to_vec()? == arena.values[..src.len()],
            "a row is wrong"
        );
    }
    Ok(())
}

fn distinct_indices(len: usize, rows: usize) -> Vec<i64> {
    let mut picks = Vec::from_iter(0..rows as i64);
    fastrand::Rng::with_seed(0).shuffle(&mut picks);
    picks.truncate(len);
    picks
}

/// Copies a matrix. Between dense matrices of one order this is the driver's copy: the limit.
pub fn copy<T: Element>(
    arena: &mut Arena<T>,
    clock: &mut Clock,
    shape: Shape,
    [from, to]: [Placement; 2],
) -> Result<()> {
    let mut turns = arena.turns(from.layout(shape)?, to.layout(shape)?);
    clock.time(2 * shape.0 * shape.1 * size_of::<T>(), || {
        let (from, to) = turns.next()?;
        arena.dst.with_layout_mut(to)?.copy_from(&arena.src.with_layout(from)?)
    })
}

/// Copies the transpose of a row-major matrix of this shape into another.
pub fn transpose<T: Element>(arena: &mut Arena<T>, clock: &mut Clock, shape: Shape) -> Result<()> {
    let ((rows, cols), dense) = (shape, Placement::DENSE);
    copy(arena, clock, (cols, rows), [Placement { order: Order::ColMajor, ..dense }, dense])?;
    if clock.checks() {
        let found = arena.dst.cols(..rows * cols)?.to_vec()?;
        for (col, found) in found.chunks(rows).enumerate() {
            let expected = arena.values[col..].iter().step_by(cols).take(rows);
            ensure!(expected.eq(found), "column {col} is wrong");
        }
    }
    Ok(())
}

/// Takes prefix sums. Only a forward, inclusive scan of a dense matrix can be checked.
pub fn scan<T: Element + Summable + Into<f64>>(
    arena: &mut Arena<T>,
    clock: &mut Clock,
    shape: Shape,
    scan: Scan,
    [from, to]: [Placement; 2],
) -> Result<()> {
    let mut turns = arena.turns(from.layout(shape)?, to.layout(shape)?);
    clock.time(2 * shape.0 * shape.1 * size_of::<T>(), || {
        let (from, to) = turns.next()?;
        arena.src.with_layout(from)?.prefix_sum_into(scan, &mut arena.dst.with_layout_mut(to)?)
    })?;
    if clock.checks() {
        let sums = arena.dst.with_layout(to.layout(shape)?)?.to_vec()?;
        let tolerance = if size_of::<T>() == 2 { 1e-2 } else { 1e-4 };
        let is_down = scan == Scan::down_cols();
        let mut exact = vec![0.0; if is_down { shape.1 } else { shape.0 }];
        for (i, (&sum, &term)) in sums.iter().zip(&arena.values).enumerate() {
            let exact = &mut exact[if is_down { i % shape.1 } else { i / shape.1 }];
            *exact += term.into();
            ensure!((sum.into() - *exact).abs() <= tolerance * *exact, "sum {i} is wrong");
        }
    }
    Ok(())
}

/// Packs separately allocated parts with no gaps, by a plan that is reused.
pub fn pack<T: Element>(arena: &mut Arena<T>, clock: &mut Clock, shapes: &[Shape]) -> Result<()> {
    let parts = arena.parts(shapes)?;
    let plan = PackPlan::new(&arena.device, shapes, Align::NONE)?;
    let mut dst = arena.dst.cols_mut(..plan.packed_len())?;
    clock.time(2 * dst.len() * size_of::<T>(), || plan.pack_into(&parts, &mut dst))?;
    if clock.checks() {
        ensure!(dst.to_vec()? == arena.values[..plan.packed_len()], "the packed buffer is wrong");
    }
    Ok(())
}

/// Joins separately allocated parts of these widths, side by side.
pub fn concat_cols<T: Element>(
    arena: &mut Arena<T>,
    clock: &mut Clock,
    rows: usize,
    widths: &[usize],
) -> Result<()> {
    let parts = arena.parts(&widths.iter().map(|&width| (rows, width)).collect::<Vec<_>>())?;
    let cols = widths.iter().sum();
    let mut dst = arena.dst.with_layout_mut(Placement::DENSE.layout((rows, cols))?)?;
    clock.time(2 * dst.len() * size_of::<T>(), || cumat::concat_cols_into(&parts, &mut dst))?;
    if clock.checks() {
        for (row, found) in dst.to_vec()?.chunks(cols).enumerate() {
            let mut first = 0;
            for &width in widths {
                let expected = &arena.values[first * rows + row * width..][..width];
                ensure!(&found[first..first + width] == expected, "row {row} is wrong");
                first += width;
            }
        }
    }
    Ok(())
}
