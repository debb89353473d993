//! A recommender's embedding tables, as one matrix: the forward pass, and a whole step of SGD or of Adagrad.

use std::collections::BTreeMap;

use cumat::{Bags, Function, Gradient, Grid, Lenient, Pool};
use cumat_example_kernels::adagrad;

use super::prelude::*;

/// Results are checked in every so many rows.
const CHECKED_STEP: usize = 97;

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Pass {
    Forward,
    /// The forward pass, and a step of SGD.
    Step,
    /// Only the gradient's totals by row.
    Sums,
    /// The forward pass, those totals, and the example's kernel.
    Adagrad,
}

/// `count` equal tables of `f32`, each with an equal share of the picks.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Tables {
    pub pass: Pass,
    pub count: usize,
    pub table: Operand,
    pub picks: Picks,
    pub bag: usize,
    pub learning_rate: f32,
    /// What the Adagrad kernel adds to its divisor.
    pub epsilon: f64,
}

impl Workload for Tables {
    fn accumulates(&self) -> bool {
        matches!(self.pass, Pass::Step | Pass::Adagrad)
    }

    fn bytes(&self) -> usize {
        let (len, bags) = (self.picks.len, self.picks.len / self.bag);
        let rows = match self.pass {
            Pass::Forward | Pass::Sums => len + bags,
            Pass::Step => 3 * len + 2 * bags,
            Pass::Adagrad => 5 * len + 2 * bags,
        };
        rows * self.table.row_bytes()
    }

    fn needs_gpu(&self) -> bool {
        self.pass == Pass::Adagrad
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let work @ Self { pass, learning_rate, .. } = *self;
        let (len, cols) = (work.picks.len, work.table.shape.1);
        let mut tables = cumat::concat_rows(&vec![&work.table.matrix::<f32>(device)?; work.count])?;
        let list = Matrix::from_slice(device, (1, len), &work.picks())?;
        let bags = Bags::uniform(device, len / work.bag, work.bag)?;
        let of_bags = work.gradient().matrix::<f32>(device)?;
        let mut pooled = Matrix::zeros(device, of_bags.shape())?;

        let room = if matches!(pass, Pass::Sums | Pass::Adagrad) { len } else { 0 };
        let mut keys = Matrix::<i64>::zeros(device, (room, 1))?;
        let mut sums = Matrix::<f32>::zeros(device, (room, cols))?;
        let mut found = Matrix::zeros(device, (1, 1))?;
        let mut history = Matrix::<f32>::zeros(device, (tables.nrows(), 1))?;
        let ptx = include_str!("../../../examples/kernels/ptx/adagrad.ptx");
        let update = self.needs_gpu().then(|| Function::load(device, &adagrad, ptx)).transpose()?;

        job!(|step| if step == Check {
            match pass {
                Pass::Forward => work.check_pooled(&pooled)?,
                Pass::Step | Pass::Adagrad => work.check_step(&tables)?,
                Pass::Sums => {
                    work.check_totals(&keys.rows(..found.to_vec()?[0] as usize)?.to_vec()?, &sums)?
                }
            }
        } else {
            let (at, gradient) =
                (&Lenient::new(&list)?, Gradient::of_pooled(&of_bags, &bags, Pool::sum()));
            if pass != Pass::Sums {
                tables.gather_rows_pooled_into(at, &bags, Pool::sum(), &mut pooled)?;
            }
            if pass == Pass::Step {
                tables.add_gradient(at, gradient, -learning_rate)?;
            }
            if matches!(pass, Pass::Sums | Pass::Adagrad) {
                gradient.sum_by_key_into(at, tables.nrows(), &mut keys, &mut sums, &mut found)?;
            }
            if let Some(update) = &update {
                let arguments = (&keys, &sums, &mut tables, &mut history, learning_rate);
                // SAFETY: the keys are distinct, so each warp has a row to itself.
                unsafe { update.launch(Grid::new(len.div_ceil(4), 4 * 32), arguments) }?;
            }
        })
    }
}

impl Tables {
    /// As rows of the one matrix.
    fn picks(self) -> Vec<i64> {
        let mut picks = self.picks.host();
        for (table, picks) in picks.chunks_mut(self.picks.len / self.count).enumerate() {
            picks.iter_mut().for_each(|pick| *pick += (table * self.table.shape.0) as i64);
        }
        picks
    }

    fn gradient(self) -> Operand {
        self.table.shaped((self.picks.len / self.bag, self.table.shape.1))
    }

    /// The rows that are checked, and the gradient's total for each.
    fn totals(self) -> (Vec<i64>, Vec<f64>) {
        let mut bags = BTreeMap::<_, Vec<_>>::new();
        for (at, pick) in self.picks().into_iter().enumerate() {
            if (pick as usize).is_multiple_of(CHECKED_STEP) {
                bags.entry(pick).or_default().push(at / self.bag);
            }
        }
        let pairs =
            bags.values().zip(0..).flat_map(|(bags, to)| bags.iter().map(move |&bag| (bag, to)));
        let totals =
            summed((bags.len(), self.table.shape.1), &self.gradient().host::<f32>(), pairs);
        (bags.into_keys().collect(), totals)
    }

    fn check_pooled(self, pooled: &Matrix<f32>) -> Result<()> {
        let (checked, picks) =
            (Vec::from_iter((0..pooled.nrows()).step_by(CHECKED_STEP)), self.picks.host());
        let bags = picks.chunks(self.bag).step_by(CHECKED_STEP).zip(0..);
        let pairs = bags.flat_map(|(picks, to)| picks.iter().map(move |&pick| (pick as usize, to)));
        let exact = summed((checked.len(), pooled.ncols()), &self.table.host::<f32>(), pairs);
        check_sums(&pooled.gather_rows(&checked)?.to_vec()?, &exact)
    }

    fn check_totals(self, keys: &[i64], sums: &Matrix<f32>) -> Result<()> {
        let (rows, totals) = self.totals();
        let places = Vec::from_iter(rows.iter().map(|row| keys.partition_point(|key| key < row)));
        check_sums(&sums.gather_rows(&places)?.to_vec()?, &totals)
    }

    /// The first step takes a multiple of each row's total from it.
    fn check_step(self, tables: &Matrix<f32>) -> Result<()> {
        let ((rows, totals), (len, cols)) = (self.totals(), self.table.shape);
        let (before, after) = (self.table.host::<f32>(), tables.gather_rows(&rows)?.to_vec()?);
        for ((&row, total), after) in rows.iter().zip(totals.chunks(cols)).zip(after.chunks(cols)) {
            let mut rate = f64::from(self.learning_rate);
            if self.pass == Pass::Adagrad {
                let mean_square = total.iter().map(|sum| sum * sum).sum::<f64>() / cols as f64;
                rate /= mean_square.sqrt() + self.epsilon;
            }
            let is_right = |col: usize| {
                let exact = f64::from(before[row as usize % len * cols + col]) - rate * total[col];
                (f64::from(after[col]) - exact).abs() <= 1e-5 * (1.0 + exact.abs())
            };
            ensure!((0..cols).all(is_right), "row {row} is wrong");
        }
        Ok(())
    }
}
