//! A block's shared memory, and how its teams join the totals of a segment that several of them have lines of.
//!
//! A *cell* holds a thread's `V` values of one line. Each team has `K` lines of cells, and then one for its *tail*: its
//! total since the last end of a segment. That line also keeps teams apart in the memory's banks.

use core::marker::PhantomData;

use bytemuck::Pod;

use super::Schedule;
use super::span::Cut;
use crate::Vector;
use crate::algorithm::Run;
use crate::operator::Operator;
use crate::raw::intrinsics::{opaque, sync_threads, thread_idx_x};
use crate::raw::shared::{SharedLayout, SharedSlice};

/// The parts of a block's shared memory.
#[derive(Clone, Copy)]
pub(super) struct Shared {
    /// The cuts at both ends of the span.
    pub cuts: SharedSlice<Cut>,
    /// The block's number, in the order in which blocks have started.
    pub number: SharedSlice<u32>,
    /// How many segments end in a tile.
    pub ended: SharedSlice<u32>,
    /// For each team, not zero if a segment ends among its lines. In a tile, each line has a bit.
    pub ends: SharedSlice<u32>,
    /// The same for each group of teams.
    group_ends: SharedSlice<u32>,
    /// For streams: the list of [`Ends`](super::ends::Ends).
    pub segment_ends: SharedSlice<u32>,
    /// The teams' lines of cells.
    cells: SharedSlice<u8>,
    /// A line of cells for the total that is carried from earlier lines, and one for each group's tail.
    pub carries: SharedSlice<u8>,
    /// One for each level of what earlier spans pass on.
    pub prefixes: SharedSlice<u8>,
    pub bytes: u32,
}

impl Shared {
    #[inline(always)]
    pub fn new(schedule: &Schedule, team_lines: u32) -> Self {
        let mut layout = SharedLayout::new();
        let cuts = layout.slice::<Vector>(2 * size_of::<Cut>() as u32 / 16).cast();
        let mut lines =
            |lines: u32| layout.slice::<Vector>((lines * schedule.line_bytes).div_ceil(16)).cast();
        // There are no more groups than there are teams in one.
        let groups = schedule.group_len.get();
        Self {
            cuts,
            cells: lines(schedule.teams * (team_lines + 1)),
            carries: lines(1 + groups),
            prefixes: lines(schedule.levels),
            number: layout.slice(1),
            ended: layout.slice(1),
            ends: layout.slice(schedule.teams),
            group_ends: layout.slice(groups),
            segment_ends: layout.slice(schedule.listed_ends),
            bytes: layout.bytes(),
        }
    }
}

/// A thread's place in its block.
#[derive(Clone, Copy)]
pub(super) struct Seat<'a, const V: usize> {
    pub schedule: &'a Schedule,
    band: u32,
    pub team: u32,
    /// Its place in the team.
    pub member: u32,
    /// Whether it has a team and a run.
    pub is_active: bool,
}

impl<'a, const V: usize> Seat<'a, V> {
    #[inline(always)]
    pub fn new(schedule: &'a Schedule, band: u32) -> Self {
        let (team, member) = schedule.width.div_rem(thread_idx_x());
        let seat = Self { schedule, band, team, member, is_active: false };
        Self { is_active: (team < schedule.teams) & (seat.item() < schedule.items), ..seat }
    }

    #[inline(always)]
    fn item(&self) -> u64 {
        (u64::from(self.band) * u64::from(self.schedule.width.get()) + u64::from(self.member))
            * V as u64
    }

    /// The thread's run in a line.
    #[inline(always)]
    pub fn run(&self, line: u64) -> Run {
        match V {
            1 => Run::single(line, self.item()),
            _ => Run::within::<V>(line, self.item(), self.schedule.items),
        }
    }

    /// Makes the compiler work out anew what follows from the thread's place. It would otherwise keep all of that in
    /// registers throughout.
    #[inline(always)]
    pub fn refresh(&mut self) {
        (self.team, self.member) = (opaque(self.team), opaque(self.member));
    }

    /// A copy that has been [refreshed](Self::refresh).
    #[inline(always)]
    pub fn fresh(mut self) -> Self {
        self.refresh();
        self
    }
}

/// A thread, and its block's shared memory.
pub(super) struct Member<'a, T, const V: usize, const K: usize> {
    pub seat: Seat<'a, V>,
    pub shared: Shared,
    pub value: PhantomData<T>,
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

impl<T: Pod, const V: usize, const K: usize> Member<'_, T, V, K> {
    /// The thread's cell in each of some lines.
    #[inline(always)]
    pub fn own(&self, lines: SharedSlice<u8>) -> SharedSlice<[T; V]> {
        lines.cast::<[T; V]>().skip(self.seat.member).with_stride(self.seat.schedule.line_bytes)
    }

    /// Its cell in one of the teams' lines, counted through all teams.
    #[inline(always)]
    pub fn cell(&self, line: u32) -> SharedSlice<[T; V]> {
        self.own(self.shared.cells).skip(line + line / K as u32)
    }

    /// Its cells in its team's lines, and then in the tail.
    #[inline(always)]
    pub fn team_cells(&self) -> SharedSlice<[T; V]> {
        self.own(self.shared.cells).skip(self.seat.team * (K as u32 + 1))
    }

    /// Finds what comes before the thread's lines in their first segment, from each thread's `tail`.
    ///
    /// # Safety
    /// The whole block must make this call, after the carry and the teams' ends have been written.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    pub unsafe fn join<O: Operator<T>>(
        &self,
        tail: [T; V],
        ends: u32,
        operator: O,
    ) -> Joined<T, V> {
        let (Seat { schedule, team, member, is_active, .. }, shared) = (self.seat, self.shared);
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
                    if member == 0 {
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

    /// Makes the last team's total the carry.
    ///
    /// # Safety
    /// A barrier has followed the [`join`](Self::join).
    #[inline(always)]
    pub unsafe fn carry_on(&self, joined: &Joined<T, V>) {
        if self.seat.is_active & (self.seat.team + 1 == self.seat.schedule.teams) {
            // SAFETY: each cell of the carry has one such thread.
            unsafe { self.own(self.shared.carries).store_value(0, joined.through) };
        }
    }
}

/// Adds `count` tails to a total, which starts anew with the last that has an end. Also gives that one's ends.
#[inline(always)]
unsafe fn since_last_end<T: Pod, const V: usize>(
    mut total: [T; V],
    tails: SharedSlice<[T; V]>,
    ends: SharedSlice<u32>,
    count: u32,
    operator: impl Operator<T>,
) -> ([T; V], u32) {
    let (mut number, mut last_ends) = (count, 0);
    // SAFETY: the caller vouches for this many of each.
    unsafe {
        while (number > 0) & (last_ends == 0) {
            number = opaque(number - 1);
            last_ends = ends.load(number);
        }
        if last_ends != 0 {
            (total, number) = (tails.load_value(number), number + 1);
        }
        while number < count {
            (total, number) =
                (combine(operator, total, tails.load_value(number)), opaque(number + 1));
        }
    }
    (total, last_ends)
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
