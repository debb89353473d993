//! A result for each item.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::{Global, Host, Load, Memory, Run, Store};
use crate::raw::divisor::Divisor;
use crate::raw::intrinsics::{block_dim_x, block_idx_x, thread_idx_x};

/// The lines of a map, cut into runs that are numbered line after line.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Shape {
    len: u64,
    line_runs: Divisor,
    runs: u64,
}

impl Shape {
    /// `lines` of `len` items each, in runs of `run_len`. None of these is zero.
    pub const fn new(lines: u64, len: u64, run_len: usize) -> Self {
        let line_runs = len.div_ceil(run_len as u64);
        Self { len, line_runs: Divisor::new(line_runs), runs: lines * line_runs }
    }

    /// How many runs there are.
    pub const fn runs(&self) -> u64 {
        self.runs
    }

    #[inline(always)]
    fn run<const N: usize>(&self, number: u64) -> Run {
        let (line, run) = self.line_runs.div_rem(number);
        Run::within::<N>(line, run * N as u64, self.len)
    }
}

/// Gives `store` the value that `load` has at each place. A thread takes `K` runs of `N` items, and needs 32 to
/// 64 bytes of loads in all to reach the speed of the memory.
///
/// # Safety
/// The grid has a thread for every `K` runs, and the shape is for runs of `N`. Both sides have that shape. They
/// are the same items, or share none.
#[inline(always)]
pub unsafe fn map<const N: usize, const K: usize, L: Load<Value: Pod>>(
    shape: &Shape,
    load: L,
    store: impl Store<L::Value>,
) {
    let threads = u64::from(block_dim_x());
    let first = u64::from(block_idx_x()) * threads * K as u64 + u64::from(thread_idx_x());
    if first >= shape.runs {
        return;
    }
    // A run that does not exist reads the thread's first again, which spares a branch among the loads.
    let exists = |k: usize| first + k as u64 * threads < shape.runs;
    let number = |k: usize| if exists(k) { first + k as u64 * threads } else { first };
    let mut runs = [Run::single(0, 0); K];
    // A dense matrix is one line, which needs no division.
    if shape.runs == shape.line_runs.get() {
        for k in 0..K {
            runs[k] = Run::within::<N>(0, number(k) * N as u64, shape.len);
        }
    } else {
        for k in 0..K {
            runs[k] = shape.run::<N>(number(k));
        }
    }
    // SAFETY: the runs exist, and only this thread has them.
    unsafe {
        let items = load.read::<Global, N, K>(runs);
        for k in 0..K {
            if exists(k) {
                write::<Global, N, _>(&load, &store, runs[k], items[k]);
            }
        }
    }
}

#[inline(always)]
unsafe fn write<M: Memory, const N: usize, L: Load<Value: Pod>>(
    load: &L,
    store: &impl Store<L::Value>,
    run: Run,
    items: [L::Item; N],
) {
    let mut values = [L::Value::zeroed(); N];
    for i in 0..N {
        values[i] = load.value(items[i], run.place(i));
    }
    // SAFETY: the caller vouches for the run.
    unsafe { store.write::<M, N>(run, values) }
}

/// Does the same for some `items` of some `lines`, in plain loops on the CPU.
///
/// # Safety
/// As for [`map`], for those items and in host memory.
#[inline(always)]
pub unsafe fn on_host<L: Load<Value: Pod>>(
    (lines, items): (Range<u64>, Range<u64>),
    load: L,
    store: impl Store<L::Value>,
) {
    for line in lines {
        for item in items.clone() {
            let run = Run::single(line, item);
            // SAFETY: the caller vouches for the item.
            unsafe { write::<Host, 1, _>(&load, &store, run, load.read::<Host, 1, 1>([run])[0]) };
        }
    }
}
