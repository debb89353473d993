//! One result for each run of equal keys in a sorted list: CUB's `ReduceByKey`, for whole lines.
//!
//! Each [`Entry`] of a [`List`] names a line of the source, and has a key. The lines of a run are combined item by
//! item, in the list's order, and the result goes to the line of the destination that the key names. After a
//! sort, that is a scatter-add that needs no atomics, and so repeats bit for bit.
//!
//! ```
//! use cumat_device::algorithm::runs::{Overwrite, Reduction};
//! use cumat_device::algorithm::{Ptr, Strided};
//! use cumat_device::operator::Max;
//!
//! let (keys, values, mut largest) = ([0u64, 0, 2, 2, 2], [3u32, 1, 4, 9, 5], [0u32; 3]);
//! let column = |first: usize| Strided::<u32> { origin: Ptr::new(first as u64), line_stride: 4, item_stride: 4 };
//! let reduction = Reduction {
//!     load: column(values.as_ptr().expose_provenance()),
//!     weigh: |value, ()| value,
//!     operator: Max,
//!     update: Overwrite(column(largest.as_mut_ptr().expose_provenance())),
//! };
//! let list = Ptr::<u64>::new(keys.as_ptr().expose_provenance() as u64);
//! // SAFETY: there are five keys and values, and each key is a place among the results.
//! unsafe { reduction.on_host((list, 5), 0..5, 0..1) };
//! assert_eq!(largest, [3, 0, 9]);
//! ```
//!
//! On a GPU each block takes an equal *tile* of the list, so no mix of lengths is slow. A run that crosses the edge
//! of a tile leaves a *partial result* on each side. Those are a much shorter sorted list, for another launch, and
//! so on until one tile holds them all.
//!
//! ```text
//! keys       | 1 1 2 5 | 5 5 5 5 | 5 6 7 7 |      1, 2, 6 and 7 are finished
//! partials   |  -   5  |  5   5  |  5   -  |
//! ```

#[doc(hidden)]
pub mod block;
mod host;
mod list;
#[doc(hidden)]
pub mod share;

use block::{Block, Contents};
use bytemuck::{Pod, Zeroable};
pub use list::{Entry, List, NO_KEY};
use share::Share;

use super::{Load, Memory, Ptr, Run, Store};
use crate::operator::Operator;
use crate::raw::intrinsics::{block_dim_x, block_idx_x};
use crate::raw::shared::SharedLayout;
use crate::raw::tiling::Tiling;

/// What is combined, how, and where the results go.
#[derive(Clone, Copy, Debug)]
pub struct Reduction<L, F, O, U> {
    /// The source, whose lines the entries name.
    pub load: L,
    /// Makes a term of each value and its entry's weight.
    pub weigh: F,
    /// Combines the terms.
    pub operator: O,
    /// The destination, whose lines the keys name.
    pub update: U,
}

/// A destination whose new items can depend on its old ones, as when results are added to it.
///
/// Reading and writing are apart, so that the old items can be on their way together with the last terms.
pub trait Update<T>: Copy {
    /// What is read of an old item.
    type Old: Copy + Zeroable;

    /// The old items of a run. Those past its end are arbitrary.
    ///
    /// # Safety
    /// As for [`Store::write`].
    unsafe fn read<M: Memory, const N: usize>(&self, run: Run) -> [Self::Old; N];

    /// Writes the new ones.
    ///
    /// # Safety
    /// As for [`Store::write`].
    unsafe fn write<M: Memory, const N: usize>(
        &self,
        run: Run,
        old: [Self::Old; N],
        values: [T; N],
    );
}

/// A [`Store`] as an [`Update`] that reads nothing.
#[derive(Clone, Copy, Debug)]
pub struct Overwrite<S>(pub S);

impl<T, S: Store<T>> Update<T> for Overwrite<S> {
    type Old = ();

    #[inline(always)]
    unsafe fn read<M: Memory, const N: usize>(&self, _: Run) -> [(); N] {
        [(); N]
    }

    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, _: [(); N], values: [T; N]) {
        // SAFETY: the caller vouches for the run.
        unsafe { self.0.write::<M, N>(run, values) }
    }
}

/// How a list is shared among blocks.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Schedule {
    /// A line for each entry, and a slot for each thread's adjacent items.
    #[doc(hidden)]
    pub tiling: Tiling,
    /// Items in a line.
    #[doc(hidden)]
    pub items: u64,
}

impl Schedule {
    /// For `len` entries and lines of `items`, neither of which is zero. A block takes `tile_len` entries, which
    /// are more than two. Up to 32 of its threads, the `lanes`, are side by side, with `lane_items` items each.
    pub fn new((len, items): (u64, u64), tile_len: u32, lanes: u32, lane_items: usize) -> Self {
        let slots = items.div_ceil(lane_items as u64);
        Self { tiling: Tiling::new((len, slots), (tile_len, lanes)), items }
    }

    /// The blocks of the grid.
    pub fn blocks(&self) -> u64 {
        self.tiling.tiles()
    }

    /// How many partial results a launch leaves. With none, it is the last.
    pub fn partials(&self) -> u64 {
        if self.tiling.bands() > 1 { 2 * self.tiling.bands() } else { 0 }
    }

    /// The shared memory of a block of `threads`, for `N` terms of type `T` in each, and weights of type `W`.
    pub fn shared_bytes<const N: usize, T, W>(&self, threads: u32) -> u32 {
        let mut layout = SharedLayout::new();
        self.block::<N, T, W>(&mut layout, threads);
        layout.bytes()
    }

    #[inline(always)]
    fn block<const N: usize, T, W>(&self, layout: &mut SharedLayout, threads: u32) -> Block {
        let contents = if size_of::<W>() == 0 { Contents::Lines } else { Contents::WeightedLines };
        let entries = (self.tiling.tile_lines(), contents);
        Block::new(layout, (threads, size_of::<[T; N]>()), entries, size_of::<W>())
    }
}

/// Where a launch leaves its [partial results](Schedule::partials).
#[derive(Clone, Copy, Debug)]
pub struct Partials<S> {
    /// Receives a key for each, and is the [`List`] of the next launch. One that is unused gets [`NO_KEY`].
    pub keys: Ptr<u64>,
    /// Receives a line for each.
    pub store: S,
}

impl<L: Load, F, O, U> Reduction<L, F, O, U> {
    /// The body of a kernel. A thread takes `N` adjacent items of a line, and loads `K` lines at a time.
    ///
    /// # Safety
    /// Every thread of the grid makes this call. The schedule is for `N`, and gives the grid and its shared
    /// memory. The list has its entries, in which equal keys are adjacent. Each entry with a key names a line of
    /// the source and one of the destination. There is room for the partial results, if there are any.
    #[inline(always)]
    pub unsafe fn run<const N: usize, const K: usize, T: Pod, E: List>(
        &self,
        schedule: &Schedule,
        list: E,
        partials: Partials<impl Store<T>>,
    ) where
        F: Fn(L::Value, E::Weight) -> T,
        O: Operator<T>,
        U: Update<T>,
    {
        let block = schedule.block::<N, T, E::Weight>(&mut SharedLayout::new(), block_dim_x());
        let tile = schedule.tiling.tile(block_idx_x().into());
        // SAFETY: the caller vouches for the list and the operands, and the whole block is here.
        unsafe {
            block.fill(list, schedule.tiling.lines(), &tile);
            block.write_partial_keys(partials.keys, schedule.tiling.lines(), &tile);
            let share = Share::<N>::new(&block, schedule, &tile, tile.lines);
            let rest = share.reduce::<K, T, E::Weight, _, _, _, _>(self);
            share.join(rest, self.operator, &self.update, partials.store);
        }
    }
}
