//! Means and variances of very few items each, such as the coordinates of points.
//!
//! A batch across lines would be mostly padding, and moments take many instructions even for that. So this is a map,
//! in which one thread finds each result alone.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::map::{self, Shape};
use cumat_device::algorithm::{Load, Memory, Run, Store};
use cumat_device::operator::Operator;

use super::{Job, Reduction, Term};
use crate::lines::Lines;

/// The most items of a result.
pub const FEW_ITEMS: u64 = 3;

/// The results that a thread takes.
pub const FEW_RESULTS: usize = 4;

/// Parameters of the kernels.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct FewParams {
    /// Each result takes one item of each line.
    pub src: Lines,
    /// Its count is that of the lines, from one to [`FEW_ITEMS`].
    pub job: Job,
    /// That of one line, in runs of one item.
    pub shape: Shape,
}

/// Takes the bits of both results, which have a line for each item of the map.
#[derive(Clone, Copy)]
struct Results<'a>(&'a Job);

impl Store<[u64; 2]> for Results<'_> {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, bits: [[u64; 2]; N]) {
        // SAFETY: the caller vouches for the result.
        unsafe { self.0.write::<M, 1>(Run::single(run.start.item, 0), [bits[0]]) }
    }
}

#[inline(always)]
pub(super) unsafe fn reduce<T: Term, R: Reduction<T>>(p: Params<FewParams>) {
    let (job, operator) = (&p.job, R::operator());
    // A line that does not exist reads the last again, which spares a branch among the loads.
    let line = |number: u64| p.src.skip(number.min(job.count - 1), 0).typed::<T>();
    let results = line(0).zip(line(1)).zip(line(2)).map(
        #[inline(always)]
        |((first, second), third), _| {
            let later = [R::total(second, 1, job), R::total(third, 2, job)];
            let nth =
                |i: usize| if i as u64 + 1 < job.count { later[i] } else { identity_of(operator) };
            R::finish(operator.combine_all(R::total(first, 0, job), 2, nth), job)
        },
    );
    // SAFETY: the launch contract.
    unsafe { map::map::<1, FEW_RESULTS, _>(&p.shape, results, Results(job)) }
}

#[inline(always)]
fn identity_of<T, O: Operator<T>>(_: O) -> T {
    O::IDENTITY
}
