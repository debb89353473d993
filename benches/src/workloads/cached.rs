//! Training on a table of `f32` in host memory, whose hot rows are on the device too.

use cumat::{CachedTable, Gradient, Pool};

use super::prelude::*;

#[derive(Clone, Copy, Serialize)]
pub enum Access {
    Pool,
    Scatter,
    ScatterAdd,
    AddGradient,
    SetHotRows,
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Cached {
    pub table: Operand,
    pub picks: Picks,
    pub bag: usize,
    pub access: Access,
}

impl Workload for Cached {
    fn accumulates(&self) -> bool {
        matches!(self.access, Access::ScatterAdd | Access::AddGradient)
    }

    /// The rows that are looked up, or that become hot.
    fn bytes(&self) -> usize {
        let rows = match self.access {
            Access::SetHotRows => self.picks.hot_rows().len(),
            _ => self.picks.len,
        };
        rows * self.table.row_bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (work, cols) = (*self, self.table.shape.1);
        let (picks, hot) = (work.picks.host(), work.picks.hot_rows());
        let mut table = CachedTable::new(work.table.page_locked(device)?);
        table.set_hot_rows(&hot)?;
        let bags = Lookup::Prepared.bags(device, picks.len(), work.bag)?;
        let src = Operand::f32((picks.len(), cols)).of(Values::Under { limit: 100 });
        let src = src.matrix::<f32>(device)?;
        let mut pooled = Matrix::zeros(device, (bags.len(), cols))?;
        job!(|step| {
            let gradient = Gradient::of_pooled(src.rows(..bags.len())?, &bags, Pool::sum());
            // A matrix on the device has the same methods, and must give the same bits.
            macro_rules! access {
                ($table:ident, $pooled:expr, $set_hot_rows:expr) => {
                    match work.access {
                        Access::Pool => {
                            $table.gather_rows_pooled_into(&picks, &bags, Pool::sum(), $pooled)?
                        }
                        Access::Scatter => $table.scatter_rows(&picks, &src)?,
                        Access::ScatterAdd => $table.scatter_add_rows(&picks, &src, 1.0)?,
                        Access::AddGradient => $table.add_gradient(&picks, gradient, 1.0)?,
                        Access::SetHotRows => $set_hot_rows,
                    }
                };
            }
            if step == Check {
                let device = &src.device();
                let mut plain = work.table.matrix::<f32>(device)?;
                let mut expected = Matrix::zeros(device, pooled.shape())?;
                access!(plain, &mut expected, ());
                check_equal(&pooled.to_vec()?, &expected.to_vec()?)?;
                let all = Vec::from_iter(0..plain.nrows());
                check_equal(&table.gather_rows(&all)?.to_vec()?, &plain.to_vec()?)?;
            } else {
                access!(table, &mut pooled, table.set_hot_rows(&hot)?);
            }
        })
    }
}
