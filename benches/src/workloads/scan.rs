//! Prefix sums.

use super::prelude::*;

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Scan {
    pub src: Operand,
    pub dst: Placement,
    pub is_down: bool,
    pub is_exclusive_reverse: bool,
    pub turns: usize,
}

impl Scan {
    /// Inclusive and forward, into a dense matrix.
    pub fn new(src: Operand, is_down: bool) -> Self {
        Self { src, dst: Placement::DENSE, is_down, is_exclusive_reverse: false, turns: 1 }
    }

    fn check<T: Scalar>(self, terms: &[T], sums: &[T]) -> Result<()> {
        let (rows, cols) = self.src.shape;
        let mut totals = vec![0.0; if self.is_down { cols } else { rows }];
        for i in 0..terms.len() {
            let i = if self.is_exclusive_reverse { terms.len() - 1 - i } else { i };
            let total = &mut totals[if self.is_down { i % cols } else { i / cols }];
            let before = std::mem::replace(total, *total + terms[i].widen());
            let exact = if self.is_exclusive_reverse { before } else { *total };
            ensure!(is_close(sums[i], exact, 1e-4), "sum {i} is wrong");
        }
        Ok(())
    }
}

impl Workload for Scan {
    fn bytes(&self) -> usize {
        2 * self.src.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let work = *self;
        let scan = if work.is_down { cumat::Scan::down_cols() } else { cumat::Scan::along_rows() };
        let scan = if work.is_exclusive_reverse { scan.exclusive().reverse() } else { scan };
        with_number!(work.src.element, |T| {
            let mut src = Buffer::<T>::random(device, work.src, work.turns)?;
            let mut dst = Buffer::<T>::zeros(device, work.src.placed(work.dst), work.turns)?;
            job!(|step| match step {
                Reuse => src.next()?.prefix_sum_into(scan, &mut dst.next_mut()?)?,
                Allocate => _ = src.next()?.prefix_sum(scan)?,
                Check => work.check(&src.first()?, &dst.first()?)?,
            })
        })
    }
}
