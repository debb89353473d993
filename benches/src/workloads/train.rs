//! Pooled lookups in a table, and their gradients.

use cumat::{Gradient, Lenient, Pool};

use super::prelude::*;

/// Sums each `bag` picked rows.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct PooledGather {
    pub table: Operand,
    pub picks: Picks,
    pub bag: usize,
    pub lookup: Lookup,
}

impl Workload for PooledGather {
    fn bytes(&self) -> usize {
        (self.picks.len + self.picks.len.div_ceil(self.bag)) * self.table.row_bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let Self { picks, bag, lookup, .. } = *self;
        let (list, bags) = (lookup.list(device, picks)?, lookup.bags(device, picks.len, bag)?);
        with_number!(self.table.element, |T| {
            let mut table = Buffer::<T>::of(device, self.table)?;
            let mut dst = Matrix::zeros(device, (bags.len(), self.table.shape.1))?;
            job!(|step| {
                let table = table.next()?;
                match step {
                    Reuse => {
                        list.with(|at| {
                            table.gather_rows_pooled_into(at, &bags, Pool::sum(), &mut dst)
                        })?;
                    }
                    Allocate => {
                        _ = list.with(|at| table.gather_rows_pooled(at, &bags, Pool::sum()))?
                    }
                    Check => {
                        let picks = picks.host().into_iter().enumerate();
                        let pairs = picks.map(|(at, pick)| (pick as usize, at / bag));
                        check_sums(&dst.to_vec()?, &summed(dst.shape(), &table.to_vec()?, pairs))?;
                    }
                }
            })
        })
    }
}

/// Adds each bag's row of `gradient` to the rows that the bag picked, in a table of `picks.limit`.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct PoolGradient {
    pub gradient: Operand,
    pub picks: Picks,
    pub bag: usize,
}

impl Workload for PoolGradient {
    fn accumulates(&self) -> bool {
        true
    }

    fn bytes(&self) -> usize {
        self.gradient.bytes() + 2 * self.picks.len * self.gradient.row_bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let Self { picks, bag, .. } = *self;
        let (list, bags) = (picks.matrix(device)?, Lookup::Lenient.bags(device, picks.len, bag)?);
        with_number!(self.gradient.element, |T| {
            let of_bags = self.gradient.matrix::<T>(device)?;
            let mut table = Matrix::<T>::zeros(device, (picks.limit, of_bags.ncols()))?;
            job!(|step| match step {
                Reuse | Allocate => {
                    let gradient = Gradient::of_pooled(&of_bags, &bags, Pool::sum());
                    table.add_gradient(&Lenient::new(&list)?, gradient, 1u8.into())?;
                }
                Check => {
                    let picks = picks.host().into_iter().enumerate();
                    let pairs = picks.map(|(at, pick)| (at / bag, pick as usize));
                    let exact = summed(table.shape(), &of_bags.to_vec()?, pairs);
                    check_sums(&table.to_vec()?, &exact)?;
                }
            })
        })
    }
}

/// The total of the rows of `src` for each distinct pick.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct SumByKey {
    pub src: Operand,
    pub picks: Picks,
}

impl Workload for SumByKey {
    fn bytes(&self) -> usize {
        2 * self.src.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (list, limit) = (self.picks.matrix(device)?, self.picks.limit);
        let mut keys = Matrix::<i64>::zeros(device, (list.len(), 1))?;
        let mut count = Matrix::zeros(device, (1, 1))?;
        with_number!(self.src.element, |T| {
            let mut src = Buffer::<T>::of(device, self.src)?;
            let mut sums = Matrix::<T>::zeros(device, self.src.shape)?;
            job!(|step| {
                let src = src.next()?;
                let (gradient, at) = (Gradient::of_gather(src), &Lenient::new(&list)?);
                match step {
                    Reuse => {
                        gradient.sum_by_key_into(at, limit, &mut keys, &mut sums, &mut count)?
                    }
                    Allocate => _ = gradient.sum_by_key::<i64, T>(at, limit)?,
                    Check => {
                        let (mut picks, found) = (list.to_vec()?, count.to_vec()?[0] as usize);
                        let pairs = picks.iter().map(|&pick| pick as usize).enumerate();
                        let exact = summed((limit, src.ncols()), &src.to_vec()?, pairs);
                        picks.sort_unstable();
                        picks.dedup();
                        check_equal(&keys.rows(..found)?.to_vec()?, &picks)?;
                        let exact = gathered(&exact, src.ncols(), &picks);
                        check_sums(&sums.rows(..found)?.to_vec()?, &exact)?;
                    }
                }
            })
        })
    }
}
