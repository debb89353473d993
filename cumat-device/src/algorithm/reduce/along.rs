//! Reductions along lines.
//!
//! A team is part of a warp, a warp or several. Each warp has a contiguous piece of the span, in which its lanes
//! take runs in turn, so that their loads are adjacent.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::{Schedule, value_on_host};
use crate::algorithm::{Global, Host, Load, Place, Run, Store};
use crate::operator::Operator;
use crate::raw::intrinsics::{
    block_idx_x, grid_dim_x, index_1d, opaque, sync_threads, thread_idx_x,
};
use crate::raw::shared::{SharedLayout, SharedValues};
use crate::raw::warp::{lane_id, shuffle, warp_id};
use crate::raw::words::MAX_WORDS;
use crate::{MAX_WARPS, WARP};

const WARP_LOG2: u32 = WARP.ilog2();

/// The shared memory that a block needs, whatever its values.
pub const fn along_shared_bytes() -> u32 {
    MAX_WARPS * size_of::<[u32; MAX_WORDS]>() as u32
}

/// Reduces each span of each line. A thread loads `K` runs of `N` items at a time.
///
/// # Safety
/// Every thread of the grid makes this call. The schedule is [for it](Schedule::along), `N` and `K`, and gives the
/// grid, whose blocks are whole warps and whole teams with [`along_shared_bytes`]. `load` has its lines, and
/// `store` a place for each of their spans.
#[inline(always)]
pub unsafe fn along<const N: usize, const K: usize, L: Load<Value: Pod>>(
    schedule: &Schedule,
    load: L,
    operator: impl Operator<L::Value>,
    store: impl Store<L::Value>,
) {
    let member = Member::<N, K>::of(schedule);
    // SAFETY: the caller vouches for the operands, and one member of each team writes.
    unsafe {
        let (total, _) = member.reduce(&load, operator);
        if member.has_line & (thread_idx_x() & ((1 << schedule.team_log2) - 1) == 0) {
            store.write::<Global, 1>(Run::single(member.line, member.span), [total]);
        }
    }
}

/// Reduces each line, and then gives `store` a result for each of its items, as a normalisation does.
/// `finish` makes what is needed of a line's total, and `result` uses that on the value at each place.
///
/// A line that takes each thread one batch stays in registers. A longer one is read again, from the caches.
///
/// # Safety
/// As for [`along`], with one span for each line. `store` has the shape of `load`. They are the same items, or
/// share none.
#[inline(always)]
pub unsafe fn along_then_map<
    const N: usize,
    const K: usize,
    L: Load<Value: Pod>,
    F: Copy,
    U: Pod,
>(
    schedule: &Schedule,
    (load, operator): (L, impl Operator<L::Value>),
    finish: impl Fn(L::Value) -> F,
    result: impl Fn(L::Value, F, Place) -> U,
    store: impl Store<U>,
) {
    let result = inlined!(|item, finished, place| result(load.value(item, place), finished, place));
    // SAFETY: the caller vouches for all of it.
    unsafe {
        along_then_map_items::<N, K, L, F, U>(
            (schedule, true),
            (load, operator),
            finish,
            result,
            store,
        )
    }
}

/// The same, with a `result` that gets each item as it was read. Unless it `keeps` them in registers, it reads even a
/// short line again.
#[inline(always)]
pub(crate) unsafe fn along_then_map_items<
    const N: usize,
    const K: usize,
    L: Load<Value: Pod>,
    F: Copy,
    U: Pod,
>(
    (schedule, keeps): (&Schedule, bool),
    (load, operator): (L, impl Operator<L::Value>),
    finish: impl Fn(L::Value) -> F,
    result: impl Fn(L::Item, F, Place) -> U,
    store: impl Store<U>,
) {
    let member = Member::<N, K>::of(schedule);
    // SAFETY: the caller vouches for the operands. The team has read its line before any member writes, and each
    // then reads and writes only runs of its own.
    unsafe {
        let (total, mut items) = member.reduce(&load, operator);
        // A team past the last line has read that one too.
        if block_idx_x() + 1 == grid_dim_x() {
            sync_threads();
        }
        let (finished, mut batch) = (finish(total), member.batches);
        while (batch > 0) & member.has_line {
            let (runs, lens) = member.runs(batch - 1);
            let is_last = batch == member.batches;
            batch = opaque(batch - 1);
            // Its stand-in would be another member's run.
            if lens[0] == 0 {
                continue;
            }
            if !(keeps && is_last) {
                items = load.read::<Global, N, K>(runs);
            }
            for k in 0..K {
                let mut results = [U::zeroed(); N];
                for i in 0..N {
                    results[i] = result(items[k][i], finished, runs[k].place(i));
                }
                if lens[k] > 0 {
                    store.write::<Global, N>(runs[k], results);
                }
            }
        }
    }
}

/// A thread's part in its team's span.
struct Member<const N: usize, const K: usize> {
    /// A team past the last line repeats that one, so that whole warps reach each shuffle.
    has_line: bool,
    line: u64,
    span: u64,
    len: u64,
    /// Its first item, and the step from one of its runs to the next.
    first: u64,
    step: u32,
    /// Those in which some lane of its warp has an item.
    batches: u32,
    /// Those in which every lane has all of its items.
    whole_batches: u32,
    lanes_log2: u32,
    warps_log2: u32,
}

impl<const N: usize, const K: usize> Member<N, K> {
    #[inline(always)]
    fn of(schedule: &Schedule) -> Self {
        let Schedule { results, len, batches, .. } = *schedule;
        let team_log2 = u32::from(schedule.team_log2);
        let (line, span) = schedule.spans.div_rem(index_1d() >> team_log2);
        let (lanes_log2, warps_log2) =
            (team_log2.min(WARP_LOG2), team_log2.saturating_sub(WARP_LOG2));
        let warp = (span << warps_log2) + u64::from(warp_id() & ((1 << warps_log2) - 1));
        let batch_log2 = (N * K).ilog2() + lanes_log2;
        let start = (warp * u64::from(batches)) << batch_log2;
        let left = len.saturating_sub(start).min(u64::from(batches) << batch_log2);
        Self {
            has_line: line < results,
            line: line.min(results - 1),
            span,
            len,
            first: start + u64::from((lane_id() & ((1 << lanes_log2) - 1)) * N as u32),
            step: (N as u32) << lanes_log2,
            batches: ((left + (1 << batch_log2) - 1) >> batch_log2) as u32,
            whole_batches: (left >> batch_log2) as u32,
            lanes_log2,
            warps_log2,
        }
    }

    /// The runs of a batch, and their lengths. One past the end of the line has none, and stands in for it
    /// with a run that exists, which spares a branch among the loads.
    #[inline(always)]
    fn runs(&self, batch: u32) -> ([Run; K], [u32; K]) {
        let first = self.first + u64::from(batch) * u64::from(self.step * K as u32);
        let (first, left) = if first < self.len { (first, self.len - first) } else { (0, 0) };
        let left = left.min(u32::MAX.into()) as u32;
        let (mut runs, mut lens) = ([Run::within::<N>(self.line, first, self.len); K], [0; K]);
        for k in 0..K {
            let skipped = k as u32 * self.step;
            lens[k] = left.saturating_sub(skipped).min(N as u32);
            if lens[k] > 0 {
                runs[k] = Run {
                    start: Place { line: self.line, item: first + u64::from(skipped) },
                    len: lens[k],
                };
            }
        }
        (runs, lens)
    }

    /// The total of the team's span, and the items of this thread's last batch.
    #[inline(always)]
    unsafe fn reduce<L: Load<Value: Pod>, O: Operator<L::Value>>(
        &self,
        load: &L,
        operator: O,
    ) -> (L::Value, [[L::Item; N]; K]) {
        let (mut total, mut items, mut batch) = (O::IDENTITY, [[L::Item::zeroed(); N]; K], 0);
        // SAFETY: the runs exist. All lanes of a warp have as many batches, and all threads of a block have
        // teams of one size, so they meet at each shuffle and at the barrier.
        unsafe {
            while batch < self.batches {
                let (runs, lens) = self.runs(batch);
                items = load.read::<Global, N, K>(runs);
                let value =
                    inlined!(|k: usize, i: usize| load.value(items[k][i], runs[k].place(i)));
                if O::COMMUTES && batch < self.whole_batches {
                    total = operator.combine_all(total, N * K, inlined!(|i| value(i / N, i % N)));
                } else {
                    for k in 0..K {
                        let nth = inlined!(|i| if (i as u32) < lens[k] {
                            value(k, i)
                        } else {
                            O::IDENTITY
                        });
                        total = if O::COMMUTES {
                            operator.combine_all(total, N, nth)
                        } else {
                            let run = operator.combine_all(O::IDENTITY, N, nth);
                            operator.combine(total, among_lanes(run, self.lanes_log2, operator))
                        };
                    }
                }
                batch = opaque(batch + 1);
            }
            if O::COMMUTES {
                total = among_lanes(total, self.lanes_log2, operator);
            }
            if self.warps_log2 > 0 {
                let totals = SharedValues::new(&mut SharedLayout::new(), MAX_WARPS);
                if lane_id() == 0 {
                    totals.store(warp_id(), total);
                }
                sync_threads();
                let mask = (1 << self.warps_log2) - 1;
                total = among_lanes(
                    totals.load(warp_id() & !mask | lane_id() & mask),
                    self.warps_log2,
                    operator,
                );
            }
        }
        (total, items)
    }
}

/// Combines the values of each aligned group of lanes, in order. All of its lanes get the same bits.
///
/// # Safety
/// The whole warp must make this call, with one size of group, which is at most a warp.
#[doc(hidden)]
#[inline(always)]
pub unsafe fn among_lanes<T: Pod>(mut value: T, lanes_log2: u32, operator: impl Operator<T>) -> T {
    let mut bit = 1;
    while bit < 1 << lanes_log2 {
        // SAFETY: the whole warp is here, and the flipped bit is one of a lane's five.
        let other = unsafe { shuffle(value, lane_id() ^ bit) };
        let (left, right) = if lane_id() & bit == 0 { (value, other) } else { (other, value) };
        (value, bit) = (operator.combine(left, right), opaque(2 * bit));
    }
    value
}

/// Reduces some `items` of a line in a plain loop on the CPU.
///
/// # Safety
/// `load` has those items in host memory, and nothing writes them meanwhile.
#[inline(always)]
pub unsafe fn along_on_host<L: Load<Value: Pod>, O: Operator<L::Value>>(
    line: u64,
    items: Range<u64>,
    load: L,
    operator: O,
) -> L::Value {
    /// An operator may read a batch several times, which the nearest cache then holds.
    const BATCH: u64 = 2048;
    let (mut total, mut first) = (O::IDENTITY, items.start);
    while first < items.end {
        // SAFETY: the batch is among the caller's items.
        let nth = inlined!(|i: usize| unsafe { value_on_host(&load, line, first + i as u64) });
        total = operator.combine_all(total, BATCH.min(items.end - first) as usize, nth);
        first += BATCH;
    }
    total
}

/// Does that for the same items of several lines. `store` gets each result at `span`.
///
/// # Safety
/// As for [`along_on_host`]. `store` has those places, and nothing else uses them.
#[inline(always)]
pub unsafe fn each_along_on_host<L: Load<Value: Pod>>(
    (lines, items): (Range<u64>, Range<u64>),
    load: L,
    operator: impl Operator<L::Value>,
    (store, span): (impl Store<L::Value>, u64),
) {
    for line in lines {
        // SAFETY: the caller vouches for the items and the place.
        unsafe {
            let total = along_on_host(line, items.clone(), load, operator);
            store.write::<Host, 1>(Run::single(line, span), [total]);
        }
    }
}
