//! A plain draw on the CPU, by the kernels' rules. A task takes whole rows, and no scratch memory.

use cumat_device::algorithm::Host;
use cumat_kernels::draw::rules::*;

use super::job::Job;
use crate::base::number::{Number, by_element};
use crate::base::{Region, pointer};
use crate::ops::sampling::random;
use crate::runtime::host::{TASK_BYTES, for_each_block};

/// The ordinals that one pass of a select tells apart.
const BINS: usize = 1 << 11;

pub(super) unsafe fn draw(job: &Job) {
    let token =
        by_element!(T in scaled => token::<T> as unsafe fn(&Job, u64) -> Option<u64>)[job.element];
    let task_rows = (TASK_BYTES / job.logits.row_bytes().max(64)).max(1);
    // SAFETY: every operand has each row, whose token belongs to one task. The states are then only read.
    unsafe {
        random::cpu::advance(job.requests.batch.states);
        for_each_block(job.logits.blocks((task_rows, job.logits.cols)), |rows, _| {
            for row in rows {
                job.requests.tokens().set::<Host>(row, 0, token(job, row).unwrap_or(NO_TOKEN));
            }
        });
    }
}

unsafe fn token<T: Number<Sum = f32>>(job: &Job, row: u64) -> Option<u64> {
    let batch = &job.requests.batch;
    // SAFETY: the batch has this row.
    unsafe {
        let (filters, share) =
            (batch.filters::<Host>(row)?, batch.random_share::<Host>(row, 0, 1)?);
        Row::new(stored::<T>(job.logits, job.logits.at(row, 0)), &filters)?.pick(share)
    }
}

/// The row of `logits` that starts at `address`. They are live `T`s, and are not written meanwhile.
pub(super) unsafe fn stored<T: Number<Sum = f32>>(
    logits: Region,
    address: u64,
) -> impl ExactSizeIterator<Item = f32> + Clone {
    let row = Region { address, ..logits };
    // SAFETY: the row has these columns.
    (0..row.cols as usize).map(move |col| unsafe { *pointer::<T>(row.at(0, col as u64)) }.widen())
}

/// The first place at which the running mass passes a random share of the total.
pub(super) fn pick(mut masses: impl Iterator<Item = u64> + Clone, share: u64) -> Option<u64> {
    let mut rest = part_of(masses.clone().sum(), share);
    let is_passed = |mass| rest.checked_sub(mass).map(|left| rest = left).is_none();
    masses.position(is_passed).map(|token| token as u64)
}

fn mass(softmax: &Softmax, logit: f32) -> u64 {
    // Masses fit in 63 bits, and a signed conversion is one instruction.
    (softmax.exponent(logit).exp2() * softmax.unit) as i64 as u64
}

/// A row that can be drawn from, and what its filters keep.
pub(super) struct Row<L> {
    logits: L,
    pub softmax: Softmax,
    pub cut: Cut,
}

impl<L: ExactSizeIterator<Item = f32> + Clone> Row<L> {
    pub fn new(logits: L, filters: &Filters) -> Option<Self> {
        let max = logits
            .clone()
            .try_fold(f32::NEG_INFINITY, |max, it| (!it.is_nan()).then(|| max.max(it)));
        let softmax =
            Softmax::new(max.filter(|max| max.is_finite())?, filters.scale, logits.len() as u32)?;
        let mut row = Self { logits, softmax, cut: Cut::through(LAST_ORDINAL) };
        row.filter(filters);
        Some(row)
    }

    pub fn pick(&self, share: u64) -> Option<u64> {
        pick(self.kept_masses(), share)
    }

    /// The mass of each logit, or zero if the cut drops it.
    pub fn kept_masses(&self) -> impl Iterator<Item = u64> + Clone {
        let (softmax, cut, mut ties) = (self.softmax, self.cut, 0);
        let last = logit(cut.ordinal());
        self.logits.clone().map(move |logit| {
            ties += u32::from(logit == last);
            let is_kept = logit > last || (logit == last && ties <= cut.ties());
            if is_kept { mass(&softmax, logit) } else { 0 }
        })
    }

    fn filter(&mut self, filters: &Filters) {
        let (softmax, first) = (self.softmax, ordinal(self.softmax.max));
        if let Some(k) = filters.top_k {
            let last = if k == 1 { first } else { LAST_ORDINAL };
            self.cut = self.select(first, last, k.into(), |_| 1);
        }
        if let Some(p) = filters.top_p {
            let goal = part_of(self.kept_masses().sum(), p).max(1);
            self.cut = self.select(first, self.cut.ordinal(), goal, |logit| mass(&softmax, logit));
        }
        self.cut = self.cut.min(Cut::through(softmax.last_from(filters.min_p.log2())));
    }

    /// The shortest start of the order whose weight reaches `goal`, which is not zero. It ends at an
    /// ordinal from `first` to `last`, and none is before `first`.
    fn select(
        &self,
        mut first: u32,
        mut last: u32,
        mut goal: u64,
        weigh: impl Fn(f32) -> u64,
    ) -> Cut {
        // A short row would spend its time on empty bins.
        let len = self.logits.len().next_power_of_two().clamp(16, BINS);
        let bins = &mut [0u64; BINS][..len];
        while first < last {
            let shift = ((last - first).ilog2() + 1).saturating_sub(len.ilog2());
            bins.fill(0);
            for logit in self.logits.clone() {
                let offset = ordinal(logit).wrapping_sub(first);
                if offset <= last - first {
                    bins[(offset >> shift) as usize] += weigh(logit);
                }
            }
            let mut bin = 0;
            while bins[bin] < goal {
                (goal, bin) = (goal - bins[bin], bin + 1);
            }
            first += (bin as u32) << shift;
            last = first + (last - first).min((1 << shift) - 1);
        }
        Cut::making_up(last, weigh(logit(last)), goal)
    }
}
