//! Reductions, scans and softmax over bags of rows.

use anyhow::bail;
use cumat::{Bags, Numeric, Real, op};
use rayon::prelude::*;

use super::prelude::*;
use super::reduce::{Statistic, is_near};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BagWork {
    /// Running sums.
    Scan,
    Softmax,
    #[serde(untagged)]
    Reduce(Statistic),
}

impl BagWork {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "scan" => Self::Scan,
            "softmax" => Self::Softmax,
            _ => Self::Reduce(Statistic::named(name)?),
        })
    }
}

/// The bags are made on the device, so the host does not know their lengths.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct OverBags {
    pub src: Operand,
    pub bags: usize,
    pub lengths: Lengths,
    pub work: BagWork,
}

impl OverBags {
    fn results(self) -> Operand {
        match self.work {
            BagWork::Reduce(_) => self.src.shaped((self.bags, self.src.shape.1)),
            _ => self.src,
        }
    }

    fn check<T: Scalar>(self, lengths: &[usize], src: &[T], found: &[T]) -> Result<()> {
        let cols = self.src.shape.1;
        let begins = Vec::from_iter(
            lengths.iter().scan(0, |end, len| Some(std::mem::replace(end, *end + len))),
        );
        let is_right = |result: usize| {
            let (begin, len) = (begins[result / cols], lengths[result / cols]);
            let mut places = (begin..begin + len).map(|row| row * cols + result % cols);
            let of = |statistic: Statistic| statistic.of(places.clone().map(|at| src[at].widen()));
            match self.work {
                BagWork::Reduce(_) if len == 0 => found[result].widen() == 0.0,
                BagWork::Reduce(statistic) => is_near(found[result], of(statistic)),
                BagWork::Softmax => {
                    let (total, _) = of(Statistic::LogSumExp);
                    places.all(|at| is_near(found[at], [(src[at].widen() - total).exp(); 2].into()))
                }
                BagWork::Scan => {
                    let (mut sum, mut size) = (0.0, 0.0);
                    places.all(|at| {
                        (sum, size) = (sum + src[at].widen(), size + src[at].widen().abs());
                        is_near(found[at], (sum, size))
                    })
                }
            }
        };
        let wrong = (0..self.bags * cols).into_par_iter().find_any(|&result| !is_right(result));
        ensure!(wrong.is_none(), "result {wrong:?} is wrong");
        Ok(())
    }

    fn job<T>(self, device: &Device) -> Result<Job>
    where
        T: Scalar + Real + Numeric<Sum = T, Mean = T> + cumat::Scannable<op::Sum>,
    {
        let lengths = self.lengths.of(self.src.shape.0, self.bags);
        let bags = Bags::from_lengths(&Matrix::from_slice(device, (1, self.bags), &lengths)?)?;
        let mut src = Buffer::<T>::random(device, self.src, 1)?;
        let mut dst = Buffer::<T>::zeros(device, self.results(), 1)?;
        let has_means = self.work == BagWork::Reduce(Statistic::Var);
        let mut means =
            Matrix::<T>::zeros(device, if has_means { self.results().shape } else { (0, 0) })?;
        job!(|step| if step == Check {
            self.check(&lengths, &src.first()?, &dst.first()?)?
        } else {
            let (src, mut dst) = (src.next()?, dst.next_mut()?);
            macro_rules! call {
                ($new:ident, $into:ident, $($op:expr,)? => $dst:expr) => {
                    if step == Reuse { src.$into(&bags, $($op,)? $dst)? } else { _ = src.$new(&bags, $($op)?)? }
                };
            }
            match self.work {
                BagWork::Scan => call!(scan, scan_into, op::Sum, => &mut dst),
                BagWork::Softmax => call!(softmax, softmax_into, => &mut dst),
                BagWork::Reduce(Statistic::Sum) => call!(reduce, reduce_into, op::Sum, => &mut dst),
                BagWork::Reduce(Statistic::Mean) => {
                    call!(reduce, reduce_into, op::Mean, => &mut dst)
                }
                BagWork::Reduce(Statistic::Max) => call!(reduce, reduce_into, op::Max, => &mut dst),
                BagWork::Reduce(Statistic::Var) => {
                    call!(reduce, reduce_into, op::MeanVar, => (&mut means, &mut dst))
                }
                BagWork::Reduce(Statistic::LogSumExp) => {
                    call!(reduce, reduce_into, op::LogSumExp, => &mut dst)
                }
                BagWork::Reduce(Statistic::ArgMin) => bail!("positions in bags have no benchmark"),
            }
        })
    }
}

impl Workload for OverBags {
    fn bytes(&self) -> usize {
        self.src.bytes() + self.results().bytes() + size_of::<i64>() * self.bags
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        with_one_of!([Bf16 = cumat::bf16, F32 = f32, F64 = f64], self.src.element, |T| self
            .job::<T>(device))
    }
}
