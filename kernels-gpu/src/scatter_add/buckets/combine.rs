//! Sums a bucket, or a part of one, and adds the result to the destination.
//!
//! Neighbouring threads take neighbouring items, counted through the rows of the bucket's entries. The kernels named
//! `single` are for rows of one item, which they read from the partitioned list.

use core::array::from_fn;
use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::Global;
use cumat_device::operator::Addend;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{
    atomic_add, block_dim_x, block_idx_x, grid_dim_x, load, opaque, store, sync_threads,
    thread_idx_x,
};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{self, lane_id, warp_id};
use cumat_device::thread::device_fence;

use super::cells::CellSums;
use super::fixed_point::FixedPoint;
use super::segments::Segments;
use super::{Partitioned, Split};
use crate::WARP;
use crate::element::kernel_tables;
use crate::number::Number;
use crate::scatter_add::Operands;
use crate::scatter_add::recipe::Recipe;
use crate::scatter_add::rounding::Cells;
use crate::scatter_add::sums::Sum;

/// Parameters of the kernels. A block's size is a power of two.
///
/// To sum, there is a block for each of the most parts, and then one for each bucket. Any grid can merge.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CombineParams {
    /// The source has under 2^31 items. The destination's are kept.
    pub operands: Operands,
    /// The keys.
    pub list: Partitioned,
    /// An accumulator for each cell of each of the most parts.
    pub partials: u64,
    /// A byte for each of those, which is zero if the part had no item for it.
    pub touched: u64,
    /// The items in a row.
    pub cols: Divisor,
    /// The rows in a bucket.
    pub bucket_rows: u32,
    /// Not zero in the launch that merges.
    pub is_merge: u32,
}

/// A block's shared memory, unless it merges.
pub struct CombineShared {
    sums: CellSums,
    segments: Segments,
    summed_before: SharedSlice<u32>,
    /// The size of it all.
    pub bytes: u32,
}

impl CombineShared {
    /// For sums of this many `words`.
    #[inline(always)]
    pub const fn new(cells: u32, words: u32, tiles: u32) -> Self {
        let mut layout = SharedLayout::new();
        Self {
            sums: CellSums::new(&mut layout, cells, words),
            segments: Segments::new(&mut layout, tiles),
            summed_before: layout.slice(1),
            bytes: layout.bytes(),
        }
    }
}

/// Whether buckets of so many cells are merged by a launch of their own, as one block would take too long.
#[inline(always)]
pub const fn has_merging_launch(cells: u32, threads: u32) -> bool {
    cells > threads
}

/// Items that a thread loads at once. Eight of the widest would not fit in its registers.
const fn batch<T>() -> usize {
    if size_of::<T>() == 8 { 6 } else { 8 }
}

kernel_tables! { CombineParams, T in floats:
    bucket_sums_single = run::<T, { batch::<T>() }, true>, registers = 64;
    bucket_sums_rows = run::<T, { batch::<T>() }, false>, registers = 64;
}

#[inline(always)]
unsafe fn run<T: Number<Sum: FixedPoint>, const K: usize, const IS_SINGLE: bool>(
    p: Params<CombineParams>,
) {
    let block = Block::<T, K, IS_SINGLE> { p: &p, item: PhantomData };
    // SAFETY: the launch contract.
    unsafe { if p.is_merge != 0 { block.merge() } else { block.sum() } }
}

/// The work of a block whose threads take `K` items at once.
struct Block<'a, T, const K: usize, const IS_SINGLE: bool> {
    p: &'a CombineParams,
    item: PhantomData<T>,
}

impl<T: Number<Sum: FixedPoint>, const K: usize, const IS_SINGLE: bool> Block<'_, T, K, IS_SINGLE> {
    #[inline(always)]
    fn cols(&self) -> u32 {
        if IS_SINGLE { 1 } else { self.p.cols.get() as u32 }
    }

    #[inline(always)]
    fn row_and_col(&self, item: u32) -> (u32, u32) {
        if IS_SINGLE { (item, 0) } else { self.p.cols.div_rem_u32(item) }
    }

    #[inline(always)]
    fn cells(&self) -> u32 {
        self.p.bucket_rows * self.cols()
    }

    #[inline(always)]
    unsafe fn sum(&self) {
        let (list, part) = (&self.p.list, block_idx_x());
        let shared = CombineShared::new(self.cells(), T::Sum::SUM_WORDS, list.tiles);
        let is_part = part < list.most_parts;
        // SAFETY: the launch contract. All threads take the same arms.
        unsafe {
            let split = match is_part {
                true => list.split(part),
                false => Split { bucket: part - list.most_parts, first_part: 0, parts: 1 },
            };
            if split.parts == 0 {
                return;
            }
            let (_, parts) = list.segment(list.tiles, split.bucket);
            let (mut first, mut end) =
                (0, shared.segments.fill(list, split.bucket, || shared.sums.clear()));
            if is_part {
                // Parts are cut between segments, since the order within one is not fixed.
                let (own, share) = (part - u32::from(split.first_part), end / parts.max(1));
                let cut = |part| shared.segments.first_of(part * share);
                (first, end) = (cut(own), if own + 1 < parts { cut(own + 1) } else { end });
            } else if (parts != 0) | (end == 0) {
                return;
            }
            let count_bits = u32::BITS - (end - first).leading_zeros();
            self.accumulate(&shared, first * self.cols(), end * self.cols(), count_bits);
            self.write_cells(&shared.sums, split.bucket, count_bits);
            if (opaque(block_idx_x()) < list.most_parts)
                & !has_merging_launch(self.cells(), block_dim_x())
            {
                self.merge_if_last(shared.summed_before);
            }
        }
    }

    /// Counts the block's part as summed, and merges its bucket if all others are.
    #[inline(always)]
    unsafe fn merge_if_last(&self, summed_before: SharedSlice<u32>) {
        // SAFETY: the whole block is here. With the barriers, the fences order the partial results of each part before
        // the reads of the last.
        unsafe {
            let split = self.p.list.split(block_idx_x());
            sync_threads();
            if thread_idx_x() == 0 {
                device_fence();
                let counter = self.p.list.summed + 4 * u64::from(split.first_part);
                summed_before.store(0, atomic_add(counter, 1));
                device_fence();
            }
            sync_threads();
            if summed_before.load(0) + 1 == u32::from(split.parts) {
                self.merge_cell(split, thread_idx_x());
            }
        }
    }

    /// Makes both passes over the items from `first` to `end`, counted through the bucket's entries. It ends with a
    /// barrier.
    #[inline(always)]
    unsafe fn accumulate(&self, shared: &CombineShared, first: u32, end: u32, count_bits: u32) {
        let (own, step) = (first + warp_id() * WARP * K as u32, block_dim_x() * K as u32);
        let batches = (end - first).div_ceil(step.max(1));
        let (mut items, mut cells) = ([T::zeroed(); K], [0; K]);
        // The second pass goes backwards, so it begins with the batch that is still in registers, and goes on with
        // those that are in the cache. One loop keeps to one copy of the code.
        let mut turn = 0;
        // SAFETY: all threads take equally many turns, and a warp's lanes the same arms. A barrier separates the passes.
        unsafe {
            while turn < 2 * batches {
                let start = own + step * turn.min(2 * batches - 1 - turn);
                if turn == batches {
                    sync_threads();
                }
                if warp::any(start < end) {
                    if warp::any(turn != batches) {
                        (items, cells) = self.load_batch(&shared.segments, start, end);
                    }
                    if turn < batches {
                        shared.sums.raise_tops(cells, items.map(T::widen));
                    } else {
                        let terms = from_fn(|k| match k as u32 * WARP + lane_id() < end - start {
                            true => items[k].widen(),
                            false => Zeroable::zeroed(),
                        });
                        shared.sums.add(cells, terms, count_bits);
                    }
                }
                turn = opaque(turn + 1);
            }
            sync_threads();
        }
    }

    /// This thread's items among its warp's from number `start`, and their cells. The last before `end` stands in for
    /// any after it.
    #[inline(always)]
    unsafe fn load_batch(&self, segments: &Segments, start: u32, end: u32) -> ([T; K], [u32; K]) {
        let (list, src) = (&self.p.list, self.p.operands.src);
        let entry_and_col = |offset: u32| self.row_and_col((start + offset).min(end - 1));
        let col = |k: usize| entry_and_col(k as u32 * WARP + lane_id()).1;
        // SAFETY: the whole warp is here, and items are clamped to the bucket's.
        unsafe {
            let found = segments.find::<K>(|offset| entry_and_col(offset).0);
            let entries = found.map(|(_, place)| load::<u32>(list.entries + 4 * u64::from(place)));
            let items = from_fn(|k| {
                let (tile, place) = found[k];
                load(match IS_SINGLE {
                    true => list.items + size_of::<T>() as u64 * u64::from(place),
                    false => src.at_place((tile * list.tile_len + (entries[k] & 0xffff), col(k))),
                })
            });
            (items, from_fn(|k| (entries[k] >> 16) * self.cols() + col(k)))
        }
    }

    /// Adds the cells that have items to the destination, or leaves all as partial results if the block has a part.
    #[inline(always)]
    unsafe fn write_cells(&self, sums: &CellSums, bucket: u32, count_bits: u32) {
        const BATCH: usize = 4;
        let mut first = thread_idx_x();
        // SAFETY: cells are clamped to the bucket's, and each is one thread's. One that has items is in the destination.
        unsafe {
            while first < sums.len {
                let cells: [u32; BATCH] = from_fn(|i| first + i as u32 * block_dim_x());
                let mut totals = [(false, T::Sum::zeroed()); BATCH];
                for i in 0..BATCH {
                    if cells[i] < sums.len {
                        totals[i] = sums.total(cells[i], count_bits);
                    }
                }
                if block_idx_x() >= self.p.list.most_parts {
                    self.finish(bucket, cells, totals);
                } else {
                    for i in 0..BATCH {
                        if cells[i] < sums.len {
                            let (touched, partial) = self.partial_at(block_idx_x(), cells[i]);
                            store(touched, u8::from(totals[i].0));
                            store(partial, totals[i].1);
                        }
                    }
                }
                first = opaque(first + BATCH as u32 * block_dim_x());
            }
        }
    }

    /// The addresses of a partial result's flag and of its total.
    #[inline(always)]
    fn partial_at(&self, part: u32, cell: u32) -> (u64, u64) {
        let number = u64::from(part * self.cells() + cell);
        (self.p.touched + number, self.p.partials + size_of::<T::Sum>() as u64 * number)
    }

    /// Changes the destination's item for each cell whose total comes with `true`.
    #[inline(always)]
    unsafe fn finish<const C: usize>(
        &self,
        bucket: u32,
        cells: [u32; C],
        totals: [(bool, T::Sum); C],
    ) {
        let (p, recipe) = (self.p, Sum::<T, T>::new(&self.p.operands));
        let places = cells.map(|cell| {
            let (row, col) = self.row_and_col(cell);
            (bucket * p.bucket_rows + row, col)
        });
        let (addresses, mut old) = (places.map(|it| p.operands.dst.at_place(it)), [T::zeroed(); C]);
        // SAFETY: the caller vouches for those cells, which no other thread has.
        unsafe {
            for i in 0..C {
                if totals[i].0 {
                    old[i] = load(addresses[i]);
                }
            }
            for i in 0..C {
                if totals[i].0 {
                    let place = Cells { line: places[i].0.into(), first: places[i].1, step: 1 };
                    store(
                        addresses[i],
                        recipe.finish::<Global, 1>([old[i]], [totals[i].1], place)[0],
                    );
                }
            }
        }
    }

    /// Merges all split buckets. A thread takes one cell at a time.
    #[inline(always)]
    unsafe fn merge(&self) {
        let (list, threads) = (&self.p.list, block_dim_x().max(1));
        let (stretches, mut number) = (self.cells().div_ceil(threads).max(1), block_idx_x());
        // SAFETY: the launch contract. A listed bucket's parts have written all of their cells.
        unsafe {
            while number / stretches < list.most_parts {
                let split = list.split(list.most_parts + number / stretches);
                if split.parts == 0 {
                    return;
                }
                self.merge_cell(split, number % stretches * threads + thread_idx_x());
                number += grid_dim_x();
            }
        }
    }

    /// Adds up a split bucket's parts, in order, if it has this cell.
    #[inline(always)]
    unsafe fn merge_cell(&self, split: Split, cell: u32) {
        const BATCH: usize = 8;
        let (mut first, mut total) = (u32::from(split.first_part), (false, T::Sum::IDENTITY));
        let end = first + u32::from(split.parts);
        // SAFETY: the caller vouches that the parts have written their cells, and that no other thread has this one.
        unsafe {
            while (first < end) & (cell < self.cells()) {
                let partials: [(u8, T::Sum); BATCH] = from_fn(|i| {
                    let at = self.partial_at((first + i as u32).min(end - 1), cell);
                    (load(at.0), load(at.1))
                });
                for i in 0..BATCH {
                    if (partials[i].0 != 0) & (first + (i as u32) < end) {
                        total = (true, total.1.plus(partials[i].1));
                    }
                }
                first = opaque(first + BATCH as u32);
            }
            self.finish(split.bucket, [cell], [total]);
        }
    }
}
