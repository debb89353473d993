//! Rows of `f32` over PCIe. Each call starts from a plain slice of indices, and waits for its rows.

use std::sync::Arc;

use cumat::{CachedTable, HostMatrix, Loader, LoaderOptions, bf16};

use super::copy::scaled;
use super::prelude::*;

#[derive(Clone, Copy, Serialize)]
pub enum Source {
    PageLocked,
    Pageable,
    /// Page-locked, with the picks' hot rows on the device too.
    Cached,
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Fetch {
    pub table: Operand,
    pub picks: Picks,
    pub source: Source,
}

impl Workload for Fetch {
    fn bytes(&self) -> usize {
        self.picks.len * self.table.row_bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (picks, cols) = (self.picks.host(), self.table.shape.1);
        let mut dst = Matrix::zeros(device, (picks.len(), cols))?;
        let check = move |dst: &Matrix<f32>, table: &[f32], picks: &[i64]| {
            check_equal(&dst.to_vec()?, &gathered(table, cols, picks))
        };
        match self.source {
            Source::PageLocked => {
                let table = self.table.page_locked(device)?;
                job!(|step| match step {
                    Reuse => table.gather_rows_into(&picks, &mut dst).and_then(|()| dst.wait())?,
                    Allocate => _ = table.gather_rows(&picks)?,
                    Check => check(&dst, table.as_slice()?, &picks)?,
                })
            }
            Source::Pageable => {
                let table = self.table.host();
                job!(|step| match step {
                    Reuse | Allocate => {
                        dst.gather_rows_from_slice(&table, &picks).and_then(|()| dst.wait())?;
                    }
                    Check => check(&dst, &table, &picks)?,
                })
            }
            Source::Cached => {
                let mut table = CachedTable::new(self.table.page_locked(device)?);
                table.set_hot_rows(&self.picks.hot_rows())?;
                job!(|step| match step {
                    Reuse => table.gather_rows_into(&picks, &mut dst).and_then(|()| dst.wait())?,
                    Allocate => _ = table.gather_rows(&picks)?,
                    Check => check(&dst, table.table().as_slice()?, &picks)?,
                })
            }
        }
    }
}

/// From a pageable table, scaled and cast to `bf16`.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct FetchScaled {
    pub table: Operand,
    pub picks: Picks,
    pub scale: f32,
}

impl Workload for FetchScaled {
    fn bytes(&self) -> usize {
        self.picks.len * self.table.row_bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (table, picks, scale) = (self.table.host::<f32>(), self.picks.host(), self.scale);
        let mut dst = Matrix::<bf16>::zeros(device, (picks.len(), self.table.shape.1))?;
        job!(|step| match step {
            Reuse | Allocate => {
                dst.gather_rows_scaled_from_slice(&table, &picks, scale)?;
                dst.wait()?;
            }
            Check => {
                check_equal(
                    &dst.to_vec()?,
                    &scaled(&gathered(&table, dst.ncols(), &picks), scale),
                )?;
            }
        })
    }
}

/// Scatters rows from the device to distinct rows of a page-locked table of `picks.limit`.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct FetchBack {
    pub src: Operand,
    pub picks: Picks,
}

impl Workload for FetchBack {
    fn bytes(&self) -> usize {
        self.src.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (src, picks) = (self.src.matrix::<f32>(device)?, self.picks.host());
        let mut table = HostMatrix::zeros(device, (self.picks.limit, src.ncols()))?;
        job!(|step| match step {
            Reuse | Allocate => table.scatter_rows(&picks, &src).and_then(|()| table.wait())?,
            Check =>
                check_equal(&gathered(table.as_slice()?, src.ncols(), &picks), &src.to_vec()?)?,
        })
    }
}

/// Half of a pool's rows go from the device to a page-locked pool, while the other half come back.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Exchange {
    pub pool: Operand,
}

impl Workload for Exchange {
    fn bytes(&self) -> usize {
        self.pool.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let operand @ Operand { shape: (rows, cols), .. } = self.pool;
        let order = Picks { len: rows, limit: rows, spread: Spread::Distinct }.host();
        let pairs = Vec::from_iter(order.iter().map(|&row| (row as usize, row as usize)));
        let mut pool = Matrix::<f32>::zeros(device, operand.shape)?;
        let mut backing = operand.page_locked(device)?;
        job!(|step| match step {
            Reuse | Allocate => {
                let (outgoing, incoming) = pairs.split_at(rows / 2);
                pool.exchange_rows(&mut backing, outgoing, incoming).and_then(|()| pool.wait())?;
            }
            Check => {
                let zeros = vec![0.0; operand.len()];
                let expected = scattered(operand.host(), cols, &order[..rows / 2], &zeros);
                check_equal(&pool.to_vec()?, &expected)?;
                check_equal(backing.as_slice()?, &expected)?;
            }
        })
    }
}

/// One of a loader's shuffled epochs over a page-locked table. As in training, the loader is started once.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Epoch {
    pub table: Operand,
    pub batch: usize,
}

impl Workload for Epoch {
    fn bytes(&self) -> usize {
        self.table.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (table, batch) = (Arc::new(self.table.page_locked(device)?), self.batch);
        let mut loader =
            Loader::new(device, table.clone(), LoaderOptions::new(batch).epochs(u64::MAX))?;
        let batches = loader.batches_per_epoch();
        job!(|step| {
            let mut rows = 0;
            for batch in loader.by_ref().take(batches) {
                let batch = batch?;
                rows += batch.indices().len();
                if step == Check {
                    let picks = Vec::from_iter(batch.indices().iter().map(|&row| row as i64));
                    let expected = gathered(table.as_slice()?, table.ncols(), &picks);
                    check_equal(&batch.matrices().to_vec()?, &expected)?;
                }
            }
            ensure!(rows == table.nrows(), "the epoch has {rows} rows")
        })
    }
}
