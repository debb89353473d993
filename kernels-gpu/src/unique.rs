//! The distinct values among sorted keys.
//!
//! `unique_runs` numbers the runs of equal keys, and `unique_finish` does what needs all of them.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::operator::Add;
use cumat_device::raw::block::BlockScan;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{
    block_dim_x, block_idx_x, load, opaque, store, sync_threads, thread_idx_x,
};
use cumat_device::raw::look_back::{ByWarp, LookBack};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{self, lane_id, warp_id};
use cumat_device::{Params, WARP};

use crate::check::Note;
use crate::element::kernel_tables;
use crate::index::{store_count, store_integer};
use crate::key::{Bits, KeyOrder};
use crate::lines::Lines;

/// Keys that a thread of `unique_runs` takes.
pub const RUN_ROUNDS: usize = 8;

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
    /// It has a tile for each block of `unique_runs`.
    pub look_back: LookBack,
}

kernel_tables! { UniqueParams, K in [2 4 8]:
    unique_runs = number_runs::<K>, registers = 64;
    unique_finish = finish::<K>, registers = 40;
}

/// The shared memory of a block of `unique_runs`.
pub struct RunsShared {
    scan: BlockScan<u32>,
    /// The tile's number, and the runs before it.
    words: SharedSlice<u32>,
    /// The size of all of it.
    pub bytes: u32,
}

impl RunsShared {
    /// The same for every block.
    pub const LAYOUT: Self = {
        let mut layout = SharedLayout::new();
        Self { scan: BlockScan::new(&mut layout), words: layout.slice(2), bytes: layout.bytes() }
    };
}

/// How many runs start before this warp's keys, given how many start among them. The whole block must
/// make this call.
#[inline(always)]
unsafe fn runs_before(p: &UniqueParams, tile: u32, in_warp: u32) -> u32 {
    let RunsShared { scan, words, .. } = RunsShared::LAYOUT;
    // SAFETY: the tile has a leaf, which the last warp serves alone. A barrier separates the word's
    // write from its reads.
    unsafe {
        let through = scan.inclusive(if lane_id() == 0 { in_warp } else { 0 }, Add);
        if warp_id() == block_dim_x() / WARP - 1 {
            let before = p.look_back.leaf(0, tile.into()).exchange(through, Add, ByWarp);
            if lane_id() == 0 {
                words.store(1, before);
            }
        }
        sync_threads();
        words.load(1) + through - in_warp
    }
}

#[inline(always)]
unsafe fn number_runs<K: Bits>(p: Params<UniqueParams>) {
    // SAFETY: places are clamped to the keys for a load, and checked for a store. Each run has one
    // first key, and its number is checked against the capacity. All threads reach the votes.
    unsafe {
        let tile = p.look_back.first_tile(RunsShared::LAYOUT.words);
        let warp = u64::from(tile) * u64::from(block_dim_x() / WARP) + u64::from(warp_id());
        let start = warp * u64::from(WARP) * RUN_ROUNDS as u64;
        let place = |i: usize| start + u64::from(i as u32 * WARP + lane_id());
        let key = |place: u64| load::<K>(p.sorted + place.min(p.len - 1) * size_of::<K>() as u64);
        let keys: [K; RUN_ROUNDS] = from_fn(|i| key(place(i)));
        let previous: [K; RUN_ROUNDS] = from_fn(|i| key(place(i).saturating_sub(1)));
        let (mut firsts, mut in_warp) = ([0; RUN_ROUNDS], 0);
        for i in 0..RUN_ROUNDS {
            let differs = p.order.ordinal(keys[i]) != p.order.ordinal(previous[i]);
            firsts[i] = warp::ballot(differs | (place(i) == 0));
            in_warp += firsts[i].count_ones();
        }

        let (mut before, lane) = (runs_before(&p, tile, in_warp), opaque(lane_id()));
        // Anew, so that the places are not kept in registers meanwhile.
        let place = |i: usize| start + u64::from(i as u32 * WARP + lane);
        for i in 0..RUN_ROUNDS {
            let is_first = firsts[i] >> lane_id() & 1 != 0;
            let run = u64::from(before + warp::rank(firsts[i]) + u32::from(is_first) - 1);
            before += firsts[i].count_ones();
            if is_first & (run < p.capacity) {
                store(p.values.at(0, run), keys[i]);
            }
            if is_first & (run <= p.capacity) & (p.starts != 0) {
                store(p.starts + 4 * run, place(i) as u32);
            }
            if (place(i) < p.len) & (p.runs != 0) {
                store(p.runs + 4 * place(i), run as u32);
            }
        }
        let has_last_key =
            (start..start + u64::from(WARP) * RUN_ROUNDS as u64).contains(&(p.len - 1));
        if has_last_key & (lane == 0) {
            store(p.found, before);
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
