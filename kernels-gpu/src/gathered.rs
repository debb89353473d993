//! Gathers, as the loads of an algorithm.

use bytemuck::Pod;
use cumat_device::algorithm::{Global, Load, Memory, Place, Run, Strided};

use crate::index::Index;
use crate::number::{Accumulator, Number, bf16, f16};

/// Its line `i` is line `members[i]` of a table, or none if that is out of range. The runs of a read come `R` at a
/// time from one line.
#[derive(Clone, Copy)]
pub(crate) struct Members<T, const R: usize = 1> {
    pub table: Strided<T>,
    /// Not the identity.
    pub members: Index,
}

impl<T: Pod, const R: usize> Members<T, R> {
    /// What lies from a run on, and the runs that are some `lines` below that.
    #[inline(always)]
    fn starting_at<const K: usize>(&self, top: Run, lines: [u32; K]) -> (Self, [Run; K]) {
        let address =
            self.members.entries_as::<u8>().starting_at(Place { line: 0, item: top.start.line });
        let members = Index { address: address.origin.address(), ..self.members };
        let table = self.table.starting_at(Place { line: 0, ..top.start });
        (
            Self { table, members },
            Run { start: Place { line: 0, item: 0 }, ..top }.each_below(lines),
        )
    }

    /// The items of each run, or zeros, and whether it exists. `meanwhile` runs while the members are on their way.
    #[inline(always)]
    unsafe fn read_some<M: Memory, const N: usize, const K: usize>(
        &self,
        mut runs: [Run; K],
        meanwhile: impl FnOnce([u64; K]),
    ) -> ([[T; N]; K], [bool; K]) {
        let (positions, mut exists) = (runs.map(|run| run.start.line), [false; K]);
        // SAFETY: each position has a member, and only members in range are read.
        unsafe {
            let members = match self.members.width {
                4 => read_each::<M, u32, K, R>(self.members.entries_as(), positions).map(u64::from),
                _ => read_each::<M, u64, K, R>(self.members.entries_as(), positions),
            };
            meanwhile(positions);
            for k in 0..K {
                exists[k] = members[k] < self.members.limit;
                runs[k].start.line = if exists[k] { members[k] } else { 0 };
            }
            (self.table.read_some::<M, N, K>(runs, Some(exists)), exists)
        }
    }
}

impl<T: Pod, const R: usize> Load for Members<T, R> {
    /// The flag is not zero if the item exists.
    type Item = (T, u32);
    type Value = Option<T>;

    #[inline(always)]
    unsafe fn read<M: Memory, const N: usize, const K: usize>(
        &self,
        runs: [Run; K],
    ) -> [[Self::Item; N]; K] {
        // SAFETY: the caller vouches for the runs.
        let (items, exists) = unsafe { self.read_some::<M, N, K>(runs, |_| ()) };
        beside(items, exists.map(u32::from))
    }

    #[inline(always)]
    unsafe fn read_runs_below<const N: usize, const K: usize>(
        &self,
        top: Run,
        lines: [u32; K],
    ) -> [[Self::Item; N]; K] {
        let (rest, runs) = self.starting_at(top, lines);
        // SAFETY: they are the caller's runs.
        unsafe { rest.read::<Global, N, K>(runs) }
    }

    #[inline(always)]
    fn value(&self, (item, exists): Self::Item, _: Place) -> Option<T> {
        (exists != 0).then_some(item)
    }
}

/// Those lines, each times its weight. A member that is out of range gives zeros, whatever its weight.
#[derive(Clone, Copy)]
pub(crate) struct Gathered<T: Number, const R: usize = 1, W = <T as Number>::Sum> {
    pub lines: Members<T, R>,
    /// One line. If it is all zeros, all weights are one.
    pub weights: Strided<W>,
}

/// A weight of terms that are summed as `S`.
pub(crate) trait Weight<S>: Pod {
    const ONE: Self;

    fn factor(self) -> S;
}

impl<S: Accumulator> Weight<S> for S {
    const ONE: S = <S as Accumulator>::ONE;

    #[inline(always)]
    fn factor(self) -> S {
        self
    }
}

macro_rules! half_weights {
    ($($half:ty),+) => {$(
        impl Weight<f32> for $half {
            const ONE: Self = <$half>::ONE;

            #[inline(always)]
            fn factor(self) -> f32 {
                self.widen()
            }
        }
    )+};
}

half_weights!(f16, bf16);

impl<T: Number, const R: usize, W: Weight<T::Sum>> Load for Gathered<T, R, W> {
    type Item = (T, T::Sum);
    type Value = T::Sum;

    #[inline(always)]
    unsafe fn read<M: Memory, const N: usize, const K: usize>(
        &self,
        runs: [Run; K],
    ) -> [[Self::Item; N]; K] {
        let mut weights = [W::ONE; K];
        // SAFETY: the caller vouches for the runs, and each position has any weight.
        let (items, exists) = unsafe {
            self.lines.read_some::<M, N, K>(
                runs,
                #[inline(always)]
                |positions| {
                    if self.weights.origin.address() != 0 {
                        weights = read_each::<M, _, K, R>(self.weights, positions);
                    }
                },
            )
        };
        let mut factors = [W::ONE.factor(); K];
        for k in 0..K {
            factors[k] = if exists[k] { weights[k].factor() } else { factors[k] };
        }
        beside(items, factors)
    }

    #[inline(always)]
    unsafe fn read_runs_below<const N: usize, const K: usize>(
        &self,
        top: Run,
        lines: [u32; K],
    ) -> [[Self::Item; N]; K] {
        let (lines, runs) = self.lines.starting_at(top, lines);
        // Without weights the strides are zero, so their address stays so.
        let weights = self.weights.starting_at(Place { line: 0, item: top.start.line });
        // SAFETY: they are the caller's runs.
        unsafe { Self { lines, weights }.read::<Global, N, K>(runs) }
    }

    /// A line's load waits for that of its member, which would otherwise be another trip to memory.
    #[inline(always)]
    unsafe fn prefetch(&self, Place { line, .. }: Place) {
        // SAFETY: each position has a member.
        unsafe { self.lines.members.entries_as::<u8>().prefetch(Place { line: 0, item: line }) }
    }

    #[inline(always)]
    fn value(&self, (item, weight): Self::Item, _: Place) -> T::Sum {
        item.widen().times(weight)
    }
}

/// Each item, with what belongs to its run.
#[inline(always)]
fn beside<T: Copy, U: Copy, const N: usize, const K: usize>(
    items: [[T; N]; K],
    of_runs: [U; K],
) -> [[(T, U); N]; K] {
    let mut pairs = [[(items[0][0], of_runs[0]); N]; K];
    for k in 0..K {
        for i in 0..N {
            pairs[k][i] = (items[k][i], of_runs[k]);
        }
    }
    pairs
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
