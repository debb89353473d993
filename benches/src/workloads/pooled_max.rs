//! Pooled maxima with their positions, and their gradient.

use cumat::{Gradient, Real, Summable, bf16};

use super::prelude::*;

/// Of each `bag` picked rows.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct PooledMax {
    pub table: Operand,
    pub picks: Picks,
    pub bag: usize,
    /// If so, it adds the maxima, as a gradient, to a table of zeros.
    pub is_backward: bool,
}

impl Workload for PooledMax {
    fn accumulates(&self) -> bool {
        self.is_backward
    }

    fn bytes(&self) -> usize {
        let results = self.picks.len.div_ceil(self.bag) * self.table.shape.1;
        let rows = self.picks.len * if self.is_backward { 2 } else { 1 };
        rows * self.table.row_bytes() + results * (self.table.element.bytes() + size_of::<i32>())
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        with_one_of!([Bf16 = bf16, F32 = f32], self.table.element, |T| self.prepare_as::<T>(device))
    }
}

impl PooledMax {
    fn prepare_as<T: Scalar + Real + Summable<Accumulator = f32>>(
        self,
        device: &Device,
    ) -> Result<Job> {
        let Self { picks, bag, is_backward, .. } = self;
        let (list, bags) = (picks.matrix(device)?, Lookup::Lenient.bags(device, picks.len, bag)?);
        let table = self.table.matrix::<T>(device)?;
        let mut max = table.gather_rows_max::<i32>(&list, &bags)?;
        let mut sums =
            Matrix::<T>::zeros(device, if is_backward { table.shape() } else { (0, 0) })?;
        job!(|step| match step {
            Reuse | Allocate if is_backward => {
                sums.add_gradient(
                    &list,
                    Gradient::of_max(&max.values, &bags, &max.positions),
                    1.0,
                )?;
            }
            Reuse =>
                table.gather_rows_max_into(&list, &bags, &mut max.values, &mut max.positions)?,
            Allocate => _ = table.gather_rows_max::<i32>(&list, &bags)?,
            Check => {
                let (items, picks, cols) = (table.to_vec()?, picks.host(), table.ncols());
                let (mut winners, mut exact) = (Vec::new(), vec![0.0; sums.len()]);
                for (first, col) in
                    (0..picks.len()).step_by(bag).flat_map(|it| (0..cols).map(move |col| (it, col)))
                {
                    let place = |position: usize| picks[position] as usize * cols + col;
                    let better =
                        |best, it| if items[place(it)] > items[place(best)] { it } else { best };
                    let winner = (first..picks.len().min(first + bag)).fold(first, better);
                    winners.push((items[place(winner)], winner as i32));
                    if is_backward {
                        exact[place(winner)] += items[place(winner)].widen();
                    }
                }
                let found = max.values.to_vec()?.into_iter().zip(max.positions.to_vec()?);
                check_equal(&Vec::from_iter(found), &winners)?;
                check_sums(&sums.to_vec()?, &exact)?;
            }
        })
    }
}
