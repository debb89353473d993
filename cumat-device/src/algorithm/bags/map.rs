//! A result for each item, from its value and its bag's.

use bytemuck::Pod;

use super::Schedule;
use super::block::Seat;
use super::span::{CUT_LANES, Stretch};
use super::streams::Stream;
use crate::algorithm::{Global, Load, Place, Run, Store};
use crate::raw::intrinsics::{block_idx_x, opaque};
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
    let schedule = &schedule.forward();
    let (span, band) = schedule.bands.div_rem_u32(block_idx_x());
    let seat = Seat::<V>::new(schedule, band);
    // SAFETY: all lanes are here at first. Lines are clamped to the span, in which each run has one thread, and bags
    // to those that exist.
    unsafe {
        let cut = schedule.cut(span);
        let [first, last] = [0, CUT_LANES].map(inlined!(|lane| shuffle(cut, lane)));
        let whole = Stretch::between(&first, last.line, last.segment);
        let write = inlined!(|run: Run, items: [L::Item; V], bag: Option<u64>, of_bag: [B::Item; V]| {
            let mut results = [U::zeroed(); V];
            for i in 0..V {
                let place = run.place(i);
                let of_bag = per_bag.value(of_bag[i], Place { line: bag.unwrap_or(0), ..place });
                results[i] = result(load.value(items[i], place), bag.and(Some(of_bag)), place);
            }
            store.write::<Global, V>(run, results);
        });
        match (seat.is_active, V) {
            (false, _) => {}
            (_, 1) => by_searching::<V, K, _, _>(&seat, &whole, (load, per_bag), write),
            _ => in_streams::<V, K, _, _>(&seat, &whole, (load, per_bag), write),
        }
    }
}

/// The teams take turns at the lines, and search for the bag of each.
#[inline(always)]
unsafe fn by_searching<const V: usize, const K: usize, L: Load, B: Load>(
    seat: &Seat<V>,
    whole: &Stretch,
    (load, per_bag): (L, B),
    write: impl Fn(Run, [L::Item; V], Option<u64>, [B::Item; V]),
) {
    let (offsets, teams) = (&seat.schedule.offsets, seat.schedule.teams);
    let (lines, mut first) = ((whole.end - whole.line) as u32, seat.team);
    // Only the last segment has no offset at its end, and no line is after it.
    let ends = (offsets.bags + 1).saturating_sub(whole.segment).min(whole.ends.into()) as u32;
    // SAFETY: the caller vouches for the span, and the search stays among those offsets.
    unsafe {
        while first < lines {
            let line = inlined!(|k: usize| first + k as u32 * teams);
            let mut runs = [seat.run(0); K];
            for k in 0..K {
                runs[k] = seat.run(whole.line + u64::from(line(k).min(lines - 1)));
            }
            let items = load.read::<Global, V, K>(runs);
            let ended: [u32; K] = bisect(0, ends + 1, inlined!(|k: usize, count: u32| {
                offsets.get(whole.segment + u64::from(count - 1)) <= runs[k].start.line
            }));
            let (mut bags, mut bag_runs) = ([None; K], runs);
            for k in 0..K {
                bags[k] = offsets.bag_of_segment(whole.segment + u64::from(ended[k]));
                bag_runs[k] = seat.run(bags[k].unwrap_or(0));
            }
            let of_bags = per_bag.read::<Global, V, K>(bag_runs);
            for k in 0..K {
                if line(k) < lines {
                    write(runs[k], items[k], bags[k], of_bags[k]);
                }
            }
            first = opaque(line(K));
        }
    }
}

#[inline(always)]
unsafe fn in_streams<const V: usize, const K: usize, L: Load, B: Load>(
    seat: &Seat<V>,
    whole: &Stretch,
    (load, per_bag): (L, B),
    write: impl Fn(Run, [L::Item; V], Option<u64>, [B::Item; V]),
) {
    // SAFETY: the caller vouches for the span.
    unsafe {
        let mut stream = Stream::new(*seat, whole);
        loop {
            let (runs, count) = stream.take::<K>();
            if count > 0 {
                let bag = seat.schedule.offsets.bag_of_segment(stream.segment());
                let items = load.read::<Global, V, K>(runs);
                let [of_bag] = per_bag.read::<Global, V, 1>([seat.fresh().run(bag.unwrap_or(0))]);
                for k in 0..K {
                    if (k as u32) < count {
                        write(runs[k], items[k], bag, of_bag);
                    }
                }
            }
            match (stream.is_at_an_end(), stream.is_in_last_segment()) {
                (false, _) => {}
                (true, false) => stream.enter_next_segment(),
                (true, true) => return,
            }
        }
    }
}
