//! Lines so short that runs in registers would be mostly padding.
//!
//! A block reads a tile of whole lines into shared memory, in the order in which they lie. One thread then goes along
//! each line, so an item takes one exponential, and its line's bits depend on nothing else.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::{Global, Memory, Place, Ptr, Strided};
use cumat_device::operator::ExpSum;
use cumat_device::raw::divisor::TileDivisor;
use cumat_device::raw::intrinsics::{block_dim_x, block_idx_x, opaque, sync_threads, thread_idx_x};
use cumat_device::raw::real::Real;
use cumat_device::raw::shared::{SharedLayout, SharedSlice};

use super::Normaliser;
use crate::element::kernel_tables;
use crate::lines::Lines;
use crate::number::Number;

/// The most items of a tile for each thread of its block.
pub const ITEMS_PER_THREAD: usize = 8;

/// Items of a line whose exponentials overlap.
const BATCH: usize = 4;

/// Parameters of the kernels. The grid has a block for each tile.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ShortParams {
    /// The input, by its contiguous rows.
    pub src: Lines,
    /// The output, likewise. It is disjoint from the input.
    pub dst: Lines,
    /// How many lines have a softmax of their own.
    pub lines: u64,
    /// The threads that are side by side. A block is whole rows of them, and each starts at its own place in the tile.
    pub width: TileDivisor,
    /// The rows and the columns from one of a thread's items to the next. All threads together cover the tile once.
    pub step: [u32; 2],
    /// The rows and the columns of a tile.
    pub tile: [u32; 2],
    /// Not zero if the lines are the columns.
    pub is_across: u32,
    /// Not zero for the logarithm.
    pub is_log: u32,
}

impl ShortParams {
    /// An odd one keeps the threads' lines in different banks.
    #[inline(always)]
    fn pitch(&self) -> u32 {
        self.tile[1] | 1
    }

    /// The lines in a tile.
    #[inline(always)]
    pub fn tile_lines(&self) -> u32 {
        if self.is_across != 0 { self.tile[1] } else { self.tile[0] }
    }

    /// The shared memory of a block that computes in floats of this size: the tile, and a scale for each line.
    pub fn shared_bytes(&self, real_bytes: u32) -> u32 {
        (self.tile[0] * self.pitch() + self.tile_lines()) * real_bytes
    }

    /// The address of a thread's first item in a matrix, and the step to the next.
    #[inline(always)]
    fn walk<T: Pod>(&self, matrix: Lines, first: Place) -> (Ptr<T>, u64) {
        let (matrix, [line, item]) = (matrix.typed::<T>(), self.step.map(u64::from));
        (
            matrix.at(first),
            Strided { origin: Ptr::<T>::new(0), ..matrix }.at(Place { line, item }).address(),
        )
    }
}

kernel_tables! { ShortParams, T in floats:
    softmax_short = whole_tile::<T, T>, registers = if size_of::<T>() == 8 { 80 } else { 48 };
}

/// The kernels whose results are `f32`s, and wider than their items.
pub mod widening {
    use super::*;

    kernel_tables! { ShortParams, T in halves as "_f32":
        softmax_short = whole_tile::<T, f32>, registers = 48;
    }
}

#[inline(always)]
unsafe fn whole_tile<I: Number<Sum: Real>, O: Number<Sum = I::Sum>>(p: Params<ShortParams>) {
    let (is_across, is_log) = (p.is_across != 0, p.is_log != 0);
    let first = u64::from(block_idx_x()) * u64::from(p.tile_lines());
    let lines = (p.lines - first).min(p.tile_lines().into()) as u32;
    let (row, col) = p.width.div_rem(thread_idx_x());
    let (corner, [rows, cols]) = match is_across {
        true => (Place { line: 0, item: first }, [p.tile[0], lines]),
        false => (Place { line: first, item: 0 }, [lines, p.tile[1]]),
    };
    let own = Place { line: corner.line + u64::from(row), item: corner.item + u64::from(col) };
    let exists =
        |i: usize| (row + i as u32 * p.step[0] < rows) & (col + i as u32 * p.step[1] < cols);

    let mut layout = SharedLayout::new();
    let (cells, scales) =
        (layout.slice::<I::Sum>(p.tile[0] * p.pitch()), layout.slice::<I::Sum>(p.tile_lines()));
    let own_cells = cells.skip(row * p.pitch() + col).step_by(p.step[0] * p.pitch() + p.step[1]);
    let (own_scales, len, (line_step, item_step)) = match is_across {
        true => (scales.skip(col).step_by(p.step[1]), rows, (1, p.pitch())),
        false => (scales.skip(row).step_by(p.step[0]), cols, (p.pitch(), 1)),
    };

    // SAFETY: the launch contract. Only places in the tile are used. Each cell has one thread in each of the three
    // steps, and barriers part those.
    unsafe {
        let ((mut src, step), mut items) =
            (p.walk::<I>(p.src, own), [I::zeroed(); ITEMS_PER_THREAD]);
        let stand_in = p.src.typed::<I>().at(corner);
        for i in 0..ITEMS_PER_THREAD {
            // Reading the corner again spares a branch among the loads.
            items[i] = Global::read(if exists(i) { src } else { stand_in });
            src = src.byte_add(step);
        }
        for i in 0..ITEMS_PER_THREAD {
            if exists(i) {
                own_cells.store(i as u32, items[i].widen());
            }
        }
        sync_threads();

        let mut line = thread_idx_x();
        while line < lines {
            let items = cells.skip(line * line_step).step_by(item_step);
            scales.store(line, normalise(items, len, is_log).scale);
            line = opaque(line + block_dim_x());
        }
        sync_threads();

        let (mut dst, step) = p.walk::<O>(p.dst, own);
        for i in 0..ITEMS_PER_THREAD {
            if exists(i) {
                let (term, scale) = (own_cells.load(i as u32), own_scales.load(i as u32));
                Global::write(dst, O::round(if is_log { term - scale } else { term * scale }));
            }
            dst = dst.byte_add(step);
        }
    }
}

/// Replaces each of a line's items with all of its result but the scale.
#[inline(always)]
unsafe fn normalise<F: Real>(items: SharedSlice<F>, len: u32, is_log: bool) -> Normaliser<F> {
    let (mut total, mut first) = (ExpSum { max: F::NEG_INFINITY, sum: F::ZERO }, 0);
    // SAFETY: the caller has the line to itself, and each position is within it.
    unsafe {
        while first < len {
            for i in 0..BATCH as u32 {
                total.max = total.max.larger(items.load((first + i).min(len - 1)));
            }
            first = opaque(first + BATCH as u32);
        }
        first = 0;
        while first + BATCH as u32 <= len {
            add_terms::<F, BATCH>(&mut total, items.skip(first), is_log);
            first = opaque(first + BATCH as u32);
        }
        while first < len {
            add_terms::<F, 1>(&mut total, items.skip(first), is_log);
            first = opaque(first + 1);
        }
    }
    Normaliser::new(total, is_log)
}

#[inline(always)]
unsafe fn add_terms<F: Real, const K: usize>(
    total: &mut ExpSum<F>,
    items: SharedSlice<F>,
    is_log: bool,
) {
    let mut exponents = [F::ZERO; K];
    // SAFETY: the caller has `K` items to itself.
    unsafe {
        for k in 0..K {
            exponents[k] = items.load(k as u32) - total.max;
        }
        for k in 0..K {
            let power = exponents[k].quick_exp();
            total.sum = total.sum + power;
            items.store(k as u32, if is_log { exponents[k] } else { power });
        }
    }
}
