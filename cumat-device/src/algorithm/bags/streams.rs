//! Taking a pass straight from memory. It suits lines that have whole vectors, and gathers.
//!
//! The teams share the pass as the blocks share the path. Each goes down its own lines, a few of one segment at a time.

use core::array::from_fn;
use core::ops::Range;

use bytemuck::Pod;

use super::block::{Member, Seat, combine};
use super::ends::Ends;
use super::passes::Pass;
use crate::algorithm::{Load, Run};
use crate::operator::Operator;
use crate::raw::intrinsics::{opaque, sync_threads};

/// What is left of a team's share. Its numbers count from the first line and the first segment of the pass.
struct Stream {
    line: u32,
    end: u32,
    segment: u32,
    /// The one that ends elsewhere.
    last_segment: u32,
    /// The end of the team's lines of this segment.
    segment_end: u32,
}

impl Stream {
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    fn new<const V: usize>(Seat { schedule, team, .. }: Seat<V>, ends: &Ends) -> Self {
        let share = (ends.lines + ends.count * schedule.end_steps).div_ceil(schedule.teams.max(1));
        let steps = [team * share, (team + 1) * share];
        let [segment, last_segment] = ends.before(steps, schedule.end_steps);
        // SAFETY: the search has given no more than the count.
        let [first_end, last_end] = unsafe { [ends.of(segment), ends.of(last_segment)] };
        let line = steps[0].saturating_sub(segment * schedule.end_steps).min(first_end);
        let end =
            steps[1].saturating_sub(last_segment * schedule.end_steps).min(last_end).max(line);
        Self { line, end, segment, last_segment, segment_end: first_end.min(end) }
    }

    /// Adds up to `K` lines of the segment to the totals.
    #[inline(always)]
    unsafe fn add_lines<
        const V: usize,
        const K: usize,
        L: Load<Value: Pod>,
        O: Operator<L::Value>,
    >(
        &mut self,
        totals: &mut [L::Value; V],
        (load, operator): (&L, O),
        (top, prefetches): (Run, bool),
    ) {
        let count = (self.segment_end - self.line).min(K as u32);
        let lines: [u32; K] = from_fn(inlined!(|k| self.line + (k as u32).min(count - 1)));
        // SAFETY: the lines are the team's.
        let items = unsafe {
            for k in 0..K as u32 {
                if prefetches & (k < count) & (self.line + K as u32 + k < self.end) {
                    load.prefetch(top.start.below(self.line + K as u32 + k));
                }
            }
            load.read_batch::<V, K>(top, lines, self.end)
        };
        for i in 0..V {
            let nth = inlined!(|k: usize| match L::PADS || k == 0 || (k as u32) < count {
                true => load.value(items[k][i], top.place(i).below(lines[k])),
                false => O::IDENTITY,
            });
            totals[i] = operator.combine_all(totals[i], K, nth);
        }
        self.line += count;
    }
}

/// Gives `write` the thread's run in any line, and the number, the lines and the totals of each segment that ends in
/// the pass.
///
/// # Safety
/// The whole block must make this call, as part of its [passes](super::passes::Folding::in_passes).
#[inline(always)]
pub(super) unsafe fn reduce<
    const V: usize,
    const K: usize,
    L: Load<Value: Pod>,
    O: Operator<L::Value>,
>(
    member: &mut Member<L::Value, V, 1>,
    Pass { stretch, gives_results, .. }: Pass,
    (load, operator): (&L, O),
    write: impl Fn(Run, u64, Range<u64>, [L::Value; V]),
) {
    let (mut totals, mut first_segment, mut has_end) = ([O::IDENTITY; V], 0, 0);
    // SAFETY: the runs are in the pass, each segment ends in one team's share, and a team's cells and its word are
    // its own until the join.
    unsafe {
        let ends = Ends::load(member.seat.schedule, member.shared.segment_ends, &stretch);
        if member.seat.is_active {
            let (mut stream, top) =
                (Stream::new(member.seat, &ends), member.seat.run(stretch.line));
            (first_segment, has_end) =
                (stream.segment, u32::from(stream.segment < stream.last_segment));
            // Narrow teams already make as many requests as the cache can take.
            let prefetches = member.seat.schedule.width.get() >= 8;
            // The teams of a warp must take each turn together. In nested loops they would wait for each other's bags.
            while opaque(stream.segment) <= stream.last_segment {
                if stream.line < stream.segment_end {
                    stream.add_lines::<V, K, _, _>(
                        &mut totals,
                        (load, operator),
                        (top, prefetches),
                    );
                }
                if stream.line >= stream.segment_end {
                    if stream.segment < stream.last_segment {
                        let seat = member.seat.fresh();
                        if stream.segment == first_segment {
                            // Earlier teams may have lines of it, so it waits for the join.
                            Member { seat, ..*member }.team_cells().store_value(0, totals);
                        } else {
                            let [begin, end] = [ends.of(stream.segment - 1), stream.line]
                                .map(|it| stretch.line + u64::from(it));
                            write(
                                seat.run(0),
                                stretch.segment + u64::from(stream.segment),
                                begin..end,
                                totals,
                            );
                        }
                        (totals, stream.segment_end) =
                            ([O::IDENTITY; V], ends.of(stream.segment + 1).min(stream.end));
                    }
                    stream.segment += 1;
                }
            }
            member.seat.refresh();
            if member.seat.member == 0 {
                member.shared.ends.store(member.seat.team, has_end);
            }
        }
        member.seat.refresh();
        let joined = member.join(totals, has_end, operator);
        if has_end != 0 {
            let (before, segment) = (
                combine(operator, joined.far, joined.near),
                stretch.segment + u64::from(first_segment),
            );
            let (lines, head) =
                (member.seat.schedule.lines_of(segment), member.team_cells().load_value(0));
            write(member.seat.run(0), segment, lines, combine(operator, before, head));
        }
        if !gives_results {
            sync_threads();
            member.carry_on(&joined);
        }
    }
}
