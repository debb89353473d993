//! The kernels' bodies.

use core::ops::Range;

use cumat_device::Params;
use cumat_device::algorithm::{Global, Place, Run};
use cumat_device::raw::intrinsics::{
    atomic_max_u32, index_1d, load, load_relaxed_u32, opaque, sync_threads, thread_idx_x,
};
use cumat_device::raw::shared::SharedLayout;
use cumat_device::raw::warp::{Team, warp_id};

use super::group::Group;
use super::{Encode, EncodeParams, RUN_LEN, RUNS, scaling};
use crate::quantised::Format;
use crate::quantised::scale::Extent;
use crate::{MAX_THREADS, WARP};

/// A thread's place in its team.
#[derive(Clone, Copy)]
struct Member {
    team_log2: u32,
    number: u32,
}

impl Member {
    /// The largest of the team's words. The whole block must make this call, with each `turn` under 3 at most once.
    #[inline(always)]
    unsafe fn largest(self, word: u32, turn: u32) -> u32 {
        let (threads, most_warps) = (1 << self.team_log2, MAX_THREADS / WARP);
        // SAFETY: all threads are here, and each warp has a word of its own for this turn.
        unsafe {
            let mut word = !Team::new(threads.min(WARP)).min(!word);
            if threads > WARP {
                let words = SharedLayout::new().slice(3 * most_warps).skip(turn * most_warps);
                if self.number.is_multiple_of(WARP) {
                    words.store(warp_id(), word);
                }
                sync_threads();
                let (first, mut warp) = (warp_id() - self.number / WARP, 0);
                while warp < threads / WARP {
                    (word, warp) = (word.max(words.load(first + warp)), opaque(warp + 1));
                }
            }
            word
        }
    }

    /// Where its run `k` starts in a batch. They are a team apart, so that accesses coalesce.
    #[inline(always)]
    fn offset(self, k: u32) -> u32 {
        (self.number + (k << self.team_log2)) * RUN_LEN as u32
    }

    #[inline(always)]
    fn offsets(self) -> [u32; RUNS] {
        core::array::from_fn(|k| self.offset(k as u32))
    }

    /// Its runs in the batch that starts these columns.
    #[inline(always)]
    fn runs(self, line: u64, columns: Range<u64>, are_whole: bool) -> [Run; RUNS] {
        let left = columns.end.saturating_sub(columns.start).min(u32::MAX.into()) as u32;
        self.offsets().map(
            #[inline(always)]
            |offset| Run {
                start: Place { line, item: columns.start + u64::from(offset) },
                len: match are_whole {
                    true => u32::from(offset < left) * RUN_LEN as u32,
                    false => left.saturating_sub(offset).min(RUN_LEN as u32),
                },
            },
        )
    }

    /// The values of those runs, and the extent of this thread's.
    #[inline(always)]
    unsafe fn read(self, group: &Group, columns: Range<u64>, are_whole: bool) -> Batch {
        let (src, first) = (&group.job.src, Place { line: group.line, item: columns.start });
        let (runs, mut extent) = (self.runs(group.line, columns, are_whole), Extent::default());
        // SAFETY: the caller vouches for the columns.
        let values = unsafe {
            match are_whole {
                true => src.read_whole(first, (self.offsets(), runs.map(|run| run.len > 0))),
                false => src.read::<Global, RUN_LEN, RUNS>(runs),
            }
        };
        for k in 0..RUNS {
            extent.add(group.format, values[k], runs[k].len);
        }
        Batch { values, extent }
    }
}

#[derive(Default)]
struct Batch {
    values: [[f32; RUN_LEN]; RUNS],
    extent: Extent,
}

impl EncodeParams {
    /// Whether a later line has the same destination. The whole block must make this call.
    #[inline(always)]
    unsafe fn is_superseded(&self, member: Member, line: u64) -> bool {
        // SAFETY: the launch contract; the list and any marks have each line.
        unsafe {
            if self.searches == 0 {
                return self.marks != 0 && load::<u8>(self.marks + line) != 0;
            }
            let ([own], mut is_found) = (self.job.to.lookup([line]), false);
            let mut later = line as u32 + 1 + member.number;
            while later < self.job.len as u32 {
                is_found |= self.job.to.lookup([later.into()]) == [own];
                later = opaque(later + (1 << member.team_log2));
            }
            member.largest(is_found.into(), 2) != 0
        }
    }
}

#[inline(always)]
pub(super) unsafe fn encode_whole<const FORMAT: u32>(p: Params<EncodeParams>) {
    let mut job = p.job;
    // As constants, these leave one access for each run.
    (job.table.codes.item_stride, job.table.alignment) = (1, RUN_LEN as u64);
    // SAFETY: the launch contract.
    unsafe { encode(&p, &job, Format::of(FORMAT), true) }
}

#[inline(always)]
pub(super) unsafe fn encode_any<const FORMAT: u32>(p: Params<EncodeParams>) {
    // SAFETY: the launch contract.
    unsafe { encode(&p, &p.job, Format::of(FORMAT), false) }
}

#[inline(always)]
unsafe fn encode(p: &EncodeParams, job: &Encode, format: Format, is_whole: bool) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    let member =
        Member { team_log2: p.team_log2, number: thread_idx_x() & ((1 << p.team_log2) - 1) };
    let (line, number) = p.groups.div_rem(index_1d() >> p.team_log2);
    let (line, copies) = match p.repeats.get() {
        1 => (line, 0..job.copies),
        _ => {
            let (line, copy) = p.repeats.div_rem(line);
            (line, copy as u32..copy as u32 + 1)
        }
    };
    // A team with no line stays for the joins, and has no columns.
    let (group, has_line) =
        (Group { job, format, line: line.min(job.len - 1), number }, line < job.len);
    let Range { start, end } = if has_line { group.columns() } else { 0..0 };
    let batch_len = ((RUNS * RUN_LEN) as u64) << p.team_log2;
    let is_held = is_whole || job.table.columns.group_len <= batch_len;
    let is_measured = matches!(job.scaling, scaling::FIND | scaling::MEASURE);
    // SAFETY: the launch contract. Runs are cut to the group, and only the last line for a destination writes it.
    unsafe {
        let is_superseded = p.is_superseded(member, group.line);
        let entries = group.line * u64::from(job.copies);
        let [first_to] = job.to.lookup([entries + u64::from(copies.start)]);
        let (mut batch, mut extent, mut first) = (Batch::default(), Extent::default(), start);
        if is_held | is_measured {
            loop {
                batch = member.read(&group, first..end, is_whole);
                extent = extent.join(batch.extent);
                first += batch_len;
                if is_held | (first >= end) {
                    break;
                }
            }
        }
        if is_measured {
            extent.0[0] = member.largest(extent.0[0], 0);
            if format.is_packed() {
                extent.0[1] = member.largest(extent.0[1], 1);
            }
        }
        let is_leader = has_line & (member.number == 0);
        if job.scaling == scaling::MEASURE {
            if is_leader
                && load_relaxed_u32(group.largest()) < extent.0[0]
                && job.is_written::<Global>(group.line)
            {
                atomic_max_u32(group.largest(), extent.0[0]);
            }
            return;
        }
        if (job.scaling == scaling::MEASURED) & is_leader {
            group.write_only_scale::<Global>();
        }
        if (copies.end - copies.start == 1) & (first_to >= job.to.limit) {
            return;
        }
        let encoder = group.encoder::<Global>(extent, first_to);
        first = start;
        while first < end {
            if !is_held {
                batch = member.read(&group, first..end, is_whole);
            }
            // The general kernels have no room for a second, quicker way.
            let (codes, misfits) =
                encoder.codes(batch.values, if is_whole { batch.extent } else { Extent::ANY });
            let (mut copy, mut to) = (copies.start, first_to);
            loop {
                if (to < job.to.limit) & !is_superseded {
                    if is_leader & (first == start) {
                        group.write_scale::<Global>(&encoder, to);
                    }
                    // The general kernels have no room to keep their runs from one copy to the next.
                    let number = if is_whole { member.number } else { opaque(member.number) };
                    let runs = Member { number, ..member }.runs(group.line, first..end, is_whole);
                    for k in 0..RUNS {
                        group.write_codes::<Global>(runs[k], codes[k], to);
                    }
                }
                if (misfits != 0) & (to < job.to.limit) {
                    let number = misfits.trailing_zeros();
                    let offset = member.offset(number / RUN_LEN as u32) + number % RUN_LEN as u32;
                    let (position, bits) = group.misfit::<Global>(first + u64::from(offset));
                    p.misfit.report(p.first_position + position, bits);
                }
                copy = opaque(copy + 1);
                if copy >= copies.end {
                    break;
                }
                [to] = job.to.lookup([entries + u64::from(copy)]);
            }
            first = if is_held { end } else { first + batch_len };
        }
    }
}
