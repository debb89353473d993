//! A result for each item, from its value and its bag's.

use core::array::from_fn;

use bytemuck::Pod;

use super::Schedule;
use super::block::Seat;
use super::ends::Ends;
use super::span::{CUT_LANES, Stretch};
use crate::algorithm::{Global, Load, Place, Run, Store};
use crate::raw::intrinsics::{block_idx_x, opaque};
use crate::raw::shared::{SharedLayout, SharedSlice};
use crate::raw::warp::shuffle;

/// A block's list of [`Ends`], and its size.
#[inline(always)]
pub(super) fn shared(schedule: &Schedule) -> (SharedSlice<u32>, u32) {
    let mut layout = SharedLayout::new();
    (layout.slice(schedule.listed_ends), layout.bytes())
}

/// Gives `store` a result for each item. `result` makes it from the item's value, from that of `per_bag` at its bag
/// and its place in the line, and from its place. An item in no bag gets `None`. After a [`reduce`](super::reduce),
/// this is a normalisation.
///
/// # Safety
/// - Every thread of the grid makes this call. The schedule is that of a [`Plan::for_map`](super::Plan::for_map) for
///   `V` and `K`, and the launch has the plan's grid and shared memory.
/// - The offsets exist. `load` and `store` have their lines, and are the same items or share none.
/// - `per_bag` has a line for each bag, and at least one.
#[inline(always)]
pub unsafe fn map<const V: usize, const K: usize, L: Load, B: Load, U: Pod>(
    schedule: &Schedule,
    (load, per_bag): (L, B),
    result: impl Fn(L::Value, Option<B::Value>, Place) -> U,
    store: impl Store<U>,
) {
    let schedule = &schedule.forward();
    let (span, band) = schedule.bands.div_rem_u32(block_idx_x());
    let seat = Seat::<V>::new(schedule, band);
    // SAFETY: all threads are here until the ends are loaded. Lines are clamped to the span, in which each run has one
    // thread, and bags to those that exist.
    unsafe {
        let cut = schedule.cut(span);
        let [before, after] = [0, CUT_LANES].map(inlined!(|lane| shuffle(cut, lane)));
        let stretch = Stretch::between(&before, after.line, after.segment);
        let ends = Ends::load(schedule, shared(schedule).0, &stretch);
        if !seat.is_active {
            return;
        }

        // The teams take turns at the lines, and search for the bag of each.
        let (top, mut first) = (seat.run(stretch.line), seat.team);
        while first < ends.lines {
            let line = inlined!(|k: usize| first + k as u32 * schedule.teams);
            // A line of its own stands in for one past the end. Another team's may be being written.
            let lines: [u32; K] =
                from_fn(inlined!(|k| if line(k) < ends.lines { line(k) } else { first }));
            let items = load.read_runs_below::<V, K>(top, lines);
            for k in K..2 * K {
                if (V > 1) & (line(k) < ends.lines) {
                    load.prefetch(top.start.below(line(k)));
                }
            }
            let bags = ends.before(lines, 0).map(inlined!(|ended: u32| {
                schedule.offsets.bag_of_segment(stretch.segment + u64::from(ended))
            }));
            let bag_runs: [Run; K] =
                bags.map(inlined!(|bag: Option<u64>| seat.run(bag.unwrap_or(0))));
            let (of_bags, runs) = (per_bag.read::<Global, V, K>(bag_runs), top.each_below(lines));
            for k in 0..K {
                let mut results = [U::zeroed(); V];
                for i in 0..V {
                    let (of_bag, place) =
                        (per_bag.value(of_bags[k][i], bag_runs[k].place(i)), runs[k].place(i));
                    results[i] =
                        result(load.value(items[k][i], place), bags[k].and(Some(of_bag)), place);
                }
                if line(k) < ends.lines {
                    store.write::<Global, V>(runs[k], results);
                }
            }
            first = opaque(line(K));
        }
    }
}
