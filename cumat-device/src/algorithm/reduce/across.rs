//! Reductions across lines, such as down the columns of a row-major matrix.
//!
//! A block's threads are side by side along the lines, with a run each. Below each are the other members of its
//! team, who take the lines of a span in turn. If the lines are short, further teams take the next spans.

use core::ops::Range;

use bytemuck::Pod;

use super::{Schedule, value_on_host};
use crate::algorithm::{Global, Host, Load, Run, Store};
use crate::operator::Operator;
use crate::raw::intrinsics::{block_dim_x, block_idx_x, opaque, sync_threads, thread_idx_x};
use crate::raw::shared::{SharedLayout, SharedValues};

/// The shared memory of a block of `threads`, for runs of `run_len` and values of `value_bytes`.
pub const fn across_shared_bytes(threads: u32, run_len: usize, value_bytes: usize) -> u32 {
    threads * (run_len * value_bytes.next_multiple_of(4)) as u32
}

/// Reduces each span of the items at each position. A thread loads runs of `N` from `K` lines at a time.
///
/// # Safety
/// Every thread of the grid makes this call. The schedule is [for it](Schedule::across), `N` and `K`, and gives the
/// grid, whose blocks are a power of two with [`across_shared_bytes`]. `load` has its lines, and `store` a place
/// for each span of each result.
#[inline(always)]
pub unsafe fn across<const N: usize, const K: usize, L: Load<Value: Pod>, O: Operator<L::Value>>(
    schedule: &Schedule,
    load: L,
    operator: O,
    store: impl Store<L::Value>,
) {
    let (team_log2, width_log2) = (u32::from(schedule.team_log2), u32::from(schedule.width_log2));
    let (band, tile) = schedule.tiles.div_rem(block_idx_x().into());
    let block_spans = block_dim_x() >> (team_log2 + width_log2);
    let (first_span, first_item) = (band * u64::from(block_spans), (tile << width_log2) * N as u64);

    let (row, column) = (thread_idx_x() >> width_log2, thread_idx_x() & ((1 << width_log2) - 1));
    let (span, item) =
        (first_span + u64::from(row >> team_log2), first_item + u64::from(column * N as u32));
    let (member, share) =
        (u64::from(row & ((1 << team_log2) - 1)), u64::from(schedule.batches) * K as u64);
    // Taking turns keeps the loads of short lines adjacent, but changes the order.
    let (skipped, step) = if O::COMMUTES { (member, 1 << team_log2) } else { (member * share, 1) };
    let mut line = ((span * share) << team_log2) + skipped;

    let (mut totals, mut batch) = ([O::IDENTITY; N], 0);
    while (batch < schedule.batches) & (line < schedule.len) & (item < schedule.results) {
        let run = Run::within::<N>(line, item, schedule.results);
        // SAFETY: the run's line exists.
        unsafe { add_lines::<N, K, _, _>(&mut totals, run, (step, schedule.len), &load, operator) };
        (line, batch) = (line + u64::from(step) * K as u64, opaque(batch + 1));
    }

    let shared = SharedValues::new(&mut SharedLayout::new(), block_dim_x() * N as u32);
    // SAFETY: each thread writes totals of its own, and all pass the barrier before any reads. Each result of a
    // span is one thread's, and is checked.
    unsafe {
        for i in 0..N {
            shared.store(i as u32 * block_dim_x() + thread_idx_x(), totals[i]);
        }
        sync_threads();
        let (mut cell, cells_log2) = (thread_idx_x(), width_log2 + N.ilog2());
        while cell < block_spans << cells_log2 {
            let (team, place) = (cell >> cells_log2, cell & ((1 << cells_log2) - 1));
            let first = place % N as u32 * block_dim_x()
                + (team << (team_log2 + width_log2))
                + place / N as u32;
            let (span, result) = (first_span + u64::from(team), first_item + u64::from(place));
            if (span < schedule.spans()) & (result < schedule.results) {
                let (mut total, mut member) = (shared.load(first), 1);
                while member < 1 << team_log2 {
                    total = operator.combine(total, shared.load(first + (member << width_log2)));
                    member = opaque(member + 1);
                }
                store.write::<Global, 1>(Run::single(result, span), [total]);
            }
            cell = opaque(cell + block_dim_x());
        }
    }
}

/// Adds the items of `run`, and those of the next lines that are `step` apart and before `end`, up to `K` in all.
#[inline(always)]
unsafe fn add_lines<const N: usize, const K: usize, L: Load<Value: Pod>, O: Operator<L::Value>>(
    totals: &mut [L::Value; N],
    run: Run,
    (step, end): (u32, u64),
    load: &L,
    operator: O,
) {
    let left = (end - run.start.line).min(u32::MAX.into()) as u32;
    let exists = |k: usize| k as u32 * step < left;
    // A line that does not exist reads the first again, which spares a branch among the loads.
    let mut runs = [run; K];
    for k in 1..K {
        runs[k].start.line += u64::from(if exists(k) { k as u32 * step } else { 0 });
    }
    // SAFETY: the caller vouches for the lines before the end.
    let items = unsafe { load.read::<Global, N, K>(runs) };
    let value = inlined!(|k: usize, i: usize| load.value(items[k][i], runs[k].place(i)));
    if exists(K - 1) {
        for i in 0..N {
            totals[i] = operator.combine_all(totals[i], K, inlined!(|k| value(k, i)));
        }
        return;
    }
    for i in 0..N {
        let nth = inlined!(|k| if k == 0 || exists(k) { value(k, i) } else { O::IDENTITY });
        totals[i] = operator.combine_all(totals[i], K, nth);
    }
}

/// Reduces some `lines` at some of their `items`, in plain loops on the CPU. `store` gets each result at `span`.
///
/// # Safety
/// `load` has those items in host memory, and nothing writes them meanwhile. `store` has those places, and
/// nothing else uses them.
#[inline(always)]
pub unsafe fn across_on_host<L: Load<Value: Pod>, O: Operator<L::Value>>(
    (lines, items): (Range<u64>, Range<u64>),
    load: L,
    operator: O,
    (store, span): (impl Store<L::Value>, u64),
) {
    /// Results that advance together. Their lines are then read a page or so at a time.
    const WIDTH: usize = 512;
    /// Lines that are combined at once.
    const BATCH: u64 = 8;
    // SAFETY: the places are among the caller's.
    let value = inlined!(|line, item| unsafe { value_on_host(&load, line, item) });
    for first in items.clone().step_by(WIDTH) {
        let totals = &mut [O::IDENTITY; WIDTH][..WIDTH.min((items.end - first) as usize)];
        let rest = lines.end - (lines.end - lines.start) % BATCH;
        for line in (lines.start..rest).step_by(BATCH as usize) {
            for i in 0..totals.len() {
                let nth = inlined!(|k: usize| value(line + k as u64, first + i as u64));
                totals[i] = operator.combine_all(totals[i], BATCH as usize, nth);
            }
        }
        for line in rest..lines.end {
            for i in 0..totals.len() {
                totals[i] = operator.combine(totals[i], value(line, first + i as u64));
            }
        }
        for (result, &total) in (first..).zip(&*totals) {
            // SAFETY: the caller vouches for the place.
            unsafe { store.write::<Host, 1>(Run::single(result, span), [total]) };
        }
    }
}
