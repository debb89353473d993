//! Plain loops, for what candle cannot do. Each downloads its input, and uploads its result.

use candle_core::{Result, Tensor};

fn for_each_row<T: candle_core::WithDType>(
    matrix: &Tensor,
    mut result: impl FnMut(Vec<f32>) -> Vec<T>,
) -> Result<Tensor> {
    let results = matrix.to_vec2()?.into_iter().flat_map(&mut result);
    Tensor::from_iter(results, matrix.device())?.reshape((matrix.dim(0)?, ()))
}

pub fn prefix_sum(terms: &Tensor) -> Result<Tensor> {
    for_each_row(terms, |mut row| {
        (1..row.len()).for_each(|place| row[place] += row[place - 1]);
        row
    })
}

/// The positions of the `k` largest in each row.
pub fn largest(keys: &Tensor, k: usize) -> Result<Tensor> {
    for_each_row(keys, |row| {
        let order = |a: &u32, b: &u32| row[*b as usize].total_cmp(&row[*a as usize]).then(a.cmp(b));
        let mut positions = Vec::from_iter(0..row.len() as u32);
        positions.select_nth_unstable_by(k - 1, order);
        positions.truncate(k);
        positions.sort_unstable_by(order);
        positions
    })
}

pub fn unique(keys: &Tensor) -> Result<Tensor> {
    let mut values = keys.to_vec1::<u32>()?;
    values.sort_unstable();
    values.dedup();
    Tensor::new(values, keys.device())
}

pub fn nonzero(mask: &Tensor) -> Result<Tensor> {
    let places = (0u32..).zip(mask.to_vec1::<u8>()?).filter(|(_, it)| *it != 0);
    Tensor::from_iter(places.map(|(place, _)| place), mask.device())?.unsqueeze(1)
}
