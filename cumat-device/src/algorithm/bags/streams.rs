//! Taking a pass straight from memory. It suits lines that have whole vectors, and gathers.
//!
//! The teams share the pass as the blocks share the path. Each goes down its own lines, a few of one segment at a time.

use core::ops::Range;

use bytemuck::Pod;

use super::block::{Member, Seat, combine};
use super::passes::Pass;
use super::span::Stretch;
use crate::algorithm::{Global, Load, Run};
use crate::operator::Operator;
use crate::raw::intrinsics::sync_threads;
use crate::raw::search::bisect;

/// What is left of a team's share.
pub(super) struct Stream<'a, const V: usize> {
    seat: Seat<'a, V>,
    rest: Stretch,
    /// All the lines of its first segment.
    pub segment_lines: Range<u64>,
    /// The end of the next, which is loaded early.
    next_end: u64,
}

impl<'a, const V: usize> Stream<'a, V> {
    /// # Safety
    /// The thread is active, and the offsets exist.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    pub unsafe fn new(seat: Seat<'a, V>, whole: &Stretch) -> Self {
        let schedule = seat.schedule;
        let (lines, end_steps) = (whole.end - whole.line, u64::from(schedule.end_steps));
        let share = schedule.shares.div_rem(lines + u64::from(whole.ends) * end_steps).0 + 1;
        let steps = [0, 1].map(|later| u64::from(seat.team + later) * share);
        // SAFETY: any segment has an end.
        unsafe {
            let end_of = inlined!(|number: u32| schedule.end_of(whole.segment + u64::from(number)).saturating_sub(whole.line));
            let ended: [u32; 2] = bisect(0, whole.ends + 1, inlined!(|cut: usize, count: u32| {
                end_of(count - 1) + u64::from(count) * end_steps <= steps[cut]
            }));
            let [line, end] = [0, 1].map(inlined!(|cut: usize| {
                let reached = steps[cut].saturating_sub(u64::from(ended[cut]) * end_steps);
                whole.line + reached.min(end_of(ended[cut])).min(lines)
            }));
            let segment = whole.segment + u64::from(ended[0]);
            let rest = Stretch { line, end: end.max(line), segment, ends: ended[1].saturating_sub(ended[0]) };
            Self { seat, rest, segment_lines: schedule.lines_of(segment), next_end: schedule.end_of(segment + 1) }
        }
    }

    #[inline(always)]
    pub fn segment(&self) -> u64 {
        self.rest.segment
    }

    #[inline(always)]
    fn segment_end(&self) -> u64 {
        if self.rest.ends > 0 { self.segment_lines.end.min(self.rest.end) } else { self.rest.end }
    }

    /// The thread's runs in the next lines of the segment, and how many there are. The rest repeat the last.
    #[inline(always)]
    pub fn take<const K: usize>(&mut self) -> ([Run; K], u32) {
        let count = self.segment_end().saturating_sub(self.rest.line).min(K as u64) as u32;
        let mut runs = [self.seat.fresh().run(self.rest.line); K];
        for k in 1..K {
            runs[k].start = runs[0].start.below((k as u32).min(count.wrapping_sub(1)));
        }
        self.rest.line += u64::from(count);
        (runs, count)
    }

    /// Whether it has taken all its lines of the segment.
    #[inline(always)]
    pub fn is_at_an_end(&self) -> bool {
        self.rest.line >= self.segment_end()
    }

    /// Whether the segment is its last, and so ends elsewhere.
    #[inline(always)]
    pub fn is_in_last_segment(&self) -> bool {
        self.rest.ends == 0
    }

    #[inline(always)]
    pub unsafe fn enter_next_segment(&mut self) {
        (self.rest.segment, self.rest.ends) = (self.rest.segment + 1, self.rest.ends - 1);
        self.segment_lines = self.segment_lines.end..self.next_end;
        // SAFETY: any segment has an end.
        self.next_end = unsafe { self.seat.schedule.end_of(self.rest.segment + 1) };
    }
}

/// Gives `write` the thread's run in any line, and the number, the lines and the totals of each segment that ends in the pass.
///
/// # Safety
/// The whole block must make this call, as part of its [passes](super::passes::Folding::in_passes).
#[inline(always)]
pub(super) unsafe fn reduce<const V: usize, const K: usize, L: Load<Value: Pod>, O: Operator<L::Value>>(
    member: &mut Member<L::Value, V, 1>,
    pass: Pass,
    (load, operator): (&L, O),
    write: impl Fn(Run, u64, Range<u64>, [L::Value; V]),
) {
    let (mut totals, mut first_segment, mut ends) = ([O::IDENTITY; V], 0, 0);
    // SAFETY: the runs are in the pass, each segment ends in one team's share, and a team's cells and its word are
    // its own until the join.
    unsafe {
        if member.seat.is_active {
            let mut stream = Stream::new(member.seat, &pass.stretch);
            first_segment = stream.segment();
            loop {
                let (runs, count) = stream.take::<K>();
                if count > 0 {
                    let items = load.read::<Global, V, K>(runs);
                    for i in 0..V {
                        let nth = inlined!(|k: usize| match k == 0 || (k as u32) < count {
                            true => load.value(items[k][i], runs[k].place(i)),
                            false => O::IDENTITY,
                        });
                        totals[i] = operator.combine_all(totals[i], K, nth);
                    }
                }
                if !stream.is_at_an_end() {
                    continue;
                }
                if stream.is_in_last_segment() {
                    break;
                }
                // Earlier teams may have lines of the first segment, so that waits for the join.
                member.seat.refresh();
                match ends {
                    0 => member.team_cells().store_value(0, totals),
                    _ => write(member.seat.run(0), stream.segment(), stream.segment_lines.clone(), totals),
                }
                (totals, ends) = ([O::IDENTITY; V], 1);
                stream.enter_next_segment();
            }
            if member.seat.member == 0 {
                member.shared.ends.store(member.seat.team, ends);
            }
        }
        member.seat.refresh();
        let joined = member.join(totals, ends, operator);
        if ends != 0 {
            let before = combine(operator, joined.far, joined.near);
            let (lines, head) = (member.seat.schedule.lines_of(first_segment), member.team_cells().load_value(0));
            write(member.seat.run(0), first_segment, lines, combine(operator, before, head));
        }
        if !pass.gives_results {
            sync_threads();
            member.carry_on(&joined);
        }
    }
}
