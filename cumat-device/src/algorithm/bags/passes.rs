//! A block's two passes over its span.
//!
//! The first takes only the piece of a bag that goes on in the next span, and publishes its total. The second starts
//! from what the earlier spans have published, and gives the results.

use core::marker::PhantomData;

use bytemuck::Pod;

use super::Schedule;
use super::block::{Member, Seat, Shared, combine};
use super::chain::Link;
use super::span::{CUT_LANES, Cut, Stretch};
use crate::WARP;
use crate::operator::Operator;
use crate::raw::intrinsics::{
    atomic_add, block_dim_x, block_idx_x, opaque, sync_threads, thread_idx_x,
};
use crate::raw::warp::shuffle;

/// How values are combined, in a scan or a reduction.
#[derive(Clone, Copy)]
pub(super) struct Folding<T, O, const IS_SCAN: bool> {
    pub operator: O,
    /// What each segment starts from.
    pub start: T,
}

/// One pass.
pub(super) struct Pass {
    pub stretch: Stretch,
    pub gives_results: bool,
    /// Whether it begins in a segment of which earlier spans have lines.
    pub has_prefix: bool,
}

impl<T: Pod, O: Operator<T>, const IS_SCAN: bool> Folding<T, O, IS_SCAN> {
    /// If so, prefixes are added to each result one after another, as the other [scans](crate::algorithm::scan) do.
    /// Otherwise those of earlier spans are part of the carry.
    pub const IS_MONOTONE: bool = IS_SCAN && O::IS_MONOTONE;

    /// Has all threads `take` each pass that is not empty. The carry has been written then, with no barrier since.
    /// After the first pass it must be the total.
    ///
    /// # Safety
    /// As for [`reduce`](super::reduce).
    #[inline(always)]
    pub unsafe fn in_passes<const V: usize, const K: usize>(
        &self,
        schedule: &Schedule,
        take: impl Fn(&mut Member<T, V, K>, Pass),
    ) {
        let shared = Shared::new(schedule, K as u32);
        // SAFETY: the caller vouches for the launch. Each branch around a barrier is on what all threads have read
        // from the same words.
        unsafe {
            let seat = Seat::new(schedule, find_span(schedule, &shared));
            let mut member = Member { seat, shared, value: PhantomData };
            let mut number = u32::from(schedule.scratch == 0);
            while number < 2 {
                member.seat.refresh();
                let pass = self.begin_pass(&member, number == 1);
                if !pass.stretch.is_empty() {
                    take(&mut member, pass);
                }
                if number == 0 {
                    exchange::<T, V>(schedule, &shared, self.operator, IS_SCAN);
                }
                number = opaque(number + 1);
            }
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    unsafe fn begin_pass<const V: usize, const K: usize>(
        &self,
        member: &Member<T, V, K>,
        gives_results: bool,
    ) -> Pass {
        let (Seat { schedule, team, is_active, .. }, shared) = (member.seat, member.shared);
        // SAFETY: a barrier has followed the writing of the cuts, of the prefixes, and the reading of the carry.
        unsafe {
            let (before, after): (Cut, Cut) =
                (shared.cuts.load_value(0), shared.cuts.load_value(1));
            let last_begin = after.begin.max(before.line);
            let (mut first, mut end) = (before, after.line);
            if !gives_results {
                // A monotone total must be the last result, bit for bit, so its tiles are those of the results.
                let early = match Self::IS_MONOTONE {
                    true => (last_begin - before.line) as u32 % (schedule.teams * K as u32).max(1),
                    false => 0,
                };
                let is_wanted = after.is_within_a_segment()
                    & (IS_SCAN || schedule.offsets.bag_of_segment(after.segment).is_some());
                let line = if is_wanted { last_begin - u64::from(early) } else { end };
                let segment = after.segment - u64::from((line < last_begin) & (after.segment > 0));
                first = Cut { segment, begin: after.begin, line };
            } else if !IS_SCAN {
                end = last_begin;
            }

            let has_prefix = gives_results & first.is_within_a_segment();
            if is_active & (team == 0) {
                let mut carry =
                    [if first.is_within_a_segment() { O::IDENTITY } else { self.start }; V];
                let mut level = 0;
                while has_prefix & !Self::IS_MONOTONE & (level < schedule.levels) {
                    let prefix = member.own(shared.prefixes).load_value(level);
                    (carry, level) = (combine(self.operator, prefix, carry), opaque(level + 1));
                }
                member.own(shared.carries).store_value(0, carry);
            }
            Pass {
                stretch: Stretch::between(&first, end, after.segment),
                gives_results,
                has_prefix,
            }
        }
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
            while cell < line_len * schedule.levels {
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
