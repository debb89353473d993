//! A result for each item, from its value and its bag's.

use bytemuck::Pod;

use super::Schedule;
use super::span::CUT_LANES;
use crate::algorithm::{Global, Load, Memory, Place, Ptr, Run, Store};
use crate::raw::intrinsics::{block_idx_x, opaque, thread_idx_x};
use crate::raw::search::bisect;
use crate::raw::warp::shuffle;

/// Gives `store` a result for each item. `result` makes it from the item's value, from that of `per_bag` at its bag
/// and its place in the line, and from its place. An item in no bag gets `None`. After a [`reduce`](super::reduce),
/// this is a normalisation.
///
/// # Safety
/// - Every thread of the grid makes this call. The schedule is that of a [`Plan::for_map`](super::Plan::for_map) for
///   `V` and `K`, and the launch has the plan's grid.
/// - The offsets exist. `load` and `store` have their lines, and are the same items or share none.
/// - `per_bag` has a line for each bag, and at least one.
#[inline(always)]
pub unsafe fn map<const V: usize, const K: usize, L: Load, B: Load, U: Pod>(
    schedule: &Schedule,
    (load, per_bag): (L, B),
    result: impl Fn(L::Value, Option<B::Value>, Place) -> U,
    store: impl Store<U>,
) {
    let (span, band) = schedule.bands.div_rem_u32(block_idx_x());
    let (team, member) = schedule.width.div_rem(thread_idx_x());
    let item = schedule.run_of(band, member) * V as u64;
    let offsets = &schedule.offsets;
    // SAFETY: all lanes are here at first. Lines are clamped to the span, in which each run has one thread, and bags
    // to those that exist. The search asks only about segments after the first, which begin at an offset.
    unsafe {
        let cut = schedule.cut(span);
        let [(first_line, first_segment), (end, last_segment)] = [0, CUT_LANES]
            .map(inlined!(|lane| (shuffle(cut.line, lane), shuffle(cut.segment, lane))));
        let lines = end.saturating_sub(first_line) as u32;
        let segments = last_segment.min(offsets.bags + 1).saturating_sub(first_segment) as u32 + 1;
        let begins = offsets.address.wrapping_add(8 * first_segment).wrapping_sub(8);
        let run = inlined!(|line: u64| Run::within::<V>(line, item, schedule.items));

        let mut first =
            if (team < schedule.teams) & (item < schedule.items) { team } else { lines };
        while first < lines {
            let line = inlined!(|k: usize| first + k as u32 * schedule.teams);
            let mut runs = [run(0); K];
            for k in 0..K {
                runs[k] = run(first_line + u64::from(line(k).min(lines - 1)));
            }
            let items = load.read::<Global, V, K>(runs);
            let found: [u32; K] = bisect(
                0,
                segments,
                inlined!(|k: usize, number: u32| {
                    Global::read(Ptr::<u64>::new(begins.wrapping_add(8 * u64::from(number))))
                        <= runs[k].start.line
                }),
            );
            let (mut bags, mut bag_runs) = ([None; K], runs);
            for k in 0..K {
                bags[k] = offsets.bag_of_segment(first_segment + u64::from(found[k]));
                bag_runs[k] = run(bags[k].unwrap_or(0));
            }
            let shared = per_bag.read::<Global, V, K>(bag_runs);
            for k in 0..K {
                let mut results = [U::zeroed(); V];
                for i in 0..V {
                    let of_bag = per_bag.value(shared[k][i], bag_runs[k].place(i));
                    let place = runs[k].place(i);
                    results[i] =
                        result(load.value(items[k][i], place), bags[k].and(Some(of_bag)), place);
                }
                if line(k) < lines {
                    store.write::<Global, V>(runs[k], results);
                }
            }
            first = opaque(first + K as u32 * schedule.teams);
        }
    }
}
