//! Reductions, scans and maps down the lines of each *bag*: a range of lines between two [`Offsets`].
//!
//! 1. On the host, make a [`Plan`] from the offsets, the number of items in a line and the kernel's [`Sizes`].
//! 2. Launch a kernel that calls [`reduce`], [`scan`] or [`map`], with the plan's grid and schedule, and zeroed
//!    scratch memory.
//!
//! On the CPU, the functions of [`on_host`] need no plan.
//!
//! ```
//! use cumat_device::algorithm::bags::{Offsets, on_host};
//! use cumat_device::algorithm::{Ptr, Strided};
//! use cumat_device::operator::Maximum;
//!
//! let (values, offsets, mut results) = ([3, 9, 4, -1], [0u64, 3, 3, 4], [7; 3]);
//! let column = |first: *const i32| {
//!     Strided { origin: Ptr::new(first.expose_provenance() as u64), line_stride: 4, item_stride: 4 }
//! };
//! let offsets = Offsets { address: offsets.as_ptr().expose_provenance() as u64, bags: 3, len: 4 };
//! let (load, store) = (column(values.as_ptr()), column(results.as_mut_ptr()));
//! let finish = |lines: std::ops::Range<u64>| move |max: i32| if lines.is_empty() { 0 } else { max };
//! // SAFETY: there are four values, and a result for each bag.
//! unsafe { on_host::reduce(&offsets, (0..3, 0..1), (load, Maximum), finish, store) };
//! assert_eq!(results, [9, 0, -1]);
//! ```
//!
//! # How the work is shared
//!
//! Picture the lines in one long path, with a few extra steps at the end of each bag. Each block takes an equal
//! *span* of that path, so neither one huge bag nor a million empty ones leave it with more than its share. This
//! is known as a merge path.
//!
//! ```text
//! lines and ends   a a a | b b b b b b b b b b b b b b | | | c c | d d d |
//! spans            [-----------)[-----------)[-----------)[--------------)
//! ```
//!
//! A cut that would fall in a short bag moves back to its start. Where it falls in a long one, such as `b`, the
//! block before it first reduces its piece of that bag, and publishes the total for those after it. So all of it
//! is one launch.
//!
//! A thread takes `V` adjacent items of each of its lines, and loads `K` lines at a time.
//!
//! | `V` | Suits | A block takes its span |
//! |---|---|---|
//! | 1 | Any shape | In *tiles*, through shared memory, so that even lines of one item are read in whole sectors |
//! | More | Lines that have vectors, and gathers | In *streams*: each team of threads goes down a share of its own |
//!
//! Earlier lines are always on the left of the operator. The order of the operations follows from the offsets
//! and the plan, and never from addresses or timing.

mod block;
mod chain;
mod ends;
mod map;
mod offsets;
pub mod on_host;
mod passes;
mod plan;
mod span;
mod streams;
mod tiles;
mod uniform;

use core::ops::Range;

use block::Member;
use bytemuck::Pod;
pub use map::map;
pub use offsets::Offsets;
use passes::Folding;
pub use plan::{Plan, Problem, Schedule, Sizes, Tuning, lines_per_thread};
use tiles::{BATCH, Tile, Tiles};
pub use uniform::{Uniform, reduce_uniform};

use super::scan::Scan;
use super::{Global, Load, Place, Run, Store};
use crate::operator::Operator;
use crate::raw::intrinsics::opaque;

/// Gives `store` a line of results for each bag. `finish` gets the bag's lines, and gives the function that makes a
/// result of a total. The total of an empty bag is the operator's identity.
///
/// # Safety
/// - Every thread of the grid makes this call. The schedule is that of a [`Plan::new`] for `V`, `K` and these
///   types, and the launch has the plan's grid and shared memory.
/// - The schedule has been given the plan's scratch memory, which is zero at the launch.
/// - The offsets exist. `load` has their lines, and `store` a line for each bag, which nothing else uses.
#[inline(always)]
pub unsafe fn reduce<const V: usize, const K: usize, L: Load<Value: Pod>, O, F, U: Pod>(
    schedule: &Schedule,
    (load, operator): (L, O),
    finish: impl Fn(Range<u64>) -> F,
    store: impl Store<U>,
) where
    O: Operator<L::Value>,
    F: Fn(L::Value) -> U,
{
    let (schedule, folding) =
        (&schedule.forward(), Folding::<_, _, false> { operator, start: O::IDENTITY });
    let write = inlined!(|run: Run, segment: u64, lines: Range<u64>, totals: [L::Value; V]| {
        let (result, mut results) = (finish(lines), [U::zeroed(); V]);
        for i in 0..V {
            results[i] = result(totals[i]);
        }
        if let Some(bag) = schedule.offsets.bag_of_segment(segment) {
            // SAFETY: each segment ends in one team's share, or in one tile where one team takes it.
            unsafe {
                store.write::<Global, V>(
                    Run { start: Place { line: bag, ..run.start }, ..run },
                    results,
                )
            };
        }
    });
    // SAFETY: the caller vouches for the launch.
    unsafe {
        if const { V > 1 } {
            return folding.in_passes::<V, 1>(
                schedule,
                inlined!(|member: &mut Member<_, V, 1>, pass| {
                    streams::reduce::<V, K, _, _>(member, pass, (&load, operator), write);
                }),
            );
        }
        let write_tile = inlined!(|tile: &Tile<L::Value, K>, ended: u32| {
            let mut number = tile.member.seat.team;
            while number < ended {
                let segment = tile.first_segment + u64::from(number);
                let lines = schedule.lines_of(segment);
                let [total] =
                    if lines.is_empty() { [O::IDENTITY] } else { tile.total_before(lines.end) };
                write(tile.member.seat.run(0), segment, lines, [total; V]);
                number = opaque(number + schedule.teams);
            }
        });
        let tiles = Tiles { load, folding, is_exclusive: false };
        folding.in_passes(
            schedule,
            inlined!(|member: &mut Member<_, 1, K>, pass| tiles.take(member, pass, write_tile)),
        );
    }
}

/// Scans down the lines of each bag. Those before the first bag, and those after the last, are two more bags.
///
/// # Safety
/// As for [`reduce`], with a `V` of one. The store has a line for each of the load's. They are the same items, or share
/// none.
#[inline(always)]
pub unsafe fn scan<const K: usize, T: Pod, O: Operator<T>>(
    schedule: &Schedule,
    Scan { load, operator, store, exclusive }: Scan<impl Load<Value = T>, O, impl Store<T>>,
) {
    let folding = Folding::<_, _, true> { operator, start: exclusive.unwrap_or(O::IDENTITY) };
    let tiles = Tiles { load, folding, is_exclusive: exclusive.is_some() };
    // SAFETY: the caller vouches for the launch. The teams take turns at the tile's lines, which have been read.
    unsafe {
        let write = inlined!(|tile: &Tile<T, K>, _| {
            let (mut first, top) =
                (tile.member.seat.team, tile.member.seat.run(tile.first_line).start);
            while first < tile.lines {
                let line = inlined!(|i: usize| first + i as u32 * schedule.teams);
                let mut results = [[T::zeroed()]; BATCH];
                for i in 0..BATCH {
                    results[i] = tile.member.cell(line(i)).load_value(0);
                }
                for i in 0..BATCH {
                    if line(i) < tile.lines {
                        store.write_below(top, line(i), results[i][0]);
                    }
                }
                first = opaque(line(BATCH));
            }
        });
        folding.in_passes(
            schedule,
            inlined!(|member: &mut Member<_, 1, K>, pass| tiles.take(member, pass, write)),
        );
    }
}
