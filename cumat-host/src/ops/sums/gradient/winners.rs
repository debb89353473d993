//! The gradient of a maximum: pairing each element with the position that gets it.

use std::fmt;

use cumat_device::raw::divisor::Divisor;
use cumat_kernels::check::Note;
use cumat_kernels::integers::Integers;
use cumat_kernels::scatter_add::winners::{PAIR_ON_HOST, PairParams, pair_winners};

use super::Keyed;
use crate::base::number::ElementType;
use crate::base::{Fault, IntegerKind, Region, Result, Rule, Shape};
use crate::ops::copy::plan::thread_for_each;
use crate::ops::sums::scatter_add::job::Scatter;
use crate::runtime::host::HostScratch;
use crate::runtime::{Call, Input, Steps};

/// The positions of the maxima.
#[derive(Clone, Copy)]
pub(super) struct Winners<P> {
    pub positions: P,
    pub kind: IntegerKind,
}

impl fmt::Debug for Winners<Input<'_>> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Positions").field("shape", &self.positions.shape()).finish_non_exhaustive()
    }
}

impl<'a> Winners<Input<'a>> {
    pub fn read_in(self, call: &mut Call<'a>, shape: Shape) -> Result<Winners<Region>> {
        let positions = call.read(self.positions)?;
        call.check_shape("the positions", shape, positions)?;
        Ok(Winners { positions, kind: self.kind })
    }
}

impl Keyed {
    /// The same scatter, of the pairs that a launch makes, if there are winners. Its source is not empty.
    pub(super) fn paired(&self, steps: &mut Steps, job: Scatter) -> Scatter {
        let Some((params, rule)) = self.pairing() else { return job };
        let pairs = steps.scratch::<u8>(self.pair_bytes()).address;
        let params = PairParams { pairs, stray: steps.note(Some(rule)), ..params };
        let grid = thread_for_each(steps.card, self.src.rows * self.src.cols);
        steps.launch(&pair_winners[self.items], grid, &params);
        self.of_pairs(job, pairs)
    }

    /// The same on the CPU, with the memory that has the pairs.
    pub(super) unsafe fn paired_on_cpu(
        &self,
        job: Scatter,
    ) -> Result<(Scatter, Option<HostScratch>), Fault> {
        let Some((params, rule)) = self.pairing() else { return Ok((job, None)) };
        let pairs = HostScratch::new(self.pair_bytes() as usize)?;
        // SAFETY: the CPU contract; the positions have the source's shape, and there is room for the pairs.
        match unsafe { PAIR_ON_HOST[self.items](&PairParams { pairs: pairs.address(), ..params }) }
        {
            Some((bag, position)) => Err(rule.broken(bag, position)),
            None => Ok((self.of_pairs(job, pairs.address()), Some(pairs))),
        }
    }

    fn pairing(&self) -> Option<(PairParams, Rule)> {
        let Winners { positions, kind } = self.winners?;
        let params = PairParams {
            src: self.src.as_lines(),
            winners: Integers { lines: positions.as_lines(), width: positions.item_bytes },
            offsets: self.pooled?.offsets,
            items: Divisor::new(self.src.cols),
            pairs: 0,
            stray: Note::NONE,
        };
        Some((params, Rule::Winner(kind)))
    }

    fn pair_bytes(&self) -> u64 {
        (self.src.rows * self.src.cols).saturating_mul(2 * self.accumulator().bytes())
    }

    fn of_pairs(&self, job: Scatter, address: u64) -> Scatter {
        let src =
            Region::dense(address, (self.src.rows, self.src.cols), 2 * self.accumulator().bytes());
        let items =
            if job.dst.item_bytes > self.items.bytes() { ElementType::F32 } else { self.items };
        Scatter { items, has_winners: true, src, ..job }
    }
}
