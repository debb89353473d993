//! The distinct values among sorted keys.
//!
//! `unique_runs` numbers the runs of equal keys, by a [`filter`] that keeps the pairs of neighbours that differ.
//! `unique_finish` does what needs all of the runs.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::filter::{Schedule, filter};
use cumat_device::algorithm::{Global, Load, Memory, Ptr, Run, Store};
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{block_dim_x, block_idx_x, load, store, thread_idx_x};

use crate::check::Note;
use crate::element::kernel_tables;
use crate::index::{store_count, store_integer};
use crate::integers::Integers;
use crate::key::{Bits, KeyOrder};
use crate::lines::Lines;

/// Keys that a thread of `unique_runs` takes.
pub const RUN_ITEMS: usize = 8;

/// Places that a thread of `unique_finish` takes.
pub const FINISH_ROUNDS: usize = 4;

/// Parameters of both kernels. An address of zero stands for something that is not wanted.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct UniqueParams {
    /// How the keys compare.
    pub order: KeyOrder,
    /// The keys, in order and with no gaps.
    pub sorted: u64,
    /// How many there are: under 2^32.
    pub len: u64,
    /// One line, which receives the first key of each run.
    pub values: Lines,
    /// Its length.
    pub capacity: u64,
    /// A line as long, which receives the lengths of the runs.
    pub counts: Lines,
    /// Receives the run of each key, at the key's position.
    pub inverse: Lines,
    /// Items in a line of `inverse`.
    pub line_items: Divisor,
    /// Receives the number of runs.
    pub count: u64,
    /// Receives the count, if it is above the capacity.
    pub overflow: Note,
    /// Bytes in `count`, and in an item of `counts` and `inverse`.
    pub width: u64,
    /// Scratch: a `u32` for each run up to `capacity`, and one more, with where it starts.
    pub starts: u64,
    /// Scratch: a `u32` for each key, with its run.
    pub runs: u64,
    /// For `unique_finish`, a `u32` for each of `runs`, with its position.
    pub positions: u64,
    /// Scratch: the number of runs, as a `u32`.
    pub found: u64,
    /// The launch of `unique_runs`: a filter of the `len - 1` pairs, with room for at most `capacity`.
    pub pairs: Schedule,
    /// Its scratch memory.
    pub scratch: Ptr<u64>,
}

kernel_tables! { UniqueParams, K in [2 4 8]:
    unique_runs = number_runs::<K>, registers = 64;
    unique_finish = finish::<K>, registers = 40;
}

/// Where the first key of each run goes, and its position.
#[derive(Clone, Copy)]
struct RunStarts<'a>(&'a UniqueParams);

impl RunStarts<'_> {
    /// For a run that is at most the capacity.
    #[inline(always)]
    unsafe fn write_one<M: Memory, K: Bits>(self, run: u64, key: K, position: u32) {
        let Self(p) = self;
        // SAFETY: each place exists, and the run has one first key.
        unsafe {
            if run < p.capacity {
                M::write(Ptr::new(p.values.at(0, run)), key);
            }
            if p.starts != 0 {
                M::write(Ptr::new(p.starts + 4 * run), position);
            }
        }
    }
}

/// The `n`th pair that differs ends in the first key of run `n + 1`.
impl<K: Bits> Store<(K, u32)> for RunStarts<'_> {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, pairs: Run, starts: [(K, u32); N]) {
        for i in 0..N {
            if (i as u32) < pairs.len {
                // SAFETY: the filter's capacity is at most that of the values.
                unsafe {
                    self.write_one::<M, K>(pairs.place(i).item + 1, starts[i].0, starts[i].1)
                };
            }
        }
    }
}

#[inline(always)]
unsafe fn number_runs<K: Bits>(p: Params<UniqueParams>) {
    let line = |address, item_stride| Lines { address, line_stride: 0, item_stride };
    let step = size_of::<K>() as u64;
    let [keys, next] = [p.sorted, p.sorted + step].map(|first| line(first, step).typed::<K>());
    let differs =
        keys.zip(next).map(|(key, next), _| p.order.ordinal(key) != p.order.ordinal(next));
    let (starts, store_starts) = (next.map(|key, pair| (key, pair.item as u32 + 1)), RunStarts(&p));
    // SAFETY: the launch contract. The filter takes every key but the first, which exists, and which the one
    // thread that gets the count takes.
    unsafe {
        let kept =
            filter::<RUN_ITEMS, RUN_ITEMS, _>(&p.pairs, p.scratch, differs, starts, store_starts);
        if p.runs != 0 {
            kept.write_running_counts(Integers { lines: line(p.runs + 4, 4), width: 4 });
        }
        if let Some(count) = kept.count() {
            store(p.found, count as u32 + 1);
            store_starts.write_one::<Global, K>(0, Global::read(keys.origin), 0);
            if p.runs != 0 {
                store(p.runs, 0u32);
            }
        }
    }
}

/// The grid covers the keys and the capacity, and has at least one block.
#[inline(always)]
unsafe fn finish<K: Bits>(p: Params<UniqueParams>) {
    let threads = u64::from(block_dim_x());
    let first =
        u64::from(block_idx_x()) * threads * FINISH_ROUNDS as u64 + u64::from(thread_idx_x());
    let place = |i: usize| first + i as u64 * threads;
    // SAFETY: `unique_runs` has run if there are keys, and wrote the start of each run that is read.
    // The positions are a permutation of those of `inverse`.
    unsafe {
        let found = if p.len == 0 { 0 } else { u64::from(load::<u32>(p.found)) };
        if first == 0 {
            store_count(p.count, p.width, found, (p.capacity, p.overflow));
        }
        if (p.inverse.address != 0) & (first < p.len) {
            let words = |list: u64| from_fn(|i| load(list + 4 * place(i).min(p.len - 1)));
            let [positions, runs]: [[u32; FINISH_ROUNDS]; 2] = [words(p.positions), words(p.runs)];
            for i in 0..FINISH_ROUNDS {
                let (line, item) = p.line_items.div_rem(positions[i].into());
                if place(i) < p.len {
                    store_integer(p.inverse.at(line, item), p.width, runs[i].into());
                }
            }
        }
        if p.counts.address != 0 {
            let start = |run| {
                if run < found && run <= p.capacity {
                    load(p.starts + 4 * run)
                } else {
                    p.len as u32
                }
            };
            let spans: [_; FINISH_ROUNDS] = from_fn(|i| [start(place(i)), start(place(i) + 1)]);
            for i in 0..FINISH_ROUNDS {
                if place(i) < p.capacity {
                    let [start, end] = spans[i];
                    store_integer(p.counts.at(0, place(i)), p.width, (end - start).into());
                }
            }
        }
        for i in 0..FINISH_ROUNDS {
            if (found <= place(i)) & (place(i) < p.capacity) {
                store(p.values.at(0, place(i)), K::truncate(u64::MAX));
            }
        }
    }
}
