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

    fn exact<T: Scalar>(self, terms: &[T]) -> Vec<f64> {
        let (rows, cols) = self.src.shape;
        let mut totals = vec![0.0; if self.is_down { cols } else { rows }];
        let mut sums = vec![0.0; terms.len()];
        for i in 0..terms.len() {
            let i = if self.is_exclusive_reverse { terms.len() - 1 - i } else { i };
            let total = &mut totals[if self.is_down { i % cols } else { i / cols }];
            let before = std::mem::replace(total, *total + terms[i].widen());
            sums[i] = if self.is_exclusive_reverse { before } else { *total };
        }
        sums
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
                Check => check_close(&dst.first()?, &work.exact(&src.first()?), 1e-4)?,
            })
        })
    }
}
