//! Matrices whose runs take one kind of access, which is chosen when compiling. A [`Strided`] has the code for every
//! kind at each use.

use bytemuck::Pod;

use super::{Load, Memory, Place, Ptr, Run, Store, Strided};

/// A matrix whose runs are all whole, contiguous and aligned for [wide accesses](Memory::read_wide).
#[derive(Clone, Copy, Debug)]
pub struct Aligned<T>(Strided<T>);

impl<T> Aligned<T> {
    /// # Safety
    /// It is used only for such runs.
    #[inline(always)]
    pub unsafe fn new(matrix: Strided<T>) -> Self {
        Self(Strided { item_stride: size_of::<T>() as u64, ..matrix })
    }
}

impl<T: Pod> Load for Aligned<T> {
    type Item = T;
    type Value = T;

    #[inline(always)]
    unsafe fn read<M: Memory, const N: usize, const K: usize>(
        &self,
        runs: [Run; K],
    ) -> [[T; N]; K] {
        // SAFETY: the caller vouches for the runs, and whoever made this for their alignment.
        runs.map(inlined!(|run: Run| unsafe { M::read_wide(self.0.at(run.start).cast()) }))
    }

    #[inline(always)]
    fn value(&self, item: T, _: Place) -> T {
        item
    }
}

impl<T: Pod> Store<T> for Aligned<T> {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, values: [T; N]) {
        // SAFETY: as for `read`.
        unsafe { M::write_wide(self.0.at(run.start).cast(), values) }
    }
}

/// A matrix with the items of each line in another order, so that threads with adjacent runs access adjacent items,
/// whatever their alignment. It suits algorithms that treat all items of a line alike.
///
/// ```text
/// item of the matrix         0 1 2 3 4 5 6 7 8 9
/// the run of 4 that has it   0 1 2 0 1 2 0 1 2 0
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Interleaved<T> {
    matrix: Strided<T>,
    items: u64,
}

impl<T: Pod> Interleaved<T> {
    /// # Safety
    /// Its lines have this many `items`. It is used for whole lines, in runs of one `N` that start at its multiples.
    #[inline(always)]
    pub unsafe fn new(matrix: Strided<T>, items: u64) -> Self {
        Self { matrix, items }
    }

    /// The first item of the matrix in the run that starts at `item`, and the step to its next, in lines of `items`.
    #[doc(hidden)]
    #[inline(always)]
    pub fn first_and_step<const N: usize>(item: u64, items: u64) -> (u64, u64) {
        (item / N as u64, items.div_ceil(N as u64))
    }

    /// The places of a run's items, and how many of those exist.
    #[inline(always)]
    fn places<const N: usize>(&self, Place { line, item }: Place) -> ([Ptr<T>; N], u32) {
        let (number, runs) = Self::first_and_step::<N>(item, self.items);
        let (mut places, mut len) = ([self.matrix.at(Place { line, item: number }); N], 1);
        for i in 1..N {
            // Each comes from the one before, since offsets would each be kept in registers.
            places[i] = places[i - 1].byte_add(runs.wrapping_mul(self.matrix.item_stride));
            len += u32::from(number + i as u64 * runs < self.items);
        }
        (places, len)
    }
}

impl<T: Pod> Load for Interleaved<T> {
    type Item = T;
    type Value = T;

    #[inline(always)]
    unsafe fn read<M: Memory, const N: usize, const K: usize>(
        &self,
        runs: [Run; K],
    ) -> [[T; N]; K] {
        let mut items = [[T::zeroed(); N]; K];
        for k in 0..K {
            let (places, len) = self.places::<N>(runs[k].start);
            // SAFETY: the caller vouches for the line, which has the first `len` places.
            unsafe {
                items[k][0] = M::read(places[0]);
                for i in 1..N {
                    items[k][i] = M::read_within(places[i], i as u32, len);
                }
            }
        }
        items
    }

    #[inline(always)]
    fn value(&self, item: T, _: Place) -> T {
        item
    }
}

impl<T: Pod> Store<T> for Interleaved<T> {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, values: [T; N]) {
        let (places, len) = self.places::<N>(run.start);
        for i in 0..N {
            if i == 0 || (i as u32) < len {
                // SAFETY: as for `read`.
                unsafe { M::write(places[i], values[i]) };
            }
        }
    }
}
