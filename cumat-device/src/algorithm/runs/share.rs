//! One thread's part in reducing the runs among a block's entries.
//!
//! The threads form *teams*, whose lanes are side by side along a line, and each team takes an equal *share* of the
//! entries. It finishes the runs that lie within its share. Its part of a run that began earlier is its *head*,
//! which it leaves in shared memory for the team in whose share that run began.

use bytemuck::{Pod, Zeroable};

use super::block::Block;
use super::{NO_KEY, Reduction, Schedule, Update};
use crate::algorithm::{Global, Load, Run, Store};
use crate::operator::Operator;
use crate::raw::intrinsics::{block_dim_x, opaque, sync_threads, thread_idx_x};
use crate::raw::tiling::Tile;

/// `N` adjacent items in the lines of some entries.
pub struct Share<'a, const N: usize> {
    block: &'a Block,
    /// The items, in line zero.
    items: Run,
    begin: u32,
    end: u32,
    /// The block's entries.
    len: u32,
    /// The entries of a whole share.
    stride: u32,
    lanes: u32,
    is_first: bool,
    has_head: bool,
    band: u64,
}

impl<'a, const N: usize> Share<'a, N> {
    /// This thread's share of the block's `len` entries.
    ///
    /// # Safety
    /// A barrier has followed the filling of the entries.
    #[inline(always)]
    pub unsafe fn new(block: &'a Block, schedule: &Schedule, tile: &Tile, len: u32) -> Self {
        let ((team, lane), lanes) = (schedule.tiling.place(0), schedule.tiling.tile_slots());
        let stride = len.div_ceil(lanes.div_rem(block_dim_x()).0.max(1));
        let begin = if lane < tile.slots { (team * stride).min(len) } else { len };
        let slot = tile.slot + u64::from(lane.min(tile.slots - 1));
        Self {
            block,
            items: Run::within::<N>(0, slot * N as u64, schedule.items),
            begin,
            end: (begin + stride).min(len),
            len,
            stride,
            lanes: lanes.get(),
            is_first: team == 0,
            // SAFETY: the boundary is among the entries.
            has_head: unsafe { block.is_within_a_run(begin) },
            band: tile.band,
        }
    }

    #[inline(always)]
    fn in_line(&self, line: u64) -> Run {
        let mut items = self.items;
        items.start.line = line;
        items
    }

    /// Goes through the share, loading `K` lines at once. Returns the total of its last run, if that goes on.
    ///
    /// # Safety
    /// Each entry with a key names a line of the source and one of the destination, and has a weight of type `W`.
    #[inline(always)]
    pub unsafe fn reduce<const K: usize, T: Pod, W: Pod, L: Load, F, O, U>(
        &self,
        Reduction { load, weigh, operator, update }: &Reduction<L, F, O, U>,
    ) -> [T; N]
    where
        F: Fn(L::Value, W) -> T,
        O: Operator<T>,
        U: Update<T>,
    {
        let (block, end) = (self.block, self.end);
        let (mut totals, mut first, mut is_in_head) = ([O::IDENTITY; N], self.begin, self.has_head);
        // SAFETY: entries are clamped to the share, and only those with a key have lines. The thread that has the
        // last entry of a run writes its items, unless the run began in an earlier share.
        unsafe {
            while first < end {
                let (mut items, mut old) =
                    ([[L::Item::zeroed(); N]; K], [[U::Old::zeroed(); N]; K]);
                let number = |k: usize| (first + k as u32).min(end - 1);
                let (mut exists, mut is_last, mut sources) =
                    ([false; K], [false; K], [self.items; K]);
                for k in 0..K {
                    let (key, line) = block.key_and_line(number(k));
                    sources[k] = self.in_line(line.into());
                    exists[k] = (first + (k as u32) < end) & (key != NO_KEY);
                    is_last[k] = exists[k] & (key != block.key_before(number(k) + 2));
                    if exists[k] {
                        [items[k]] = load.read::<Global, N, 1>([sources[k]]);
                    }
                    if is_last[k] {
                        old[k] = update.read::<Global, N>(self.in_line(key));
                    }
                }
                for k in 0..K {
                    if exists[k] {
                        let weight = block.weight(number(k));
                        for i in 0..N {
                            let term = weigh(load.value(items[k][i], sources[k].place(i)), weight);
                            totals[i] = operator.combine(totals[i], term);
                        }
                    }
                    if is_last[k] {
                        if is_in_head {
                            self.store_head(totals);
                        } else {
                            let target = self.in_line(block.key_before(number(k) + 1));
                            update.write::<Global, N>(target, old[k], totals);
                        }
                        (totals, is_in_head) = ([O::IDENTITY; N], false);
                    }
                }
                first += K as u32;
            }
            if is_in_head {
                self.store_head(totals);
            }
        }
        totals
    }

    /// Finishes the runs that cross shares, or leaves them as partial results if they cross tiles too.
    ///
    /// # Safety
    /// The whole block makes this call, with what [`reduce`](Self::reduce) has returned as `rest`. If a run goes on
    /// outside the block's entries, `partials` has two lines for each band of tiles.
    #[inline(always)]
    pub unsafe fn join<T: Pod, O: Operator<T>>(
        &self,
        rest: [T; N],
        operator: O,
        update: &impl Update<T>,
        partials: impl Store<T>,
    ) {
        let block = self.block;
        // SAFETY: keys are in range, and one thread finishes each item of a run. The barrier separates writing the
        // heads from reading them.
        unsafe {
            sync_threads();
            if self.begin == self.end {
                return;
            }
            let [first_key, last_key] =
                [block.key_before(self.begin + 1), block.key_before(self.end)];
            let goes_on = |key| key == block.key_before(self.len + 1);
            let has_tail =
                block.is_within_a_run(self.end) & !(self.has_head & (last_key == first_key));
            // Turn 0 is for a run that began before the tile, and turn 1 for one that begins in this share and
            // leaves it. A loop keeps to one copy of the code.
            let mut turn = u32::from(!(self.has_head & self.is_first));
            if (turn == 0) & goes_on(first_key) {
                // The run fills the tile. A term that changes nothing keeps its partial results adjacent.
                partials.write::<Global, N>(self.in_line(2 * self.band + 1), [O::IDENTITY; N]);
            }
            while turn < 1 + u32::from(has_tail) {
                let (key, start) =
                    if turn == 0 { (first_key, [O::IDENTITY; N]) } else { (last_key, rest) };
                let totals = self.with_heads(start, key, turn, operator);
                if (turn == 0) | goes_on(key) {
                    partials
                        .write::<Global, N>(self.in_line(2 * self.band + u64::from(turn)), totals);
                } else {
                    let target = self.in_line(key);
                    update.write::<Global, N>(target, update.read::<Global, N>(target), totals);
                }
                turn = opaque(turn + 1);
            }
        }
    }

    /// Combines `totals` with the heads that have this key, in order, from `skipped` teams after this one.
    #[inline(always)]
    unsafe fn with_heads<T: Pod>(
        &self,
        mut totals: [T; N],
        key: u64,
        skipped: u32,
        operator: impl Operator<T>,
    ) -> [T; N] {
        // SAFETY: a share that begins within the run has left a head, before the barrier.
        unsafe {
            let is_in_run = |teams_on: u32| {
                let begin = self.begin + teams_on * self.stride;
                begin < self.len && self.block.key_before(begin + 1) == key
            };
            // Most runs are short, so steps double on the way out, and halve on the way back.
            let (mut last, mut step) = (0, 1);
            while is_in_run(last + step) {
                (last, step) = (last + step, 2 * step);
            }
            while step > 1 {
                step /= 2;
                last += if is_in_run(last + step) { step } else { 0 };
            }
            for teams_on in skipped..last + 1 {
                let thread = thread_idx_x() + teams_on * self.lanes;
                let head: [T; N] = self.block.heads.skip(thread).cast().load_value(0);
                for i in 0..N {
                    totals[i] = operator.combine(totals[i], head[i]);
                }
            }
        }
        totals
    }

    #[inline(always)]
    unsafe fn store_head<T: Pod>(&self, totals: [T; N]) {
        // SAFETY: each thread has room for a head, which others read only after the barrier.
        unsafe { self.block.heads.skip(thread_idx_x()).cast().store_value(0, totals) }
    }
}
