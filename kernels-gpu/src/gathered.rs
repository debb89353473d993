//! A weighted gather, as the load of an algorithm.

use cumat_device::algorithm::{Load, Memory, Place, Run, Strided};
use cumat_device::raw::intrinsics::prefetch;

use crate::index::Index;
use crate::number::{Accumulator, Number};

/// Its line `i` is line `members[i]` of a table, times weight `i`. A member that is out of range gives zeros, whatever
/// its weight.
#[derive(Clone, Copy)]
pub(crate) struct Gathered<T: Number> {
    pub table: Strided<T>,
    pub members: Index,
    /// One line. If its address is zero, all weights are one.
    pub weights: Strided<T::Sum>,
}

impl<T: Number> Load for Gathered<T> {
    type Item = (T, T::Sum);
    type Value = T::Sum;

    #[inline(always)]
    unsafe fn read<M: Memory, const N: usize, const K: usize>(
        &self,
        mut runs: [Run; K],
    ) -> [[Self::Item; N]; K] {
        let positions = runs.map(|run| run.start.line);
        let (mut weights, mut exists) = ([T::Sum::ONE; K], [false; K]);
        // SAFETY: each position has a member and any weight, and only members in range are read.
        unsafe {
            let members = self.members.read::<M, K>(positions);
            if self.weights.origin.address() != 0 {
                for k in 0..K {
                    weights[k] = M::read(self.weights.at(Place { line: 0, item: positions[k] }));
                }
            }
            for k in 0..K {
                exists[k] = members[k] < self.members.limit;
                runs[k].start.line = if exists[k] { members[k] } else { 0 };
            }
            let items = self.table.read_some::<M, N, K>(runs, exists);
            let mut terms = [[(T::zeroed(), T::Sum::ONE); N]; K];
            for k in 0..K {
                for i in 0..N {
                    terms[k][i] = (items[k][i], if exists[k] { weights[k] } else { T::Sum::ONE });
                }
            }
            terms
        }
    }

    #[inline(always)]
    fn value(&self, (item, weight): Self::Item, _: Place) -> T::Sum {
        item.widen().times(weight)
    }

    /// Only the member, which the line's address waits for.
    #[inline(always)]
    unsafe fn prefetch(&self, Place { line, .. }: Place) {
        // SAFETY: the position has a member.
        unsafe { prefetch(self.members.address + line * self.members.stride) }
    }
}
