//! Philox4x32-10 (Salmon et al., 2011), a counter-based generator, and uniform numbers from it.
//!
//! A *state* is two `u64`s: a seed, and a *step* that each call advances. The bits are a pure function
//! of the state and a *block* number, so threads share nothing but the state. One launch never both
//! reads and advances it.

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{index_1d, load, store};
use cumat_device::{Params, VECTOR_BYTES, Vector};

use crate::element::{kernel_tables, kernels};
use crate::lines::Lines;

/// The 128 bits for a counter and a key.
#[inline(always)]
pub fn philox(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    const MULTIPLIERS: [u64; 2] = [0xd251_1f53, 0xcd9e_8d57];
    const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];

    for _ in 0..10 {
        let [low, high] = halves(MULTIPLIERS[0] * u64::from(counter[0]));
        let [other_low, other_high] = halves(MULTIPLIERS[1] * u64::from(counter[2]));
        counter = [other_high ^ counter[1] ^ key[0], other_low, high ^ counter[3] ^ key[1], low];
        key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
    }
    counter
}

#[inline(always)]
fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

/// The bits of one block.
#[derive(Clone, Copy)]
pub struct RandomBlock([u32; 4]);

impl RandomBlock {
    /// Block `number` of a state.
    #[inline(always)]
    pub fn new(seed: u64, step: u64, number: u64) -> Self {
        let (number, step) = (halves(number), halves(step));
        Self(philox([number[0], number[1], step[0], step[1]], halves(seed)))
    }

    /// Four numbers in `[0, 1)`, of 24 bits each.
    #[inline(always)]
    pub fn singles(self) -> [f32; 4] {
        let single = |i: usize| (self.0[i] >> 8) as f32 / (1 << 24) as f32;
        [single(0), single(1), single(2), single(3)]
    }

    /// Two numbers in `[0, 1)`, of 53 bits each.
    #[inline(always)]
    pub fn doubles(self) -> [f64; 2] {
        let bits = |i: usize| u64::from(self.0[i + 1]) << 32 | u64::from(self.0[i]);
        let double = |i: usize| (bits(i) >> 11) as f64 / (1u64 << 53) as f64;
        [double(0), double(2)]
    }

    /// The bits of the singles or the doubles, for `N` items of 4 or 8 bytes.
    #[inline(always)]
    pub fn uniforms<W: Pod, const N: usize>(self) -> [W; N] {
        if N == 4 { bytemuck::cast(self.singles()) } else { bytemuck::cast(self.doubles()) }
    }
}

/// Number `number` of a state's `f64`s.
#[inline(always)]
pub fn double(seed: u64, step: u64, number: u64) -> f64 {
    let [even, odd] = RandomBlock::new(seed, step, number / 2).doubles();
    if number.is_multiple_of(2) { even } else { odd }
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

    /// The seed and the step of a state, which exists.
    #[inline(always)]
    pub(crate) unsafe fn read(&self, state: u64) -> (u64, u64) {
        // SAFETY: the state has two words, which this launch does not write.
        unsafe { (load(self.lines.at(state, 0)), load(self.lines.at(state, 1))) }
    }

    /// Advances a state, if it exists. No other thread of the launch touches it.
    #[inline(always)]
    pub(crate) unsafe fn advance(&self, state: u64) {
        if state < self.len {
            let step = self.lines.at(state, 1);
            // SAFETY: the state exists, and is this thread's alone.
            unsafe { store(step, load::<u64>(step).wrapping_add(1)) };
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
        let (seed, step) = p.states.read(state);
        while block * items < end {
            let (numbers, start) = (RandomBlock::new(seed, step, block), block * items);
            let uniforms = numbers.uniforms::<W, N>();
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
    unsafe { states.advance(index_1d()) }
}
