//! Ragged batches: rows in bags of `bag`, and a last bag of what is left.

use cumat::{Bags, Lenient};

use super::prelude::*;

/// Finds the offsets from the lengths on the device, or takes a copy of offsets that are there.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct MakeBags {
    pub count: usize,
    pub bag: usize,
    pub has_offsets: bool,
}

impl Workload for MakeBags {
    fn bytes(&self) -> usize {
        2 * self.count * size_of::<i64>()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let Self { count, bag, has_offsets } = *self;
        let offsets = Vec::from_iter((0..=count).map(|number| (number * bag) as i64));
        let values = if has_offsets { offsets.clone() } else { vec![bag as i64; count] };
        let src = Matrix::from_slice(device, (1, values.len()), &values)?;
        let mut bags = Bags::uniform(device, count, 0)?;
        job!(|step| match step {
            Reuse if has_offsets => bags.set_offsets(&src)?,
            Reuse => bags.set_lengths(&src)?,
            Allocate if has_offsets => _ = Bags::from_offsets(&src)?,
            Allocate => _ = Bags::from_lengths(&src)?,
            Check => check_equal(&bags.offsets().to_vec()?, &offsets)?,
        })
    }
}

/// The number of the bag of each of `len` rows.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct BagIds {
    pub len: usize,
    pub bag: usize,
}

impl Workload for BagIds {
    fn bytes(&self) -> usize {
        self.len * size_of::<i64>()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let Self { len, bag } = *self;
        let (bags, mut dst) =
            (Lookup::Lenient.bags(device, len, bag)?, Matrix::zeros(device, (1, len))?);
        job!(|step| match step {
            Reuse => bags.bag_ids_into(&mut dst)?,
            Allocate => _ = bags.bag_ids::<i64>()?,
            Check => {
                check_equal(&dst.to_vec()?, &Vec::from_iter((0..len).map(|at| (at / bag) as i64)))?;
            }
        })
    }
}

/// Picks as many random bags as there are.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct GatherBags {
    pub src: Operand,
    pub bag: usize,
}

impl Workload for GatherBags {
    fn bytes(&self) -> usize {
        2 * self.src.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let ((rows, cols), bag) = (self.src.shape, self.bag);
        let bags = Lookup::Lenient.bags(device, rows, bag)?;
        let list = Picks::uniform(bags.len(), bags.len()).matrix(device)?;
        let mut dst_bags = Bags::uniform(device, bags.len(), 0)?;
        with_any!(self.src.element, |T| {
            let (src, fill) = (self.src.matrix::<T>(device)?, T::near(0.0));
            let mut dst = Matrix::zeros(device, (bags.len() * bag, cols))?;
            job!(|step| match step {
                Reuse => {
                    src.gather_bags_into(
                        &bags,
                        &Lenient::new(&list)?,
                        fill,
                        &mut dst,
                        &mut dst_bags,
                    )?;
                }
                Allocate => _ = src.gather_bags(&bags, &Lenient::new(&list)?)?,
                Check => {
                    let (values, picks) = (src.to_vec()?, list.to_vec()?);
                    let bags = Vec::from_iter(values.chunks(bag * cols));
                    let mut expected =
                        Vec::from_iter(picks.iter().map(|&at| bags[at as usize])).concat();
                    expected.resize(dst.len(), fill);
                    check_equal(&dst.to_vec()?, &expected)?;
                }
            })
        })
    }
}

/// Pads each bag to `bag` rows, or takes such padding away.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct PadBags {
    pub src: Operand,
    pub bag: usize,
    pub is_undone: bool,
}

impl Workload for PadBags {
    fn bytes(&self) -> usize {
        2 * self.src.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (Self { bag, is_undone, .. }, (rows, cols)) = (*self, self.src.shape);
        let bags = Lookup::Lenient.bags(device, rows, bag)?;
        let (from, to) =
            if is_undone { (bags.len() * bag, rows) } else { (rows, bags.len() * bag) };
        with_any!(self.src.element, |T| {
            let (src, fill) = (self.src.shaped((from, cols)).matrix::<T>(device)?, T::near(0.0));
            let mut dst = Matrix::zeros(device, (to, cols))?;
            job!(|step| match step {
                Reuse if is_undone => src.unpad_bags_into(&bags, fill, &mut dst)?,
                Reuse => src.pad_bags_into(&bags, fill, &mut dst)?,
                Allocate if is_undone => _ = src.unpad_bags(&bags, fill)?,
                Allocate => _ = src.pad_bags(&bags, bag, fill)?,
                Check => {
                    let mut expected = src.to_vec()?;
                    expected.resize(dst.len(), fill);
                    check_equal(&dst.to_vec()?, &expected)?;
                }
            })
        })
    }
}
