//! Sorts and selections within bags, whose lengths the host does not know.

use cumat::{Bags, Direction, Sortable, bf16};
use rayon::prelude::*;

use super::prelude::*;

/// What a call gives.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Wanted {
    Values,
    /// The values, and their positions as `u32`s.
    Positions,
    /// The same for this many of each bag.
    First(usize),
}

/// Puts the bags of one row of keys in ascending order.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct SortBags {
    pub keys: Operand,
    pub bags: usize,
    pub lengths: Lengths,
    pub wanted: Wanted,
}

impl Workload for SortBags {
    /// One read of the keys and the offsets, and one write of the results.
    fn bytes(&self) -> usize {
        let position = if self.wanted == Wanted::Values { 0 } else { size_of::<u32>() };
        let (rows, cols) = self.results();
        self.keys.bytes()
            + self.bags * size_of::<i64>()
            + rows * cols * (self.keys.element.bytes() + position)
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        with_one_of!([Bf16 = bf16, F32 = f32, I64 = i64], self.keys.element, |T| self
            .prepare_as::<T>(device))
    }
}

impl SortBags {
    /// The bags have skewed lengths.
    pub fn new(keys: Operand, bags: usize, wanted: Wanted) -> Self {
        Self { keys: keys.shaped((1, keys.len())), bags, lengths: Lengths::Skewed, wanted }
    }

    fn results(self) -> (usize, usize) {
        if let Wanted::First(k) = self.wanted { (self.bags, k) } else { self.keys.shape }
    }

    fn prepare_as<T: Scalar + Sortable>(self, device: &Device) -> Result<Job> {
        let (src, order, fill) =
            (self.keys.matrix::<T>(device)?, Direction::Ascending, T::zeroed());
        let bags = Bags::from_lengths(&Matrix::from_slice(
            device,
            (1, self.bags),
            &self.lengths.of(self.keys.len(), self.bags),
        )?)?;
        let mut values = Matrix::zeros(device, self.results())?;
        let shape = if self.wanted == Wanted::Values { (0, 0) } else { self.results() };
        let mut positions = Matrix::<u32>::zeros(device, shape)?;
        job!(|step| match (step, self.wanted) {
            (Reuse, Wanted::Values) => src.sort_bags_into(&bags, order, &mut values)?,
            (Reuse, Wanted::Positions) =>
                src.argsort_bags_into(&bags, order, &mut values, &mut positions)?,
            (Reuse, Wanted::First(_)) =>
                src.top_k_bags_into(&bags, order, fill, &mut values, &mut positions)?,
            (Allocate, Wanted::Values) => _ = src.sort_bags(&bags, order)?,
            (Allocate, Wanted::Positions) => _ = src.argsort_bags::<u32>(&bags, order)?,
            (Allocate, Wanted::First(k)) => _ = src.top_k_bags::<u32>(&bags, k, order, fill)?,
            (Check, wanted) => {
                let keys = src.to_vec()?;
                let expected = self.expected_positions(&keys);
                let key = |&position: &u32| *keys.get(position as usize).unwrap_or(&fill);
                check_equal(&values.to_vec()?, &Vec::from_par_iter(expected.par_iter().map(key)))?;
                if wanted != Wanted::Values {
                    check_equal(&positions.to_vec()?, &expected)?;
                }
            }
        })
    }

    fn expected_positions<T: Scalar>(self, keys: &[T]) -> Vec<u32> {
        let mut end = 0;
        let bags =
            Vec::from_iter(self.lengths.of(self.keys.len(), self.bags).into_iter().map(|len| {
                end += len as u32;
                end - len as u32..end
            }));
        let sorted = bags.into_par_iter().flat_map_iter(|bag| {
            let mut order = Vec::from_iter(bag);
            order.par_sort_by(|&a, &b| {
                keys[a as usize].partial_cmp(&keys[b as usize]).expect("no key is NaN")
            });
            if let Wanted::First(k) = self.wanted {
                order.resize(k, u32::MAX);
            }
            order
        });
        sorted.collect()
    }
}
