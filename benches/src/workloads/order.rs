//! Sorts, and distinct values.

use cumat::{Direction, IntegerIndex, Sortable, bf16};
use rayon::prelude::*;

use super::prelude::*;

/// Sorts each row. Positions are `u32` or `i64`.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Sort {
    pub keys: Operand,
    pub positions: Option<Element>,
    pub is_descending: bool,
}

impl Workload for Sort {
    /// One read of the keys, and one write of the results.
    fn bytes(&self) -> usize {
        2 * self.keys.bytes() + self.keys.len() * self.positions.map_or(0, Element::bytes)
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        with_one_of!(
            [Bf16 = bf16, F32 = f32, F64 = f64, I32 = i32, I64 = i64, U32 = u32, U64 = u64],
            self.keys.element,
            |T| match self.positions {
                Some(Element::I64) => self.prepare_as::<T, i64>(device),
                _ => self.prepare_as::<T, u32>(device),
            }
        )
    }
}

impl Sort {
    fn prepare_as<T: Scalar + Sortable, I: Scalar + IntegerIndex>(
        self,
        device: &Device,
    ) -> Result<Job> {
        let (mut src, has_positions) =
            (Buffer::<T>::of(device, self.keys)?, self.positions.is_some());
        let mut values = Matrix::zeros(device, self.keys.shape)?;
        let mut positions =
            Matrix::<I>::zeros(device, if has_positions { self.keys.shape } else { (0, 0) })?;
        let direction =
            if self.is_descending { Direction::Descending } else { Direction::Ascending };
        job!(|step| {
            let src = src.next()?;
            match step {
                Reuse if has_positions => {
                    src.argsort_into(direction, &mut values, &mut positions)?
                }
                Reuse => src.sort_into(direction, &mut values)?,
                Allocate if has_positions => _ = src.argsort::<I>(direction)?,
                Allocate => _ = src.sort(direction)?,
                Check if has_positions => {
                    let positions =
                        Vec::from_iter(positions.to_vec()?.iter().map(|it| it.widen() as usize));
                    self.check_pairs(&src.to_vec()?, &values.to_vec()?, &positions)?;
                }
                Check => {
                    let order = if self.is_descending {
                        Arrangement::Descending
                    } else {
                        Arrangement::Ascending
                    };
                    check_equal(&values.to_vec()?, &self.keys.arranged(order).host())?;
                }
            }
        })
    }

    /// Pairs that are the row's own, and that are strictly in order, are its stable sort.
    fn check_pairs<T: Scalar>(self, keys: &[T], values: &[T], positions: &[usize]) -> Result<()> {
        let cols = self.keys.shape.1;
        let follows = |i: usize| match values[i - 1] == values[i] {
            true => positions[i - 1] < positions[i],
            false => (values[i - 1] > values[i]) == self.is_descending,
        };
        let is_right = |i: usize| {
            let (col, position) = (i % cols, positions[i]);
            position < cols && keys[i - col + position] == values[i] && (col == 0 || follows(i))
        };
        ensure!((0..keys.len()).into_par_iter().all(is_right), "the pairs are out of order");
        Ok(())
    }
}

/// The distinct keys, with the inverse and the counts.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Unique {
    pub keys: Picks,
}

impl Workload for Unique {
    /// One read of the keys, and one write of each result.
    fn bytes(&self) -> usize {
        4 * self.keys.len * size_of::<i64>()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (src, len) = (self.keys.matrix(device)?, self.keys.len);
        let row = |len| Matrix::<i64>::zeros(device, (1, len));
        let (mut values, mut count, mut inverse, mut counts) =
            (row(len)?, row(1)?, row(len)?, row(len)?);
        job!(|step| match step {
            Reuse => {
                let (inverse, counts) = (Some(inverse.view_mut()), Some(counts.view_mut()));
                src.unique_into(&mut values, &mut count, inverse, counts)?;
            }
            Allocate => _ = src.unique::<i64>()?,
            Check => {
                let (mut keys, values) = (src.to_vec()?, values.to_vec()?);
                check_equal(&gathered(&values, 1, &inverse.to_vec()?), &keys)?;
                keys.par_sort_unstable();
                let runs = keys.chunk_by(i64::eq).map(|run| (run[0], run.len() as i64));
                let found =
                    values.into_iter().zip(counts.to_vec()?).take(count.to_vec()?[0] as usize);
                ensure!(runs.eq(found), "the values or their counts are wrong");
            }
        })
    }
}
