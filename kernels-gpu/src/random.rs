//! Fills matrices with uniform numbers from [`Philox`].
//!
//! A *state* is two `u64`s: a seed, and a *step* that each call advances. The bits are a pure function
//! of the state and a *block* number, so threads share nothing but the state. One launch never both
//! reads and advances it.

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::{Global, Memory, Ptr};
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{index_1d, store};
use cumat_device::{Params, Philox, VECTOR_BYTES, Vector};

use crate::element::{kernel_tables, kernels};
use crate::lines::Lines;

/// The bits of a block's numbers, for `N` floats of 4 or 8 bytes.
#[inline(always)]
pub fn uniforms<W: Pod, const N: usize>(sequence: Philox, block: u64) -> [W; N] {
    if N == 4 { bytemuck::cast(sequence.f32s(block)) } else { bytemuck::cast(sequence.f64s(block)) }
}

/// One state that all rows share, or one for each row.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct States {
    /// A line for each state: its seed, and its step.
    pub lines: Lines,
    /// How many there are.
    pub len: u64,
}

impl States {
    /// The state that a row of `cols` takes its numbers from, and how many of them earlier rows take.
    #[inline(always)]
    pub fn source(&self, row: u64, cols: u64) -> (u64, u64) {
        if self.len == 1 { (0, row * cols) } else { (row, 0) }
    }

    /// The seed and the step of a state.
    ///
    /// # Safety
    /// The state exists in this memory, and nothing writes it meanwhile.
    #[inline(always)]
    pub unsafe fn read<M: Memory>(&self, state: u64) -> (u64, u64) {
        let word = |number| Ptr::new(self.lines.at(state, number));
        // SAFETY: the state has two words.
        unsafe { (M::read(word(0)), M::read(word(1))) }
    }

    /// Advances a state, if it exists.
    ///
    /// # Safety
    /// The states are in this memory, and nothing else touches this one meanwhile.
    #[inline(always)]
    pub unsafe fn advance<M: Memory>(&self, state: u64) {
        if state < self.len {
            let step = Ptr::<u64>::new(self.lines.at(state, 1));
            // SAFETY: the state exists, and is the caller's alone.
            unsafe { M::write(step, M::read(step).wrapping_add(1)) };
        }
    }
}

/// Parameters of `random_uniform_W`, for floats of `W` bytes. The threads of a row take turns at its blocks.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct UniformParams {
    /// Where the bits come from.
    pub states: States,
    /// A line for each row.
    pub dst: Lines,
    /// Its rows.
    pub rows: u64,
    /// Its columns.
    pub cols: u64,
    /// The threads of a row.
    pub row_threads: u64,
    /// What consecutive threads run through: `row_threads` if rows are dense, and otherwise `rows`.
    pub inner: Divisor,
}

kernel_tables! { UniformParams, W in [4 8]:
    random_uniform = write_blocks::<W, { size_of::<Vector>() / size_of::<W>() }>, registers = 64;
}

kernels! { States, registers = 32:
    random_advance = advance_each,
}

#[inline(always)]
unsafe fn write_blocks<W: Pod, const N: usize>(p: Params<UniformParams>) {
    let (outer, inner) = p.inner.div_rem(index_1d());
    let has_dense_rows = p.dst.item_stride == size_of::<W>() as u64;
    let (row, thread) = if has_dense_rows { (outer, inner) } else { (inner, outer) };
    if (row >= p.rows) | (thread >= p.row_threads) {
        return;
    }
    let ((state, first), items) = (p.states.source(row, p.cols), N as u64);
    let end = first + p.cols;
    // Counted so, each item is at its number among the state's.
    let at = |number: u64| p.dst.at(row, number.wrapping_sub(first));
    let has_vectors = has_dense_rows & at(0).is_multiple_of(VECTOR_BYTES);
    let mut block = first / items + thread;
    // SAFETY: the row has a state, each store is within the row, and no other thread has these blocks of it.
    unsafe {
        let (seed, step) = p.states.read::<Global>(state);
        while block * items < end {
            let (uniforms, start) =
                (uniforms::<W, N>(Philox::new(seed, step), block), block * items);
            if has_vectors & (start >= first) & (start + items <= end) {
                store::<Vector>(at(start), bytemuck::cast(uniforms));
            } else {
                for i in 0..N {
                    if (first..end).contains(&(start + i as u64)) {
                        store(at(start + i as u64), uniforms[i]);
                    }
                }
            }
            block += p.row_threads;
        }
    }
}

/// Its grid has a thread for each state.
#[inline(always)]
unsafe fn advance_each(states: Params<States>) {
    // SAFETY: threads have different numbers.
    unsafe { states.advance::<Global>(index_1d()) }
}
