//! Rows, columns and elements picked from a table on the device.

use cumat::{Lenient, bf16};

use super::copy::scaled;
use super::prelude::*;

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Gather {
    pub table: Operand,
    pub picks: Picks,
    pub lookup: Lookup,
    pub dst: Placement,
}

impl Gather {
    /// `len` uniform picks, into a dense matrix.
    pub fn new(table: Operand, len: usize, lookup: Lookup) -> Self {
        Self { table, picks: Picks::uniform(len, table.shape.0), lookup, dst: Placement::DENSE }
    }
}

impl Workload for Gather {
    fn bytes(&self) -> usize {
        2 * self.picks.len * self.table.row_bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (picks, cols) = (self.picks, self.table.shape.1);
        let rows = self.table.shaped((picks.len, cols)).placed(self.dst);
        let list = self.lookup.list(device, picks)?;
        with_any!(self.table.element, |T| {
            let mut table = Buffer::<T>::random(device, self.table, 1)?;
            let mut dst = Buffer::zeros(device, rows, 1)?;
            job!(|step| match step {
                Reuse =>
                    list.with(|at| table.next()?.gather_rows_into(at, &mut dst.next_mut()?))?,
                Allocate => _ = list.with(|at| table.next()?.gather_rows(at))?,
                Check =>
                    check_equal(&dst.first()?, &gathered(&table.first()?, cols, &picks.host()))?,
            })
        })
    }
}

/// Rows of `f32`, by lenient indices. Those past the table's end give a fill value.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct GatherOr {
    pub table: Operand,
    pub picks: Picks,
}

impl Workload for GatherOr {
    fn bytes(&self) -> usize {
        2 * self.picks.len * self.table.row_bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        const FILL: f32 = -1.0;
        let (picks, cols) = (self.picks, self.table.shape.1);
        let (table, list) = (self.table.matrix::<f32>(device)?, picks.matrix(device)?);
        let mut dst = Matrix::zeros(device, (picks.len, cols))?;
        job!(|step| match step {
            Reuse => table.gather_rows_or_into(&Lenient::new(&list)?, FILL, &mut dst)?,
            Allocate => _ = table.gather_rows_or(&Lenient::new(&list)?, FILL)?,
            Check => {
                let mut padded = table.to_vec()?;
                padded.resize(picks.limit * cols, FILL);
                check_equal(&dst.to_vec()?, &gathered(&padded, cols, &picks.host()))?;
            }
        })
    }
}

/// Rows of `f32`, scaled and cast to `bf16`.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct GatherScaled {
    pub table: Operand,
    pub picks: Picks,
    pub scale: f32,
}

impl Workload for GatherScaled {
    fn bytes(&self) -> usize {
        self.picks.len * self.table.row_bytes() * 3 / 2
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (Self { picks, scale, .. }, cols) = (*self, self.table.shape.1);
        let (table, list) = (self.table.matrix::<f32>(device)?, picks.matrix(device)?);
        let mut dst = Matrix::<bf16>::zeros(device, (picks.len, cols))?;
        job!(|step| match step {
            Reuse => table.gather_rows_scaled_into(&Lenient::new(&list)?, scale, &mut dst)?,
            Allocate => _ = table.gather_rows_scaled::<bf16>(&Lenient::new(&list)?, scale)?,
            Check => {
                let rows = gathered(&table.to_vec()?, cols, &picks.host());
                check_equal(&dst.to_vec()?, &scaled(&rows, scale))?;
            }
        })
    }
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct GatherCols {
    pub table: Operand,
    pub picks: Picks,
}

impl Workload for GatherCols {
    fn bytes(&self) -> usize {
        2 * self.table.shaped((self.table.shape.0, self.picks.len)).bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (list, (rows, cols)) = (self.picks.matrix(device)?, self.table.shape);
        with_any!(self.table.element, |T| {
            let mut table = Buffer::<T>::of(device, self.table)?;
            let mut dst = Matrix::zeros(device, (rows, list.len()))?;
            job!(|step| {
                let table = table.next()?;
                match step {
                    Reuse => table.gather_cols_into(&Lenient::new(&list)?, &mut dst)?,
                    Allocate => _ = table.gather_cols(&Lenient::new(&list)?)?,
                    Check => {
                        let (table, picks) = (table.to_vec()?, list.to_vec()?);
                        let picked = table.chunks(cols).flat_map(|row| gathered(row, 1, &picks));
                        check_equal(&dst.to_vec()?, &Vec::from_iter(picked))?;
                    }
                }
            })
        })
    }
}

/// Takes `taken` random elements of each row.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct TakeAlong {
    pub src: Operand,
    pub taken: usize,
}

impl Workload for TakeAlong {
    /// The indices, and each element twice.
    fn bytes(&self) -> usize {
        self.src.shape.0 * self.taken * (size_of::<i64>() + 2 * self.src.element.bytes())
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let ((rows, cols), taken) = (self.src.shape, self.taken);
        let picks = Picks::uniform(rows * taken, cols);
        let list = Matrix::from_slice(device, (rows, taken), &picks.host())?;
        with_any!(self.src.element, |T| {
            let (mut src, mut dst) =
                (Buffer::<T>::of(device, self.src)?, Matrix::zeros(device, list.shape())?);
            job!(|step| {
                let src = src.next()?;
                match step {
                    Reuse => src.take_along_rows_into(&Lenient::flattened(&list), &mut dst)?,
                    Allocate => _ = src.take_along_rows(&Lenient::flattened(&list))?,
                    Check => {
                        let (src, picks) = (src.to_vec()?, picks.host());
                        let rows = src.chunks(cols).zip(picks.chunks(taken));
                        let picked = rows.flat_map(|(row, picks)| gathered(row, 1, picks));
                        check_equal(&dst.to_vec()?, &Vec::from_iter(picked))?;
                    }
                }
            })
        })
    }
}

/// Overwrites `written` random elements of each row.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct ScatterAlong {
    pub dst: Operand,
    pub written: usize,
}

impl Workload for ScatterAlong {
    fn bytes(&self) -> usize {
        TakeAlong { src: self.dst, taken: self.written }.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (operand @ Operand { shape: (rows, cols), .. }, written) = (self.dst, self.written);
        let list = Matrix::from_slice(
            device,
            (rows, written),
            &Picks::uniform(rows * written, cols).host(),
        )?;
        with_any!(operand.element, |T| {
            let (src, mut dst) =
                (operand.shaped(list.shape()).matrix::<T>(device)?, operand.matrix::<T>(device)?);
            job!(|step| match step {
                Reuse | Allocate => dst.scatter_along_rows(&Lenient::flattened(&list), &src)?,
                Check => {
                    let picks = Vec::from_iter(
                        list.to_vec()?
                            .into_iter()
                            .enumerate()
                            .map(|(at, col)| (at / written * cols) as i64 + col),
                    );
                    check_equal(
                        &dst.to_vec()?,
                        &scattered(operand.host(), 1, &picks, &src.to_vec()?),
                    )?;
                }
            })
        })
    }
}
