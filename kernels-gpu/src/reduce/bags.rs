//! A reduction over bags, as a kernel and as a loop for the CPU device.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::bags::{self, Offsets, Sizes};
use cumat_device::algorithm::{Memory, Run, Store};

use super::{Job, Part, Reduction, Term, totals_of};
use crate::Kernel;
use crate::bags::{BagParams, STREAM_LINES};
use crate::lines::Lines;

/// What it reads and writes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct BagOperands {
    /// The items.
    pub src: Lines,
    /// The rest, but for the count, which is each bag's own.
    pub job: Job,
    /// The bits of each result of an empty bag.
    pub empty: u64,
}

/// A kernel, and what its plan must know.
pub type BagKernel = (Kernel<BagParams<BagOperands>>, Sizes);

/// Its code.
pub struct BagStage {
    /// For any lines on a GPU.
    pub kernel: BagKernel,
    /// For the CPU: reduces some items of some bags.
    pub on_host: unsafe fn(&BagOperands, &Offsets, Part),
}

/// The `V` and the `K` of a kernel for lines of at least a run. Large totals leave room for fewer items.
pub(super) const fn wide_batch<T, Total>() -> (usize, usize) {
    (if size_of::<Total>() > 4 { 4 } else { 16 / size_of::<T>() }, STREAM_LINES)
}

impl BagOperands {
    #[inline(always)]
    fn finish<T: Term, R: Reduction<T>>(&self, lines: Range<u64>) -> impl Fn(R::Total) -> [u64; 2] {
        let (count, empty) = (lines.end.saturating_sub(lines.start), [self.empty; 2]);
        #[inline(always)]
        move |total| if count == 0 { empty } else { R::finish(total, &self.job.of_count(count)) }
    }
}

/// Takes the bits of both results.
#[derive(Clone, Copy)]
struct Results<'a>(&'a Job);

impl Store<[u64; 2]> for Results<'_> {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, bits: [[u64; 2]; N]) {
        // SAFETY: the caller vouches for the place.
        unsafe { self.0.write::<M, N>(run, bits) }
    }
}

#[inline(always)]
pub(super) unsafe fn reduce<T: Term, R: Reduction<T>, const V: usize, const K: usize>(
    p: Params<BagParams<BagOperands>>,
) {
    let it = &p.operands;
    // SAFETY: the launch contract.
    unsafe {
        bags::reduce::<V, K, _, _, _, _>(
            p.schedule(),
            (totals_of::<T, R>(it.src.contiguous_if::<T>(V > 1), &it.job), R::operator()),
            #[inline(always)]
            |lines| it.finish::<T, R>(lines),
            Results(&it.job),
        );
    }
}

pub(super) unsafe fn on_host<T: Term, R: Reduction<T>>(
    it: &BagOperands,
    offsets: &Offsets,
    part: Part,
) {
    let (load, finish) = (totals_of::<T, R>(it.src, &it.job), |lines| it.finish::<T, R>(lines));
    // SAFETY: the operands are host memory, of which the caller has this part to itself.
    unsafe { bags::on_host::reduce(offsets, part, (load, R::operator()), finish, Results(&it.job)) }
}
