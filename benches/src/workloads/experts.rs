//! A mixture of experts: tokens to their experts, and back.

use cumat::{Bags, Blocks, bf16};
use fastrand::Rng;
use rayon::prelude::*;

use super::prelude::*;

/// Each token has `choices` distinct experts of `experts`, drawn uniformly.
#[derive(Clone, Copy, Serialize)]
pub struct Layer {
    pub tokens: Operand,
    pub choices: usize,
    pub experts: usize,
}

impl Layer {
    fn ids(self) -> Result<Vec<i64>> {
        ensure!((1..=self.experts).contains(&self.choices), "a token has 1..=E experts");
        let (mut rng, mut all) = (Rng::with_seed(2), Vec::from_iter(0..self.experts as i64));
        // Each token takes the first steps of a shuffle.
        let pick = |choice: usize| {
            let at = choice % self.choices;
            all.swap(at, rng.usize(at..self.experts));
            all[at]
        };
        Ok((0..self.tokens.shape.0 * self.choices).map(pick).collect())
    }

    /// Each token is read or written once, and so is each of its copies.
    fn bytes(self) -> usize {
        (1 + self.choices) * self.tokens.bytes()
    }
}

/// From the experts' ids: the offsets, the inverse, and the rows in the experts' order.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Dispatch {
    pub layer: Layer,
}

impl Workload for Dispatch {
    fn bytes(&self) -> usize {
        self.layer.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let Layer { tokens: operand, choices, experts } = self.layer;
        let (len, cols) = operand.shape;
        let ids = Matrix::from_slice(device, (len, choices), &self.layer.ids()?)?;
        let mut order = Matrix::zeros(device, (1, ids.len()))?;
        let mut inverse = Matrix::zeros(device, ids.shape())?;
        let mut bags = Bags::uniform(device, experts, 0)?;
        with_any!(operand.element, |T| {
            let mut tokens = Buffer::<T>::of(device, operand)?;
            let mut rows = Matrix::zeros(device, (ids.len(), cols))?;
            job!(|step| {
                let tokens = tokens.next()?;
                match step {
                    Reuse => {
                        tokens.dispatch_rows_into(
                            &ids,
                            &mut rows,
                            &mut order,
                            &mut inverse,
                            &mut bags,
                        )?;
                    }
                    Allocate => _ = tokens.dispatch_rows(&ids, experts)?,
                    Check => {
                        let ids = ids.to_vec()?;
                        let (order, places) = order_and_inverse(&ids, experts);
                        check_equal(&inverse.to_vec()?, &places)?;
                        check_equal(&bags.offsets().to_vec()?, &offsets(&ids, experts))?;
                        let picks =
                            Vec::from_iter(order.iter().map(|choice| choice / choices as i64));
                        check_equal(&rows.to_vec()?, &gathered(&tokens.to_vec()?, cols, &picks))?;
                    }
                }
            })
        })
    }
}

/// The same, with each expert's rows rounded up to whole blocks.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct DispatchBlocks {
    pub layer: Layer,
    pub block: usize,
}

impl DispatchBlocks {
    fn blocks(self) -> usize {
        Blocks::most(self.layer.tokens.shape.0 * self.layer.choices, self.layer.experts, self.block)
    }
}

impl Workload for DispatchBlocks {
    /// The padding is written too.
    fn bytes(&self) -> usize {
        self.layer.tokens.bytes() + self.blocks() * self.block * self.layer.tokens.row_bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (Self { layer: Layer { tokens: operand, choices, experts }, block }, count) =
            (*self, self.blocks());
        let ids = Matrix::from_slice(device, (operand.shape.0, choices), &self.layer.ids()?)?;
        let (mut order, mut inverse) =
            (Matrix::zeros(device, (1, count * block))?, ids.to_matrix()?);
        let (mut bags, mut owners) =
            (Bags::uniform(device, experts, 0)?, Matrix::<i64>::zeros(device, (1, count))?);
        with_any!(operand.element, |T| {
            let (tokens, mut rows) = (
                operand.matrix::<T>(device)?,
                Matrix::zeros(device, (order.len(), operand.shape.1))?,
            );
            job!(|step| match step {
                Reuse | Allocate => {
                    let blocks = &mut Blocks::new(block, &mut bags, &mut owners);
                    tokens.dispatch_rows_into(&ids, &mut rows, &mut order, &mut inverse, blocks)?;
                }
                Check => {
                    let (places, owners, cols) =
                        (inverse.to_vec()?, owners.to_vec()?, tokens.ncols());
                    check_equal(
                        &Vec::from_iter(places.iter().map(|&it| owners[it as usize / block])),
                        &ids.to_vec()?,
                    )?;
                    let picks =
                        Vec::from_iter((0..places.len()).map(|choice| (choice / choices) as i64));
                    check_equal(
                        &gathered(&rows.to_vec()?, cols, &places),
                        &gathered(&tokens.to_vec()?, cols, &picks),
                    )?;
                }
            })
        })
    }
}

/// Rows in the experts' order back into tokens, with `f32` weights.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Combine {
    pub layer: Layer,
}

impl Workload for Combine {
    fn bytes(&self) -> usize {
        self.layer.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let Layer { tokens: operand, choices, experts } = self.layer;
        let (len, cols) = operand.shape;
        let (_, places) = order_and_inverse(&self.layer.ids()?, experts);
        let inverse = Matrix::from_slice(device, (len, choices), &places)?;
        let weights = Operand::f32(inverse.shape()).matrix::<f32>(device)?;
        with_one_of!([Bf16 = bf16, F32 = f32], operand.element, |T| {
            let rows = operand.shaped((places.len(), cols)).matrix::<T>(device)?;
            let mut tokens = Matrix::zeros(device, operand.shape)?;
            job!(|step| match step {
                Reuse => rows.combine_rows_into(&inverse, &weights, &mut tokens)?,
                Allocate => _ = rows.combine_rows(&inverse, &weights)?,
                Check => {
                    let (rows, weights) = (rows.to_vec()?, weights.to_vec()?);
                    let sum = |at: usize| {
                        let (first, col) = (at / cols * choices, at % cols);
                        let value =
                            |it: usize| rows[places[it] as usize * cols + col].widen() as f32;
                        let terms = (first..first + choices).map(|it| weights[it] * value(it));
                        T::near(terms.sum::<f32>().into())
                    };
                    let expected: Vec<_> = (0..tokens.len()).into_par_iter().map(sum).collect();
                    check_equal(&tokens.to_vec()?, &expected)?;
                }
            })
        })
    }
}
