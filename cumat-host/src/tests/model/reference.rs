//! What several operations mean. A model takes the size, the inputs and the outputs.

use super::grid::Grid;
use super::spec::Size;

/// It keeps every value in range, however often it is applied.
pub const SCALE: f32 = -1.0;

/// Applies `model`, and then [`SCALE`].
pub fn scaled(model: fn(Size, &[Grid], &mut [Grid]), size: Size, src: &[Grid], dst: &mut [Grid]) {
    model(size, src, dst);
    dst.iter_mut().flat_map(|grid| &mut grid.values).for_each(|it| *it *= f64::from(SCALE));
}

/// Applies `model` to the transposes. A list of indices has the same values either way.
pub fn by_cols(model: fn(Size, &[Grid], &mut [Grid]), size: Size, src: &[Grid], dst: &mut [Grid]) {
    dst.iter_mut().for_each(|grid| *grid = grid.t());
    model(size, &Vec::from_iter(src.iter().map(Grid::t)), dst);
    dst.iter_mut().for_each(|grid| *grid = grid.t());
}

/// The elements of all inputs in turn go to all outputs in turn: a copy, a join or a split.
pub fn pour(_: Size, src: &[Grid], dst: &mut [Grid]) {
    let values = src.iter().flat_map(|grid| &grid.values);
    dst.iter_mut().flat_map(|grid| &mut grid.values).zip(values).for_each(|(to, from)| *to = *from);
}

/// Zeros for a source that is out of range, and nothing for such a destination.
pub fn move_rows(src: &Grid, from: &[f64], dst: &mut Grid, to: &[f64]) {
    for (&from, &to) in from.iter().zip(to) {
        let Some(to) = dst.find_row(to) else { continue };
        for col in 0..dst.cols {
            dst[(to, col)] = src.find_row(from).map_or(0.0, |from| src[(from, col)]);
        }
    }
}

pub fn in_order(len: usize) -> Vec<f64> {
    (0..len).map(|row| row as f64).collect()
}
