//! A weighted gather, as the load of an algorithm.

use bytemuck::Pod;
use cumat_device::algorithm::{Load, Memory, Place, Run, Strided};

use crate::index::Index;
use crate::number::{Accumulator, Number};

/// Its line `i` is line `members[i]` of a table, times weight `i`. A member that is out of range gives zeros, whatever
/// its weight. The runs of a read come `R` at a time from one line.
#[derive(Clone, Copy)]
pub(crate) struct Gathered<T: Number, const R: usize = 1> {
    pub table: Strided<T>,
    /// Not the identity.
    pub members: Index,
    /// One line. If its address is zero, all weights are one.
    pub weights: Strided<T::Sum>,
}

impl<T: Number, const R: usize> Load for Gathered<T, R> {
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
            let members = match self.members.width {
                4 => read_each::<M, u32, K, R>(self.members.entries_as(), positions).map(u64::from),
                _ => read_each::<M, u64, K, R>(self.members.entries_as(), positions),
            };
            if self.weights.origin.address() != 0 {
                weights = read_each::<M, _, K, R>(self.weights, positions);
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
}

/// The items of a list at `positions`, which are equal `R` at a time.
#[inline(always)]
unsafe fn read_each<M: Memory, T: Pod, const K: usize, const R: usize>(
    list: Strided<T>,
    positions: [u64; K],
) -> [T; K] {
    let mut items = [T::zeroed(); K];
    for k in 0..K {
        let place = list.at(Place { line: 0, item: positions[k] });
        // SAFETY: the caller vouches for the positions.
        items[k] = if k % R == 0 { unsafe { M::read(place) } } else { items[k - k % R] };
    }
    items
}
