//! A block's way through its span, which is the same for a reduction and a scan.
//!
//! It makes two passes. The first takes only the piece of a bag that goes on in the next span, and publishes its
//! total. The second starts from what the earlier spans have published, and gives the results.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::chain::Link;
use super::span::{CUT_LANES, Cut};
use super::tile::{Joined, Shared, Tile, combine};
use super::{Schedule, below};
use crate::WARP;
use crate::algorithm::{Global, Load};
use crate::operator::Operator;
use crate::raw::intrinsics::{
    atomic_add, block_dim_x, block_idx_x, opaque, sync_threads, thread_idx_x,
};
use crate::raw::warp::shuffle;

/// Cells that a thread loads from shared memory at once.
const BATCH: u32 = 4;

pub(super) struct Walk<'a, L: Load, O, const V: usize, const K: usize, const IS_SCAN: bool> {
    pub schedule: &'a Schedule,
    pub load: L,
    pub operator: O,
    pub exclusive: Option<L::Value>,
}

/// What is left of a pass.
struct Rest {
    end: u64,
    /// Segments that end in it.
    segments: u32,
    /// Whether the next tile begins in a segment of which earlier spans have lines.
    has_prefix: bool,
}

impl<T, L, O, const V: usize, const K: usize, const IS_SCAN: bool> Walk<'_, L, O, V, K, IS_SCAN>
where
    T: Pod,
    L: Load<Value = T>,
    O: Operator<T>,
{
    /// If so, prefixes are added to each result one after another, as the other [scans](crate::algorithm::scan) do.
    const IS_MONOTONE: bool = IS_SCAN && O::IS_MONOTONE;

    /// Calls `write` in each active thread for each tile, with the number of segments that end there. The cells then
    /// hold a scan's results, or a reduction's at the last line of each segment.
    ///
    /// # Safety
    /// As for [`reduce`](super::reduce).
    #[inline(always)]
    pub unsafe fn run(&self, write: impl Fn(&Tile<T, V, K>, u32)) {
        const { assert!(matches!(K, 4 | 8 | 16 | 32), "a thread takes 4, 8, 16 or 32 lines") };
        let schedule = self.schedule;
        let shared = Shared::new(schedule, K as u32, size_of::<[T; V]>() as u32);
        // SAFETY: the caller vouches for the launch. Each branch around a barrier is on what all threads have read
        // from the same words.
        unsafe {
            let band = find_span(schedule, &shared);
            let (team, member) = schedule.width.div_rem(thread_idx_x());
            let item = schedule.run_of(band, member) * V as u64;
            let mut tile = Tile {
                schedule,
                shared,
                first_line: 0,
                lines: 0,
                first_segment: 0,
                team,
                member,
                band,
                is_active: (team < schedule.teams) & (item < schedule.items),
                value: PhantomData,
            };
            tile.clear_marks();

            let mut pass = u32::from(schedule.scratch == 0);
            while pass < 2 {
                tile.refresh();
                let mut rest = self.begin_pass(&mut tile, pass == 0);
                while (tile.first_line < rest.end) | (rest.segments > 0) {
                    let ended = self.take_tile(&mut tile, &rest, pass == 0);
                    if tile.is_active & (pass == 1) {
                        write(&tile, ended);
                    }
                    tile.first_line += u64::from(tile.lines);
                    tile.first_segment += u64::from(ended);
                    // Only offsets that go back can leave segments after the last line.
                    rest.segments =
                        if tile.first_line < rest.end { rest.segments - ended } else { 0 };
                    rest.has_prefix &= ended == 0;
                }
                if pass == 0 {
                    exchange::<T, V>(schedule, &shared, self.operator, IS_SCAN);
                }
                pass = opaque(pass + 1);
            }
        }
    }

    /// What each segment starts from.
    #[inline(always)]
    fn start(&self) -> [T; V] {
        [self.exclusive.unwrap_or(O::IDENTITY); V]
    }

    /// Moves the tile to the start of a pass, and sets the carry.
    #[inline(always)]
    unsafe fn begin_pass(&self, tile: &mut Tile<T, V, K>, is_first: bool) -> Rest {
        let (schedule, cuts) = (self.schedule, tile.shared.cuts);
        // SAFETY: a barrier has followed the writing of the cuts, of the prefixes, and the reading of the carry.
        unsafe {
            let (before, after): (Cut, Cut) = (cuts.load_value(0), cuts.load_value(1));
            let last_begin = after.begin.max(before.line);
            let (mut first, mut end) = (before, after.line);
            if is_first {
                // A monotone total must be the last result, bit for bit, so its tiles are those of the results.
                let early = match Self::IS_MONOTONE {
                    true => (last_begin - before.line) as u32 % (schedule.teams * K as u32).max(1),
                    false => 0,
                };
                let line =
                    if after.is_within_a_segment() { last_begin - u64::from(early) } else { end };
                let segment = after.segment - u64::from((line < last_begin) & (after.segment > 0));
                first = Cut { segment, begin: after.begin, line };
                if !IS_SCAN && schedule.offsets.bag_of_segment(after.segment).is_none() {
                    first.line = end;
                }
            } else if !IS_SCAN {
                end = last_begin;
            }
            (tile.first_line, tile.first_segment) = (first.line, first.segment);

            let has_prefix = !is_first & first.is_within_a_segment();
            if tile.is_active & (tile.team == 0) {
                let mut carry =
                    if first.is_within_a_segment() { [O::IDENTITY; V] } else { self.start() };
                let mut level = 0;
                while has_prefix & !Self::IS_MONOTONE & (level < schedule.levels.into()) {
                    let prefix = tile.own(tile.shared.prefixes).load_value(level);
                    (carry, level) = (combine(self.operator, prefix, carry), opaque(level + 1));
                }
                tile.own(tile.shared.carries).store_value(0, carry);
            }
            let segments = after.segment.saturating_sub(first.segment) as u32;
            Rest { end: end.max(first.line), segments, has_prefix }
        }
    }

    /// Takes the next lines. Returns how many segments end among them.
    #[inline(always)]
    unsafe fn take_tile(&self, tile: &mut Tile<T, V, K>, rest: &Rest, is_first: bool) -> u32 {
        let (schedule, shared) = (self.schedule, tile.shared);
        let left = rest.end - tile.first_line;
        tile.lines = left.min((schedule.teams * K as u32).into()) as u32;
        let has_lines = tile.is_active & (tile.lines > 0);
        let mut items = [[L::Item::zeroed(); V]; K];
        // SAFETY: the first barrier ends the use of the tile before, the second follows the marks and the staging,
        // and the last the results. All threads pass each.
        unsafe {
            tile.refresh();
            if has_lines {
                items = self.read(tile, left);
            }
            sync_threads();
            tile.mark(rest.segments);
            tile.refresh();
            if V == 1 && has_lines {
                for k in 0..K {
                    tile.cell(tile.loaded_line(k)).store_value(0, self.values(tile, k, items[k]));
                }
            }
            sync_threads();

            let ended = shared.ended.load(0);
            let (mut tail, mut ends) = ([O::IDENTITY; V], 0);
            if tile.is_active {
                ends = shared.ends.load(tile.team);
                if V == 1 {
                    tail = self.fold_cells(tile, ends);
                } else {
                    for k in 0..K {
                        self.step(
                            &mut tail,
                            tile,
                            (k as u32, ends),
                            self.values(tile, k, items[k]),
                        );
                    }
                }
            }
            tile.refresh();
            let joined = tile.join(tail, ends, self.operator);
            if tile.is_active & !is_first {
                self.finish_first_segment(tile, ends, &joined, rest.has_prefix);
            }
            sync_threads();
            if tile.is_active & (tile.team + 1 == schedule.teams) {
                tile.own(shared.carries).store_value(0, joined.through);
            }
            tile.clear_marks();
            ended
        }
    }

    /// Loads the thread's items of a tile that has lines. The pass has `left` from its first.
    #[inline(always)]
    unsafe fn read(&self, tile: &Tile<T, V, K>, left: u64) -> [[L::Item; V]; K] {
        let (top, mut lines) = (tile.run(tile.first_line), [0; K]);
        for k in 0..K {
            lines[k] = tile.loaded_line(k).min(tile.lines - 1);
        }
        // The team's members share out its lines of the next tile.
        let ahead = tile.lines
            + tile.team * K as u32
            + self.schedule.width.div_rem(tile.member * K as u32).0;
        // SAFETY: lines are clamped to the tile, or checked against the pass.
        unsafe {
            if u64::from(ahead) < left {
                self.load.prefetch(top.start.below(ahead));
            }
            if V == 1 {
                let (read, mut items) =
                    (self.load.read_below(top.start, lines), [[L::Item::zeroed(); V]; K]);
                for k in 0..K {
                    items[k][0] = read[k];
                }
                return items;
            }
            let mut runs = [top; K];
            for k in 0..K {
                runs[k] = below(top, lines[k]);
            }
            self.load.read::<Global, V, K>(runs)
        }
    }

    #[inline(always)]
    fn values(&self, tile: &Tile<T, V, K>, k: usize, items: [L::Item; V]) -> [T; V] {
        let (run, mut values) =
            (below(tile.run(tile.first_line), tile.loaded_line(k)), [O::IDENTITY; V]);
        for i in 0..V {
            values[i] = self.load.value(items[i], run.place(i));
        }
        values
    }

    /// Goes through the thread's cells, and returns its tail.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    unsafe fn fold_cells(&self, tile: &Tile<T, V, K>, ends: u32) -> [T; V] {
        let (mut total, mut first) = ([O::IDENTITY; V], 0);
        while first < tile.team_lines() {
            let mut batch = [total; BATCH as usize];
            // SAFETY: all the cells have been staged, and are this thread's.
            unsafe {
                for i in 0..BATCH {
                    batch[i as usize] = tile.team_cells().load_value(first + i);
                }
                for i in 0..BATCH {
                    self.step(&mut total, tile, (first + i, ends), batch[i as usize]);
                }
            }
            first = opaque(first + BATCH);
        }
        total
    }

    /// Adds one of the thread's lines to its total, if that line exists.
    #[inline(always)]
    unsafe fn step(
        &self,
        total: &mut [T; V],
        tile: &Tile<T, V, K>,
        (line, ends): (u32, u32),
        values: [T; V],
    ) {
        let (before, is_end) = (*total, ends >> line & 1 != 0);
        let after =
            if line < tile.team_lines() { combine(self.operator, before, values) } else { before };
        if IS_SCAN | is_end {
            let result = if self.exclusive.is_some() { before } else { after };
            // SAFETY: the cell is this thread's.
            unsafe { tile.team_cells().store_value(line, result) };
        }
        *total = if is_end { self.start() } else { after };
    }

    /// Puts what comes before the thread's lines in front of the results of their first segment.
    #[inline(always)]
    unsafe fn finish_first_segment(
        &self,
        tile: &Tile<T, V, K>,
        ends: u32,
        &Joined { near, far, .. }: &Joined<T, V>,
        has_prefix: bool,
    ) {
        let (operator, last) = (self.operator, ends.trailing_zeros());
        let lines = if IS_SCAN { 0 } else { last }..(last + 1).min(tile.team_lines());
        // SAFETY: the cells are this thread's, and it has written them. The prefixes came before this pass.
        unsafe {
            if !Self::IS_MONOTONE {
                let before = combine(operator, far, near);
                return change(tile, lines, inlined!(|it| combine(operator, before, it)));
            }
            let both = inlined!(|it| combine(operator, far, combine(operator, near, it)));
            change(tile, lines.clone(), both);
            if has_prefix {
                let head_end = self.schedule.boundary(tile.first_segment + 1);
                let is_in_head = tile.first_line + u64::from(tile.team * K as u32) < head_end;
                let mut level = 0;
                while is_in_head & (level < self.schedule.levels.into()) {
                    let prefix = tile.own(tile.shared.prefixes).load_value(level);
                    change(tile, lines.clone(), inlined!(|it| combine(operator, prefix, it)));
                    level = opaque(level + 1);
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn change<T: Pod, const V: usize, const K: usize>(
    tile: &Tile<T, V, K>,
    mut lines: core::ops::Range<u32>,
    new: impl Fn([T; V]) -> [T; V],
) {
    let cells = tile.team_cells();
    while lines.start < lines.end {
        // SAFETY: the caller vouches for the cells.
        unsafe { cells.store_value(lines.start, new(cells.load_value(lines.start))) };
        lines.start = opaque(lines.start + 1);
    }
}

/// Fills in the block's number and its cuts, and returns its band. It ends with a barrier.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
#[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
unsafe fn find_span(schedule: &Schedule, shared: &Shared) -> u32 {
    // SAFETY: the first warp is whole, each word has one writer, and the counter is only accessed atomically.
    unsafe {
        if thread_idx_x() < WARP {
            let mut number = block_idx_x();
            // A block waits only for lower numbers, so those must have started.
            if (schedule.scratch != 0) & (thread_idx_x() == 0) {
                number = atomic_add(schedule.scratch, 1);
            }
            let number = shuffle(number, 0);
            let cut = schedule.cut(schedule.bands.div_rem_u32(number).0);
            if thread_idx_x().is_multiple_of(CUT_LANES) {
                shared.cuts.store_value(thread_idx_x() / CUT_LANES, cut);
            }
            if thread_idx_x() == 0 {
                shared.number.store(0, number);
            }
        }
        sync_threads();
        schedule.bands.div_rem_u32(shared.number.load(0)).1
    }
}

/// Publishes the carry, and waits for the prefixes if they are needed. It begins and ends with a barrier.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
#[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
unsafe fn exchange<T: Pod, const V: usize>(
    schedule: &Schedule,
    shared: &Shared,
    operator: impl Operator<T>,
    is_scan: bool,
) {
    let line_len = schedule.width.get() * V as u32;
    // SAFETY: each item is published by one thread before that waits, and each prefix has one writer.
    unsafe {
        sync_threads();
        let (span, band) = schedule.bands.div_rem_u32(shared.number.load(0));
        let (before, after): (Cut, Cut) = (shared.cuts.load_value(0), shared.cuts.load_value(1));
        let first = u64::from(band) * u64::from(line_len);
        let items = (schedule.items - first).min(line_len.into()) as u32;
        let link = inlined!(|item: u32, earlier| Link {
            schedule,
            span,
            item: first + u64::from(item),
            earlier
        });

        // Every span publishes, so that even offsets which go back leave nobody waiting for ever.
        let (mut item, earlier) = (opaque(thread_idx_x()), schedule.spans_before(span, &after));
        while item < items {
            link(item, earlier).publish(shared.carries.cast::<T>().load_value(item), operator);
            item = opaque(item + block_dim_x());
        }
        if before.is_within_a_segment() {
            let is_needed = is_scan | (before.segment < after.segment);
            let earlier = if is_needed { schedule.spans_before(span, &before) } else { 0 };
            let mut cell = opaque(thread_idx_x());
            while cell < line_len * u32::from(schedule.levels) {
                let (level, run) = schedule.width.div_rem(cell / V as u32);
                let item = run * V as u32 + cell % V as u32;
                let earlier = if item < items { earlier } else { 0 };
                shared
                    .prefixes
                    .cast::<T>()
                    .store_value(cell, link(item, earlier).prefix(level, operator));
                cell = opaque(cell + block_dim_x());
            }
        }
        sync_threads();
    }
}
