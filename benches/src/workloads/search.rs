//! Searches of sorted rows, and draws from rows of weights.

use cumat::Side;

use super::prelude::*;

/// Looks for `queries` random values in each row of `items`, once that is sorted.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Search {
    pub items: Operand,
    pub queries: usize,
}

impl Workload for Search {
    /// The values and their positions.
    fn bytes(&self) -> usize {
        self.items.shape.0 * self.queries * (self.items.element.bytes() + size_of::<i64>())
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let ((rows, cols), queries) = (self.items.shape, self.queries);
        let mut dst = Matrix::zeros(device, (rows, queries))?;
        with_number!(self.items.element, |T| {
            let sorted = self.items.matrix::<T>(device)?.sort(cumat::Direction::Ascending)?;
            let values = self.items.shaped(dst.shape()).matrix::<T>(device)?;
            job!(|step| match step {
                Reuse => sorted.search_sorted_into(&values, Side::Left, &mut dst)?,
                Allocate => _ = sorted.search_sorted(&values, Side::Left)?,
                Check => {
                    let items = sorted.to_vec()?;
                    let expected = values.to_vec()?.into_iter().enumerate().map(|(i, value)| {
                        items[i / queries * cols..][..cols].partition_point(|&it| it < value) as i64
                    });
                    check_equal(&dst.to_vec()?, &Vec::from_iter(expected))?;
                }
            })
        })
    }
}

/// Draws once from each row of `f32`.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Sample {
    pub weights: Operand,
}

impl Workload for Sample {
    fn bytes(&self) -> usize {
        self.weights.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (weights, (rows, cols)) = (self.weights.matrix::<f32>(device)?, self.weights.shape);
        let uniforms = Operand::f32((rows, 1)).matrix::<f32>(device)?;
        let mut dst = Matrix::zeros(device, uniforms.shape())?;
        job!(|step| match step {
            Reuse => weights.sample_into(&uniforms, &mut dst)?,
            Allocate => _ = weights.sample(&uniforms)?,
            Check => {
                let sum = |terms: &[f32]| terms.iter().copied().map(f64::from).sum::<f64>();
                let draws = dst.to_vec()?.into_iter().zip(uniforms.to_vec()?);
                for (row, (pick, uniform)) in weights.to_vec()?.chunks(cols).zip(draws) {
                    ensure!((0..cols as i64).contains(&pick), "a row has no draw");
                    let [start, end] =
                        [pick, pick + 1].map(|len| sum(&row[..len as usize]) / sum(row));
                    ensure!(
                        (start - 2e-4..end + 2e-4).contains(&uniform.into()),
                        "a draw is wrong"
                    );
                }
            }
        })
    }
}
