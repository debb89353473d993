//! A mixture of experts: tokens to their experts, and back.

use anyhow::{Result, ensure};
use cumat::{Bags, Device, Matrix, Shape, bf16};
use fastrand::Rng;
use rayon::prelude::*;

use super::Clock;
use super::order::{Key, random};

/// Tokens of normal `bf16`s, each with `choices` distinct experts of `experts`, drawn uniformly.
#[derive(Clone, Copy)]
pub struct Layer {
    pub tokens: Shape,
    pub choices: usize,
    pub experts: usize,
}

impl Layer {
    fn ids(self) -> Result<Vec<i64>> {
        let Self { tokens: (len, cols), choices, experts } = self;
        ensure!(
            cols > 0 && (1..=experts).contains(&choices),
            "a token has columns, and 1..=E experts"
        );
        let rng = &mut Rng::with_seed(2);
        let mut draw = |_| {
            let mut ids = rng.choose_multiple(0..experts as i64, choices);
            rng.shuffle(&mut ids);
            ids
        };
        Ok((0..len).flat_map(&mut draw).collect())
    }

    /// Each token is read or written once, and so is each of its copies.
    fn bytes(self) -> usize {
        (1 + self.choices) * self.tokens.0 * self.tokens.1 * size_of::<bf16>()
    }
}

/// The choice at each place, and the place of each choice.
fn order_and_inverse(ids: &[i64]) -> (Vec<usize>, Vec<i64>) {
    let (mut order, mut inverse) = (Vec::from_iter(0..ids.len()), vec![0; ids.len()]);
    order.sort_by_key(|&choice| ids[choice]);
    order.iter().zip(0..).for_each(|(&choice, place)| inverse[choice] = place);
    (order, inverse)
}

/// From the experts' ids: the offsets, the inverse, and the rows in the experts' order.
pub fn dispatch(device: &Device, clock: &mut Clock, layer: Layer) -> Result<()> {
    let (Layer { tokens: shape @ (len, cols), choices, .. }, ids) = (layer, layer.ids()?);
    let values = random(len * cols, bf16::random);
    let tokens = Matrix::from_slice(device, shape, &values)?;
    let experts = Matrix::from_slice(device, (len, choices), &ids)?;
    let mut rows = Matrix::zeros(device, (ids.len(), cols))?;
    let mut order = Matrix::zeros(device, (1, ids.len()))?;
    let mut inverse = Matrix::zeros(device, experts.shape())?;
    let mut bags = Bags::uniform(device, layer.experts, 0)?;
    clock.time(layer.bytes(), || {
        tokens.dispatch_rows_into(&experts, &mut rows, &mut order, &mut inverse, &mut bags)
    })?;
    if clock.checks() {
        let (order, places) = order_and_inverse(&ids);
        ensure!(inverse.to_vec()? == places, "the inverse is wrong");
        let offset = |expert| order.partition_point(|&choice| ids[choice] < expert) as i64;
        let offsets = Vec::from_iter((0..=layer.experts as i64).map(offset));
        ensure!(bags.offsets().to_vec()? == offsets, "an offset is wrong");
        let is_wrong =
            |(row, &choice): (&[bf16], &usize)| row != &values[choice / choices * cols..][..cols];
        let wrong = rows.to_vec()?.par_chunks(cols).zip(&order).position_any(is_wrong);
        ensure!(wrong.is_none(), "row {wrong:?} is wrong");
    }
    Ok(())
}

/// Rows in the experts' order back into tokens, with `f32` weights.
pub fn combine(device: &Device, clock: &mut Clock, layer: Layer) -> Result<()> {
    let (Layer { tokens: shape @ (len, cols), choices, .. }, ids) = (layer, layer.ids()?);
    let (values, scales) = (random(ids.len() * cols, bf16::random), random(ids.len(), Rng::f32));
    let (_, places) = order_and_inverse(&ids);
    let rows = Matrix::from_slice(device, (ids.len(), cols), &values)?;
    let inverse = Matrix::from_slice(device, (len, choices), &places)?;
    let weights = Matrix::from_slice(device, (len, choices), &scales)?;
    let mut tokens = Matrix::zeros(device, shape)?;
    clock.time(layer.bytes(), || rows.combine_rows_into(&inverse, &weights, &mut tokens))?;
    if clock.checks() {
        let sum = |token: usize, col: usize| {
            let term = |it: usize| scales[it] * values[places[it] as usize * cols + col].to_f32();
            bf16::from_f32((token * choices..(token + 1) * choices).map(term).sum())
        };
        let is_wrong =
            |(token, row): (usize, &[bf16])| (0..cols).any(|col| row[col] != sum(token, col));
        let wrong = tokens.to_vec()?.par_chunks(cols).enumerate().position_any(is_wrong);
        ensure!(wrong.is_none(), "token {wrong:?} is wrong");
    }
    Ok(())
}
