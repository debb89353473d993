//! What each operation means. All take the size, the inputs and the outputs.

use super::grid::Grid;
use super::spec::Size;

/// It keeps every value in range, however often it is applied.
pub const SCALE: f32 = -1.0;

/// Whether a scan goes down columns, is exclusive, and is reversed. It has no other use for `len`.
pub fn scan_options(size: Size) -> [bool; 3] {
    [1, 2, 4].map(|bit| size.len & bit != 0)
}

/// The offsets of `rows + 1` bags, which grow longer.
pub fn bag_offsets(Size { rows, len, .. }: Size) -> Vec<usize> {
    (0..=rows + 1).map(|bag| len * bag.pow(2) / (rows + 1).pow(2)).collect()
}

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

pub fn fill(size: Size, _: &[Grid], dst: &mut [Grid]) {
    dst[0].values.fill(size.len as f64);
}

/// Zeros for a source that is out of range, and nothing for such a destination.
fn move_rows(src: &Grid, from: &[f64], dst: &mut Grid, to: &[f64]) {
    for (&from, &to) in from.iter().zip(to) {
        let Some(to) = dst.find_row(to) else { continue };
        for col in 0..dst.cols {
            dst[(to, col)] = src.find_row(from).map_or(0.0, |from| src[(from, col)]);
        }
    }
}

fn in_order(len: usize) -> Vec<f64> {
    (0..len).map(|row| row as f64).collect()
}

pub fn gather(size: Size, src: &[Grid], dst: &mut [Grid]) {
    move_rows(&src[0], &src[1].values, &mut dst[0], &in_order(size.len));
}

pub fn scatter(size: Size, src: &[Grid], dst: &mut [Grid]) {
    move_rows(&src[0], &in_order(size.len), &mut dst[0], &src[1].values);
}

pub fn copy_rows(_: Size, src: &[Grid], dst: &mut [Grid]) {
    move_rows(&src[0], &src[1].values, &mut dst[0], &src[2].values);
}

pub fn exchange_rows(_: Size, lists: &[Grid], pools: &mut [Grid]) {
    let [ours, theirs] = pools else { unreachable!() };
    move_rows(ours, &lists[0].values, theirs, &lists[1].values);
    move_rows(theirs, &lists[2].values, ours, &lists[3].values);
}

pub fn scatter_add(size: Size, src: &[Grid], dst: &mut [Grid]) {
    for (position, &index) in src[1].values.iter().enumerate() {
        let Some(row) = dst[0].find_row(index) else { continue };
        for col in 0..size.cols {
            dst[0][(row, col)] += f64::from(SCALE) * src[0][(position, col)];
        }
    }
}

/// The weighted sum if there is a third input, and otherwise the mean.
pub fn pool(size: Size, src: &[Grid], dst: &mut [Grid]) {
    let offsets = bag_offsets(size);
    dst[0].set_each(|bag, col| {
        let bag = offsets[bag]..offsets[bag + 1];
        let divisor = src.get(2).map_or(bag.len().max(1) as f64, |_| 1.0);
        let term = |position: usize| {
            let weight = src.get(2).map_or(1.0, |weights| weights.values[position]);
            Some(weight * src[0][(src[0].find_row(src[1].values[position])?, col)])
        };
        bag.filter_map(term).sum::<f64>() / divisor
    });
}

/// In place, if there is no input.
pub fn prefix_sum(size: Size, src: &[Grid], dst: &mut [Grid]) {
    let [is_down, is_exclusive, is_reverse] = scan_options(size);
    let terms = src.first().unwrap_or(&dst[0]).clone();
    let (lines, len) = if is_down { (size.cols, size.rows) } else { (size.rows, size.cols) };
    for line in 0..lines {
        let mut sum = 0.0;
        for step in 0..len {
            let item = if is_reverse { len - 1 - step } else { step };
            let at = if is_down { (item, line) } else { (line, item) };
            dst[0][at] = if is_exclusive { sum } else { sum + terms[at] };
            sum += terms[at];
        }
    }
}

pub fn search_left(_: Size, src: &[Grid], dst: &mut [Grid]) {
    dst[0].set_each(|row, col| {
        src[0].row(row).iter().filter(|&&key| key < src[1][(row, col)]).count() as f64
    });
}

pub fn sample(_: Size, src: &[Grid], dst: &mut [Grid]) {
    dst[0].set_each(|row, col| {
        let weights = src[0].row(row);
        let mut left = src[1][(row, col)] * weights.iter().sum::<f64>();
        let pick = weights.iter().position(|weight| {
            left -= weight;
            left < 0.0
        });
        pick.map_or(-1.0, |pick| pick as f64)
    });
}
