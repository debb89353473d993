//! Listing the set places of a mask, and counting and grouping keys.

use cumat::Bags;

use super::prelude::*;

/// The mask is one row, and the result has `room` positions.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Nonzero {
    mask: Operand,
    room: usize,
}

impl Nonzero {
    /// One place in `period` is set, and there is room for a 64th of the mask more than that.
    pub fn new(element: Element, len: usize, period: usize) -> Self {
        let mask = Operand::new(element, (1, len)).of(Values::Mask { period });
        // A short mask's count strays further.
        Self { mask, room: len.min(len / period + (len / 64).max(1024)) }
    }
}

impl Workload for Nonzero {
    fn bytes(&self) -> usize {
        self.mask.bytes() + self.room * size_of::<i64>()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let mut positions = Matrix::<i64>::zeros(device, (1, self.room))?;
        let mut count = Matrix::zeros(device, (1, 1))?;
        with_any!(self.mask.element, |T| {
            let mask = self.mask.matrix::<T>(device)?;
            job!(|step| match step {
                Reuse => mask.nonzero_into(&mut positions, &mut count)?,
                Allocate => _ = mask.nonzero::<i64>()?,
                Check => {
                    let set = (0..).zip(mask.to_vec()?).filter(|(_, value)| value.widen() != 0.0);
                    let mut expected = Vec::from_iter(set.map(|(at, _)| at));
                    ensure!(count.to_vec()? == [expected.len() as i64], "the count is wrong");
                    expected.resize(positions.len(), -1);
                    check_equal(&positions.to_vec()?, &expected)?;
                }
            })
        })
    }
}

/// There are `keys.limit` bins.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Bincount {
    pub keys: Picks,
}

impl Workload for Bincount {
    fn bytes(&self) -> usize {
        (self.keys.len + self.keys.limit) * size_of::<i64>()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (keys, bins) = (self.keys.matrix(device)?, self.keys.limit);
        let mut counts = Matrix::<i64>::zeros(device, (1, bins))?;
        job!(|step| match step {
            Reuse => keys.bincount_into(&mut counts)?,
            Allocate => _ = keys.bincount::<i64>(bins)?,
            Check => {
                let offsets = offsets(&keys.to_vec()?, bins);
                let expected = Vec::from_iter(offsets.windows(2).map(|ends| ends[1] - ends[0]));
                check_equal(&counts.to_vec()?, &expected)?;
            }
        })
    }
}

/// There are `keys.limit` groups.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct GroupBy {
    pub keys: Picks,
}

impl Workload for GroupBy {
    /// The keys, the order and the inverse.
    fn bytes(&self) -> usize {
        3 * self.keys.len * size_of::<i64>()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (keys, groups) = (self.keys.matrix(device)?, self.keys.limit);
        let row = || Matrix::<i64>::zeros(device, keys.shape());
        let (mut order, mut inverse, mut bags) =
            (row()?, row()?, Bags::uniform(device, groups, 0)?);
        job!(|step| match step {
            Reuse => keys.group_by_into(&mut order, &mut inverse, &mut bags)?,
            Allocate => _ = keys.group_by::<i64>(groups)?,
            Check => {
                let (keys, found) = (keys.to_vec()?, (order.to_vec()?, inverse.to_vec()?));
                ensure!(found == order_and_inverse(&keys, groups), "the order is wrong");
                check_equal(&bags.offsets().to_vec()?, &offsets(&keys, groups))?;
            }
        })
    }
}
