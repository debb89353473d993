//! Taking a pass in tiles, which go through shared memory. It suits lines of any length.
//!
//! Neighbouring threads load neighbouring items, and mark the lines that end segments. Each thread then goes down one
//! item of `K` consecutive lines, and leaves its results in place of their values.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::block::{Joined, Member, Seat, combine};
use super::passes::{Folding, Pass};
use super::span::Stretch;
use crate::algorithm::Load;
use crate::operator::Operator;
use crate::raw::intrinsics::{block_dim_x, opaque, sync_threads, thread_idx_x};

/// Cells that a thread loads from shared memory at once.
pub(super) const BATCH: usize = 4;

/// A tile, as one thread sees it.
pub(super) struct Tile<'a, T, const K: usize> {
    pub member: &'a Member<'a, T, 1, K>,
    pub first_line: u64,
    pub lines: u32,
    /// The first that has not ended before the tile.
    pub first_segment: u64,
}

/// A reduction or a scan, by tiles.
pub(super) struct Tiles<L: Load, O, const K: usize, const IS_SCAN: bool> {
    pub load: L,
    pub folding: Folding<L::Value, O, IS_SCAN>,
    pub is_exclusive: bool,
}

impl<T: Pod, L: Load<Value = T>, O: Operator<T>, const K: usize, const IS_SCAN: bool>
    Tiles<L, O, K, IS_SCAN>
{
    /// For each tile of results, calls `write` in each active thread, with the number of segments that end there. The
    /// cells then hold a scan's results, or a reduction's at the last line of each segment.
    ///
    /// # Safety
    /// The whole block must make this call, as part of its [passes](Folding::in_passes).
    #[inline(always)]
    pub unsafe fn take(
        &self,
        member: &mut Member<T, 1, K>,
        Pass { stretch: mut rest, gives_results, mut has_prefix }: Pass,
        write: impl Fn(&Tile<T, K>, u32),
    ) {
        const { assert!(matches!(K, 4 | 8 | 16 | 32), "a thread takes 4, 8, 16 or 32 lines") };
        let (schedule, shared) = (member.seat.schedule, member.shared);
        // SAFETY: the first barrier ends the use of the tile before, the second follows the marks and the staging,
        // and the last the results. All threads pass each.
        unsafe {
            while !rest.is_empty() {
                let lines = (rest.end - rest.line).min((schedule.teams * K as u32).into()) as u32;
                let has_lines = u32::from(member.seat.is_active & (lines > 0));
                member.seat.refresh();
                let items = if has_lines != 0 {
                    self.read(&member.seat, rest.line, lines)
                } else {
                    [L::Item::zeroed(); K]
                };
                // A scan's stores keep the memory busy meanwhile.
                if !IS_SCAN {
                    self.prefetch(&member.seat, rest.line + u64::from(lines)..rest.end);
                }
                clear_marks(member);
                sync_threads();
                mark(member, &rest, lines);
                member.seat.refresh();
                if opaque(has_lines) != 0 {
                    let top = member.seat.run(rest.line).start;
                    for k in 0..K {
                        let line = member.seat.team + k as u32 * schedule.teams;
                        member
                            .cell(line)
                            .store_value(0, [self.load.value(items[k], top.below(line))]);
                    }
                }
                sync_threads();

                member.seat.refresh();
                let tile =
                    Tile { member, first_line: rest.line, lines, first_segment: rest.segment };
                let ended = shared.ended.load(0);
                let joined =
                    tile.fold(self.folding, self.is_exclusive, gives_results.then_some(has_prefix));
                sync_threads();
                member.carry_on(&joined);
                if member.seat.is_active & gives_results {
                    write(&tile, ended);
                }
                (rest.line, rest.segment) =
                    (rest.line + u64::from(lines), rest.segment + u64::from(ended));
                // Only offsets that go back can leave segments after the last line.
                rest.ends = if rest.line < rest.end { rest.ends - ended } else { 0 };
                has_prefix &= ended == 0;
            }
        }
    }

    /// Starts the next tile on its way. Each thread asks for one place, and in dense lines those are evenly spread.
    #[inline(always)]
    unsafe fn prefetch(&self, seat: &Seat<1>, lines: Range<u64>) {
        let line = lines.start
            + u64::from(
                seat.team * K as u32 + seat.schedule.width.div_rem(seat.member * K as u32).0,
            );
        if seat.is_active & (line < lines.end) {
            // SAFETY: the line is in the pass.
            unsafe { self.load.prefetch(seat.run(line).start) }
        }
    }

    /// Loads the thread's items of a tile that has lines. The teams take turns at those.
    #[inline(always)]
    unsafe fn read(&self, seat: &Seat<1>, first_line: u64, count: u32) -> [L::Item; K] {
        let mut lines = [0; K];
        for k in 0..K {
            lines[k] = (seat.team + k as u32 * seat.schedule.teams).min(count - 1);
        }
        // SAFETY: lines are clamped to the tile.
        unsafe { self.load.read_below(seat.run(first_line).start, lines) }
    }
}

/// # Safety
/// The whole block must make this call, after a barrier that follows all reads of the marks.
#[inline(always)]
unsafe fn clear_marks<T, const K: usize>(Member { seat, shared, .. }: &Member<T, 1, K>) {
    // SAFETY: each word has one writer, and a block has a thread for each team.
    unsafe {
        if thread_idx_x() < seat.schedule.teams {
            shared.ends.store(thread_idx_x(), 0);
        }
        if thread_idx_x() == 0 {
            shared.ended.store(0, 0);
        }
    }
}

/// Marks those of the next `lines` that end segments, and counts the segments that end among them.
///
/// # Safety
/// The whole block must make this call, after a barrier that follows [`clear_marks`].
#[cfg_attr(target_arch = "nvptx64", inline(always))]
#[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
unsafe fn mark<T, const K: usize>(
    Member { seat, shared, .. }: &Member<T, 1, K>,
    rest: &Stretch,
    lines: u32,
) {
    let mut number = opaque(thread_idx_x());
    // SAFETY: any segment has an end, and lines are checked against the tile.
    unsafe {
        while number < rest.ends {
            let segment = rest.segment + u64::from(number);
            let [end, next_end] = [segment, segment + 1].map(inlined!(|it| seat
                .schedule
                .end_of(it)
                .wrapping_sub(rest.line)
                .min(u32::MAX.into())
                as u32));
            if end > lines {
                break;
            }
            number += 1;
            // Of the segments that end together, the last speaks for all.
            if (end > 0) & ((next_end > end) | (number == rest.ends)) {
                shared.ends.atomic_add((end - 1) / K as u32, 1 << ((end - 1) % K as u32));
            }
            if (next_end > lines) | (number == rest.ends) {
                shared.ended.atomic_max(0, number);
            }
            number = opaque(number.saturating_add(block_dim_x() - 1));
        }
    }
}

impl<T: Pod, const K: usize> Tile<'_, T, K> {
    /// The total of the segment that ends before a line, and in this tile.
    #[inline(always)]
    pub unsafe fn total_before(&self, end: u64) -> [T; 1] {
        let last = (end.wrapping_sub(self.first_line) as u32).wrapping_sub(1);
        // SAFETY: the line is clamped to the tile's cells, and the caller has passed a barrier since they were written.
        unsafe {
            self.member.cell(last.min(self.member.seat.schedule.teams * K as u32 - 1)).load_value(0)
        }
    }

    /// Turns the values in the cells into results, if there is `has_prefix`, and otherwise only finds the totals.
    ///
    /// # Safety
    /// The whole block must make this call, after a barrier that follows the marks and the staging.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    unsafe fn fold<O: Operator<T>, const IS_SCAN: bool>(
        &self,
        folding: Folding<T, O, IS_SCAN>,
        is_exclusive: bool,
        has_prefix: Option<bool>,
    ) -> Joined<T, 1> {
        let (Member { seat, shared, .. }, operator) = (self.member, folding.operator);
        let lines = if seat.is_active {
            self.lines.saturating_sub(seat.team * K as u32).min(K as u32)
        } else {
            0
        };
        let (mut tail, cells) = ([O::IDENTITY], self.member.team_cells());
        // SAFETY: the cells are this thread's, and have been staged. The prefixes came before this pass.
        unsafe {
            let ends = if seat.is_active { shared.ends.load(seat.team) } else { 0 };
            let mut later_ends = ends;
            self.for_each_cell(
                0..lines,
                inlined!(|line, value| {
                    let (after, is_end) = (combine(operator, tail, value), later_ends & 1 != 0);
                    if IS_SCAN | is_end {
                        cells.store_value(line, if is_exclusive { tail } else { after });
                    }
                    (tail, later_ends) =
                        (if is_end { [folding.start] } else { after }, later_ends >> 1);
                }),
            );
            let joined @ Joined { near, far, .. } = self.member.join(tail, ends, operator);
            let Some(has_prefix) = has_prefix else { return joined };

            // What comes before the thread's lines goes in front of the results of their first segment.
            let last = ends.trailing_zeros();
            let first_segment = 0..(last + 1).min(lines);
            if !Folding::<T, O, IS_SCAN>::IS_MONOTONE {
                let before = combine(operator, far, near);
                let prepend =
                    inlined!(|line, it| cells.store_value(line, combine(operator, before, it)));
                match IS_SCAN {
                    true => self.for_each_cell(first_segment, prepend),
                    false if last < lines => prepend(last, cells.load_value(last)),
                    false => {}
                }
                return joined;
            }
            let is_in_head = has_prefix
                && self.first_line + u64::from(seat.team * K as u32)
                    < seat.schedule.end_of(self.first_segment);
            let levels = if is_in_head & seat.is_active { seat.schedule.levels } else { 0 };
            let (mut both, mut level) = ([near, far], 0);
            loop {
                self.for_each_cell(
                    first_segment.clone(),
                    inlined!(|line, it| {
                        cells.store_value(
                            line,
                            combine(operator, both[1], combine(operator, both[0], it)),
                        );
                    }),
                );
                if level >= levels {
                    return joined;
                }
                let prefixes = self.member.own(shared.prefixes);
                let prefix = inlined!(|it| if it < levels {
                    prefixes.load_value(it)
                } else {
                    [O::IDENTITY]
                });
                (both, level) = ([prefix(level), prefix(level + 1)], opaque(level + 2));
            }
        }
    }

    /// Visits some of the thread's cells in its team's lines, in order.
    #[inline(always)]
    unsafe fn for_each_cell(
        &self,
        Range { mut start, end }: Range<u32>,
        mut visit: impl FnMut(u32, [T; 1]),
    ) {
        let cells = self.member.team_cells();
        // SAFETY: the caller vouches for the cells.
        unsafe {
            while start + BATCH as u32 <= end {
                let mut batch = [[T::zeroed()]; BATCH];
                for i in 0..BATCH {
                    batch[i] = cells.load_value(start + i as u32);
                }
                for i in 0..BATCH {
                    visit(start + i as u32, batch[i]);
                }
                start = opaque(start + BATCH as u32);
            }
            while start < end {
                visit(start, cells.load_value(start));
                start = opaque(start + 1);
            }
        }
    }
}
