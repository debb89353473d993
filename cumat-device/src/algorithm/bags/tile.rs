//! A block's shared memory, and what its threads do to one tile there.
//!
//! A *cell* holds a thread's `V` values of one line. After the `K` lines of each team comes a line of cells for its
//! *tail*: the total since the last end among them. That line also keeps teams apart in the memory's banks.

use bytemuck::Pod;

use super::span::Cut;
use super::{Schedule, Sizes};
use crate::Vector;
use crate::algorithm::Run;
use crate::operator::Operator;
use crate::raw::intrinsics::{block_dim_x, opaque, sync_threads, thread_idx_x};
use crate::raw::shared::{SharedLayout, SharedSlice};

/// The parts of a block's shared memory.
#[derive(Clone, Copy)]
pub(super) struct Shared {
    /// The cuts at both ends of the span.
    pub cuts: SharedSlice<Cut>,
    /// The block's number, in the order in which blocks have started.
    pub number: SharedSlice<u32>,
    /// How many segments end in the tile.
    pub ended: SharedSlice<u32>,
    /// For each team, a bit for each of its lines that ends a segment.
    pub ends: SharedSlice<u32>,
    /// For each group, not zero if it has such a line.
    group_ends: SharedSlice<u32>,
    /// The teams' lines of cells.
    cells: SharedSlice<u8>,
    /// A line of cells for what is carried into the tile, and one for each group's tail.
    pub carries: SharedSlice<u8>,
    /// One for each level of what earlier spans pass on.
    pub prefixes: SharedSlice<u8>,
    bytes: u32,
}

impl Shared {
    #[inline(always)]
    pub fn new(schedule: &Schedule, lines_per_thread: u32, cell_bytes: u32) -> Self {
        let (mut layout, line_bytes) = (SharedLayout::new(), schedule.width.get() * cell_bytes);
        let cuts = layout.slice::<Vector>(2 * size_of::<Cut>() as u32 / 16).cast();
        let mut lines =
            |lines: u32| layout.slice::<Vector>((lines * line_bytes).div_ceil(16)).cast();
        // There are no more groups than there are teams in one.
        let groups = schedule.group_len.get();
        Self {
            cuts,
            cells: lines(schedule.teams * (lines_per_thread + 1)),
            carries: lines(1 + groups),
            prefixes: lines(schedule.levels.into()),
            number: layout.slice(1),
            ended: layout.slice(1),
            ends: layout.slice(schedule.teams),
            group_ends: layout.slice(groups),
            bytes: layout.bytes(),
        }
    }
}

pub(super) fn shared_bytes(schedule: &Schedule, sizes: Sizes) -> u32 {
    Shared::new(schedule, sizes.lines_per_thread, sizes.run_len * sizes.value_bytes).bytes
}

/// A tile, as one thread sees it.
pub(super) struct Tile<'a, T, const V: usize, const K: usize> {
    pub schedule: &'a Schedule,
    pub shared: Shared,
    pub first_line: u64,
    pub lines: u32,
    /// The first that has not ended before the tile.
    pub first_segment: u64,
    pub team: u32,
    /// The thread's place in its team.
    pub member: u32,
    pub band: u32,
    /// Whether it has a team and a run.
    pub is_active: bool,
    pub value: core::marker::PhantomData<T>,
}

impl<T: Pod, const V: usize, const K: usize> Tile<'_, T, V, K> {
    /// The thread's run in a line.
    #[inline(always)]
    pub fn run(&self, line: u64) -> Run {
        let item = self.schedule.run_of(self.band, self.member) * V as u64;
        if V == 1 {
            Run::single(line, item)
        } else {
            Run::within::<V>(line, item, self.schedule.items)
        }
    }

    /// Makes the compiler work out anew what follows from the thread's place. It would otherwise keep all of that in
    /// registers throughout.
    #[inline(always)]
    pub fn refresh(&mut self) {
        (self.team, self.member) = (opaque(self.team), opaque(self.member));
    }

    /// The line of the thread's load `k`. Neighbouring threads should read neighbouring addresses, which in narrow
    /// lines are those of the next team.
    #[inline(always)]
    pub fn loaded_line(&self, k: usize) -> u32 {
        if V == 1 {
            self.team + k as u32 * self.schedule.teams
        } else {
            self.team * K as u32 + k as u32
        }
    }

    /// The thread's cell in each of some lines.
    #[inline(always)]
    pub fn own(&self, lines: SharedSlice<u8>) -> SharedSlice<[T; V]> {
        lines.cast::<[T; V]>().skip(self.member).step_by(self.schedule.width.get())
    }

    /// Its cell in a line of the tile, and then those in the rest of that team's lines.
    #[inline(always)]
    pub fn cell(&self, line: u32) -> SharedSlice<[T; V]> {
        self.own(self.shared.cells).skip(line + line / K as u32)
    }

    /// Its cells in its team's lines, and then in the tail.
    #[inline(always)]
    pub fn team_cells(&self) -> SharedSlice<[T; V]> {
        self.own(self.shared.cells).skip(self.team * (K as u32 + 1))
    }

    /// How many of its team's lines exist.
    #[inline(always)]
    pub fn team_lines(&self) -> u32 {
        self.lines.saturating_sub(self.team * K as u32).min(K as u32)
    }

    /// The totals of the segment that ends before a line, and in this tile.
    #[inline(always)]
    pub unsafe fn total_before(&self, end: u64) -> [T; V] {
        let last = (end.wrapping_sub(self.first_line) as u32).wrapping_sub(1);
        // SAFETY: the line is clamped to the tile's cells, and the caller has passed a barrier since they were written.
        unsafe { self.cell(last.min(self.schedule.teams * K as u32 - 1)).load_value(0) }
    }

    /// Marks the lines that end segments, and counts the segments that end here, among the next `segments`.
    ///
    /// # Safety
    /// The whole block must make this call, after a barrier that follows [`Tile::clear_marks`].
    #[inline(always)]
    pub unsafe fn mark(&self, segments: u32) {
        let (last_end, mut number) =
            (self.first_line + u64::from(self.lines), opaque(thread_idx_x()));
        // SAFETY: any segment has a boundary, and lines are checked against the tile.
        unsafe {
            while number < segments {
                let next = self.first_segment + u64::from(number) + 1;
                let (end, next_end) =
                    (self.schedule.boundary(next), self.schedule.boundary(next + 1));
                if end > last_end {
                    break;
                }
                number += 1;
                // Of the segments that end together, the last speaks for all.
                if (end > self.first_line) & ((next_end > end) | (number == segments)) {
                    let line = (end - self.first_line) as u32 - 1;
                    self.shared.ends.atomic_add(line / K as u32, 1 << (line % K as u32));
                }
                if (next_end > last_end) | (number == segments) {
                    self.shared.ended.atomic_max(0, number);
                }
                number = opaque(number.saturating_add(block_dim_x() - 1));
            }
        }
    }

    /// # Safety
    /// The whole block must make this call, after a barrier that follows all reads of the marks.
    #[inline(always)]
    pub unsafe fn clear_marks(&self) {
        // SAFETY: each word has one writer, and a block has a thread for each team.
        unsafe {
            if thread_idx_x() < self.schedule.teams {
                self.shared.ends.store(thread_idx_x(), 0);
            }
            if thread_idx_x() == 0 {
                self.shared.ended.store(0, 0);
            }
        }
    }

    /// Finds what comes before the thread's lines in their first segment, from each thread's `tail`.
    ///
    /// # Safety
    /// The whole block must make this call. The marks and the carry are ready.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    pub unsafe fn join<O: Operator<T>>(
        &self,
        tail: [T; V],
        ends: u32,
        operator: O,
    ) -> Joined<T, V> {
        let Self { schedule, shared, team, is_active, .. } = *self;
        let (group, earlier) = schedule.group_len.div_rem(team);
        let carries = self.own(shared.carries);
        let (mut near, mut far, mut through) = ([O::IDENTITY; V], [O::IDENTITY; V], tail);
        let mut near_ends = 0;
        // SAFETY: each cell has one writer, and barriers come before its reads. All threads pass them.
        unsafe {
            if is_active {
                self.team_cells().store_value(K as u32, tail);
            }
            sync_threads();
            if is_active {
                let first = team - earlier;
                let tails = self.own(shared.cells).skip(K as u32).step_by(K as u32 + 1).skip(first);
                (near, near_ends) =
                    since_last_end(near, tails, shared.ends.skip(first), earlier, operator);
                if ends == 0 {
                    through = combine(operator, near, tail);
                }
                if (earlier + 1 == schedule.group_len.get()) & (team + 1 < schedule.teams) {
                    carries.store_value(1 + group, through);
                    if self.member == 0 {
                        shared.group_ends.store(group, near_ends | ends);
                    }
                }
            }
            sync_threads();
            if is_active & (near_ends == 0) {
                let carry = carries.load_value(0);
                (far, _) =
                    since_last_end(carry, carries.skip(1), shared.group_ends, group, operator);
                if ends == 0 {
                    through = combine(operator, far, through);
                }
            }
        }
        Joined { near, far, through }
    }
}

/// The totals of one segment's lines around a thread's.
pub(super) struct Joined<T, const V: usize> {
    /// Of the earlier teams in its group.
    pub near: [T; V],
    /// Of everything in the span before those.
    pub far: [T; V],
    /// Of its last segment, up to its last line.
    pub through: [T; V],
}

/// Adds `count` tails to a total, which starts anew with each that has an end. Also gives all their ends.
#[inline(always)]
unsafe fn since_last_end<T: Pod, const V: usize>(
    mut total: [T; V],
    tails: SharedSlice<[T; V]>,
    ends: SharedSlice<u32>,
    count: u32,
    operator: impl Operator<T>,
) -> ([T; V], u32) {
    let (mut all_ends, mut number) = (0, 0);
    while number < count {
        // SAFETY: the caller vouches for this many of each.
        let (tail, ends) = unsafe { (tails.load_value(number), ends.load(number)) };
        total = if ends == 0 { combine(operator, total, tail) } else { tail };
        (all_ends, number) = (all_ends | ends, opaque(number + 1));
    }
    (total, all_ends)
}

#[inline(always)]
pub(super) fn combine<T: Copy, const V: usize>(
    operator: impl Operator<T>,
    mut left: [T; V],
    right: [T; V],
) -> [T; V] {
    for i in 0..V {
        left[i] = operator.combine(left[i], right[i]);
    }
    left
}
