//! Rows and columns written to, or combined with, a table of zeros on the device.

use cumat::{Gradient, Lenient, bf16, op};

use super::prelude::*;

/// The table has `picks.limit` rows.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Scatter {
    pub src: Operand,
    pub picks: Picks,
    pub lookup: Lookup,
}

impl Workload for Scatter {
    fn bytes(&self) -> usize {
        2 * self.src.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (picks, cols) = (self.picks, self.src.shape.1);
        let list = self.lookup.list(device, picks)?;
        with_any!(self.src.element, |T| {
            let mut src = Buffer::<T>::of(device, self.src)?;
            let mut table = Matrix::zeros(device, (picks.limit, cols))?;
            job!(|step| {
                let src = src.next()?;
                match step {
                    Reuse | Allocate => list.with(|at| table.scatter_rows(at, &src))?,
                    Check => {
                        let zeros = bytemuck::zeroed_vec(table.len());
                        let expected = scattered(zeros, cols, &picks.host(), &src.to_vec()?);
                        check_equal(&table.to_vec()?, &expected)?;
                    }
                }
            })
        })
    }
}

/// The table has `picks.limit` rows.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct ScatterAdd {
    pub src: Operand,
    pub picks: Picks,
    pub lookup: Lookup,
}

impl Workload for ScatterAdd {
    fn accumulates(&self) -> bool {
        true
    }

    fn bytes(&self) -> usize {
        3 * self.src.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (picks, list) = (self.picks, self.lookup.list(device, self.picks)?);
        with_number!(self.src.element, |T| {
            let mut src = Buffer::<T>::of(device, self.src)?;
            let mut table = Matrix::<T>::zeros(device, (picks.limit, self.src.shape.1))?;
            job!(|step| {
                let src = src.next()?;
                match step {
                    Reuse | Allocate => {
                        list.with(|at| table.scatter_add_rows(at, &src, 1u8.into()))?
                    }
                    Check => {
                        let pairs = picks.host().into_iter().map(|pick| pick as usize).enumerate();
                        let exact = summed(table.shape(), &src.to_vec()?, pairs);
                        check_sums(&table.to_vec()?, &exact)?;
                    }
                }
            })
        })
    }
}

/// A step of SGD on a `bf16` table of `picks.limit` rows, which is rounded stochastically or to the nearest.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct HalfUpdate {
    pub src: Operand,
    pub picks: Picks,
    pub is_stochastic: bool,
}

impl Workload for HalfUpdate {
    fn accumulates(&self) -> bool {
        true
    }

    fn bytes(&self) -> usize {
        3 * self.src.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let Self { picks, is_stochastic, .. } = *self;
        let (src, list) = (self.src.matrix::<bf16>(device)?, picks.matrix(device)?);
        let mut table = Matrix::<bf16>::zeros(device, (picks.limit, src.ncols()))?;
        let mut state = Matrix::zeros(device, (1, 2))?;
        job!(|step| match (step, Gradient::of_gather(&src)) {
            (Reuse | Allocate, gradient) if is_stochastic => {
                table.add_gradient(&list, gradient.rounded_stochastically(&mut state), 1.0)?;
            }
            (Reuse | Allocate, gradient) => table.add_gradient(&list, gradient, 1.0)?,
            (Check, _) => {
                let pairs = picks.host().into_iter().map(|pick| pick as usize).enumerate();
                let (found, exact) =
                    (table.to_vec()?, summed(table.shape(), &src.to_vec()?, pairs));
                let is_far = |(found, exact): (&bf16, &f64)| {
                    (found.to_f64() - exact).abs() > exact.abs() * bf16::EPSILON.to_f64() + 1e-5
                };
                ensure!(!found.iter().zip(&exact).any(is_far), "a sum is wrong");
            }
        })
    }
}

/// The largest of the rows for each of `picks.limit`. Each call first fills the table with zeros, since one that
/// already held the results would need no writes.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct ScatterMax {
    pub src: Operand,
    pub picks: Picks,
}

impl Workload for ScatterMax {
    fn bytes(&self) -> usize {
        let (table, touched) = (self.picks.limit, self.picks.limit.min(self.picks.len));
        self.src.bytes() + (table + 2 * touched) * self.src.row_bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (picks, list) = (self.picks, self.picks.matrix(device)?);
        with_castable!(self.src.element, |T| {
            let mut src = Buffer::<T>::of(device, self.src)?;
            let mut table = Matrix::<T>::zeros(device, (picks.limit, self.src.shape.1))?;
            job!(|step| {
                let src = src.next()?;
                match step {
                    Reuse | Allocate => {
                        table.fill(T::near(0.0))?;
                        table.scatter_reduce_rows(&Lenient::new(&list)?, &src, op::Max)?;
                    }
                    Check => {
                        let (mut expected, cols) = (vec![T::near(0.0); table.len()], src.ncols());
                        for (row, pick) in src.to_vec()?.chunks(cols).zip(picks.host()) {
                            let pairs = expected[pick as usize * cols..].iter_mut().zip(row);
                            pairs
                                .filter(|(old, new)| **new > **old)
                                .for_each(|(old, new)| *old = *new);
                        }
                        check_equal(&table.to_vec()?, &expected)?;
                    }
                }
            })
        })
    }
}

/// Columns of `f32`. The table has `picks.limit` columns.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct ScatterCols {
    pub src: Operand,
    pub picks: Picks,
}

impl Workload for ScatterCols {
    fn bytes(&self) -> usize {
        2 * self.src.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (src, list) = (self.src.matrix::<f32>(device)?, self.picks.matrix(device)?);
        let mut table = Matrix::zeros(device, (src.nrows(), self.picks.limit))?;
        job!(|step| match step {
            Reuse | Allocate => table.scatter_cols(&Lenient::new(&list)?, &src)?,
            Check => {
                let (values, picks) = (src.to_vec()?, list.to_vec()?);
                let written = |row| scattered(vec![0.0; table.ncols()], 1, &picks, row);
                let expected = Vec::from_iter(values.chunks(src.ncols()).flat_map(written));
                check_equal(&table.to_vec()?, &expected)?;
            }
        })
    }
}

/// Copies as many random rows as `src` has, over random rows of itself or of another such matrix.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct CopyRows {
    pub src: Operand,
    pub is_within: bool,
}

impl Workload for CopyRows {
    fn accumulates(&self) -> bool {
        self.is_within
    }

    fn bytes(&self) -> usize {
        2 * self.src.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let Self { src: operand @ Operand { shape: (rows, cols), .. }, is_within } = *self;
        let both = Picks::uniform(2 * rows, rows).matrix(device)?;
        let (to, from) = (both.cols(..rows)?.to_matrix()?, both.cols(rows..)?.to_matrix()?);
        with_any!(operand.element, |T| {
            let src = operand.matrix::<T>(device)?;
            let mut table = src.to_matrix()?;
            job!(|step| match step {
                Reuse | Allocate if is_within => {
                    table.copy_rows_within(&Lenient::new(&to)?, &Lenient::new(&from)?)?;
                }
                Reuse | Allocate => {
                    table.copy_rows(&Lenient::new(&to)?, &src, &Lenient::new(&from)?)?;
                }
                Check => {
                    let moved = gathered(&src.to_vec()?, cols, &from.to_vec()?);
                    let expected = scattered(src.to_vec()?, cols, &to.to_vec()?, &moved);
                    check_equal(&table.to_vec()?, &expected)?;
                }
            })
        })
    }
}
