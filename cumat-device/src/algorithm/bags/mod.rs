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
//! is one launch. Within its span, a block goes through *tiles* of lines, of which each thread takes `K`
//! consecutive ones, and `V` adjacent items of each.
//!
//! | `V` | Suits | A thread's values come |
//! |---|---|---|
//! | 1 | Any shape | Through shared memory, so that even lines of one item are read in whole sectors |
//! | More | Lines of 32 bytes or more, and gathers | Straight from memory, in vectors |
//!
//! Earlier lines are always on the left of the operator. The order of the operations follows from the offsets
//! and the plan, and never from addresses or timing.

mod chain;
mod map;
mod offsets;
pub mod on_host;
mod plan;
mod span;
mod tile;
mod uniform;
mod walk;

use core::ops::Range;

use bytemuck::Pod;
pub use map::map;
pub use offsets::Offsets;
pub use plan::{Plan, Problem, Schedule, Sizes, Tuning, lines_per_thread};
pub use uniform::{Uniform, reduce_uniform};
use walk::Walk;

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
    let walk = Walk::<_, _, V, K, false> { schedule, load, operator, exclusive: None };
    // SAFETY: the caller vouches for the launch. Each segment ends in one tile, where one team takes it.
    unsafe {
        walk.run(inlined!(|tile: &tile::Tile<L::Value, V, K>, ended: u32| {
            let mut number = tile.team;
            while number < ended {
                let segment = tile.first_segment + u64::from(number);
                let (begin, end) = (schedule.boundary(segment), schedule.boundary(segment + 1));
                let totals = if begin < end { tile.total_before(end) } else { [O::IDENTITY; V] };
                let (result, mut results) = (finish(begin..end), [U::zeroed(); V]);
                for i in 0..V {
                    results[i] = result(totals[i]);
                }
                if let Some(bag) = schedule.offsets.bag_of_segment(segment) {
                    store.write::<Global, V>(tile.run(bag), results);
                }
                number = opaque(number + schedule.teams);
            }
        }));
    }
}

/// Scans down the lines of each bag. Those before the first bag, and those after the last, are two more bags.
///
/// # Safety
/// As for [`reduce`], but the store has a line for each of the load's. They are the same items, or share none.
#[inline(always)]
pub unsafe fn scan<const V: usize, const K: usize, T: Pod>(
    schedule: &Schedule,
    Scan { load, operator, store, exclusive }: Scan<
        impl Load<Value = T>,
        impl Operator<T>,
        impl Store<T>,
    >,
) {
    let walk = Walk::<_, _, V, K, true> { schedule, load, operator, exclusive };
    // SAFETY: the caller vouches for the launch. The teams take turns at the tile's lines, which have been read.
    unsafe {
        walk.run(inlined!(|tile: &tile::Tile<T, V, K>, _| {
            let (mut line, top) = (tile.team, tile.run(tile.first_line));
            while line < tile.lines {
                let results = tile.cell(line).load_value(0);
                match V {
                    1 => store.write_below(top.start, line, results[0]),
                    _ => store.write::<Global, V>(below(top, line), results),
                }
                line = opaque(line + schedule.teams);
            }
        }));
    }
}

#[inline(always)]
fn below(run: Run, lines: u32) -> Run {
    Run { start: Place::below(run.start, lines), ..run }
}
