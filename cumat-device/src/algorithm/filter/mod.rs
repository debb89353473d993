//! The items of one line that a predicate keeps, in their order and with no gaps. This is *stream compaction*,
//! in one pass and with no mask in memory.
//!
//! | Part | Says | Such as |
//! |---|---|---|
//! | A [`Predicate`] | Which positions are kept | Any [`Load`] of `bool`s |
//! | A [`Load`] | What a kept position gives. It is read only there | [`Positions`], the line itself, or another |
//! | A [`Store`] | Where those go: the `n`th to item `n` of line 0 | A [`Strided`](super::Strided) line |
//!
//! Where the values are the tested items themselves, [`compact`] is faster.
//!
//! The host makes a [`Schedule`], which gives the size of the launch and of its scratch memory. The kernel passes
//! it to [`filter`], and then asks the result for the [count](Kept::count):
//!
//! ```
//! use cumat_device::algorithm::filter::{Schedule, Shares, filter};
//! use cumat_device::algorithm::{Global, Load, Memory, Ptr, Strided};
//! use cumat_device::kernel;
//!
//! fn line(first: *const f32) -> Strided<f32> {
//!     Strided { origin: Ptr::new(first as u64), line_stride: 0, item_stride: 4 }
//! }
//!
//! #[kernel]
//! pub fn positives(schedule: Schedule, scratch: *mut u64, src: *const f32, dst: *mut f32, count: *mut u64) {
//!     let (src, scratch) = (line(src), Ptr::new(scratch as u64));
//!     // SAFETY: the launch follows the schedule, whose length and capacity are those of `src` and `dst`.
//!     unsafe {
//!         let kept = filter::<32, 8, _>(&schedule, scratch, src.map(|x, _| x > 0.0), src, line(dst));
//!         if let Some(found) = kept.count() {
//!             Global::write(Ptr::new(count as u64), found);
//!         }
//!     }
//! }
//!
//! let schedule = Schedule::new(1_000_000, 50_000, Shares::default());
//! assert_eq!((schedule.blocks(), schedule.threads()), (62, 512));
//! ```

mod compact;
mod predicate;
mod schedule;
mod tile;

use core::ops::Range;

pub use compact::{compact, compact_shared_bytes};
pub use predicate::Predicate;
pub use schedule::{Schedule, Shares};
pub use tile::Kept;

use super::{Host, Load, Memory, Place, Ptr, Run, Store};

/// Gives `store` the `values` at the positions that `predicate` keeps, as far as the schedule's capacity.
///
/// A thread tests `N` items in a round, which is the schedule's `thread_items`, and has `K` loads in flight.
/// Both are powers of two, with `K <= N <= 32`. 32 and 8 suit long lines of numbers.
///
/// # Safety
/// - The launch has the schedule's blocks, threads and shared memory, which the kernel uses for nothing else.
///   Every thread makes this call, once.
/// - `scratch` has the schedule's [bytes](Schedule::scratch_bytes), which are zero at launch.
/// - `predicate` and `values` have the schedule's length, and `store` its capacity. It shares no item with them.
#[inline(always)]
pub unsafe fn filter<const N: usize, const K: usize, L: Load>(
    schedule: &Schedule,
    scratch: Ptr<u64>,
    predicate: impl Predicate,
    values: L,
    store: impl Store<L::Value>,
) -> Kept<'_, N> {
    const { assert!(N.is_power_of_two() && K.is_power_of_two() && K <= N && N <= 32) };
    // SAFETY: the caller vouches for all of it.
    unsafe {
        let kept = Kept::find::<K>(schedule, scratch, predicate);
        // With nothing to load, a batch would only take registers.
        match size_of::<L::Item>() {
            0 => kept.write::<1, L>(values, store),
            _ => kept.write::<K, L>(values, store),
        }
        kept
    }
}

/// Does the same for some of the `items` on the CPU, and gives the results to `places`, as far as those go.
/// Returns how many are kept. To share a line among threads, count its parts first, with no places.
///
/// ```
/// use cumat_device::algorithm::filter::{self, Positions};
/// use cumat_device::algorithm::{Load, Ptr, Strided};
///
/// let line = |first: usize| Strided::<u64> { origin: Ptr::new(first as u64), line_stride: 0, item_stride: 8 };
/// let (numbers, mut positions) = ([4u64, 7, 9, 2, 5], [0u64; 2]);
/// let is_odd = line(numbers.as_ptr().expose_provenance()).map(|number, _| number % 2 == 1);
/// let store = line(positions.as_mut_ptr().expose_provenance());
/// // SAFETY: there are five numbers and two places.
/// let count = unsafe { filter::on_host(0..5, 0..2, is_odd, Positions, store) };
/// assert_eq!((count, positions), (3, [1, 2]));
/// ```
///
/// # Safety
/// `predicate` and `values` have those items, and `store` those places, in host memory. Nothing else uses the
/// places meanwhile, or writes the items.
#[inline(always)]
pub unsafe fn on_host<L: Load>(
    items: Range<u64>,
    places: Range<u64>,
    predicate: impl Predicate,
    values: L,
    store: impl Store<L::Value>,
) -> u64 {
    let mut place = places.start;
    // A word of results at a time, since a branch on each would often be mispredicted.
    for first in items.clone().step_by(u64::BITS as usize) {
        let positions = first..items.end.min(first + u64::from(u64::BITS));
        // SAFETY: the positions are among the items.
        let keeps = |position| u64::from(unsafe { predicate.keeps_on_host(position) });
        let mut bits = positions.rev().fold(0, |bits, position| bits << 1 | keeps(position));
        while bits != 0 && place < places.end {
            let run = Run::single(0, first + u64::from(bits.trailing_zeros()));
            // SAFETY: the run is one of the items, and the place one of the places.
            unsafe {
                let [[item]] = values.read::<Host, 1, 1>([run]);
                store.write::<Host, 1>(Run::single(0, place), [values.value(item, run.start)]);
            }
            (bits, place) = (bits & (bits - 1), place + 1);
        }
        place += u64::from(bits.count_ones());
    }
    place - places.start
}

/// A source whose values are their own positions in the line. It reads no memory.
#[derive(Clone, Copy, Debug)]
pub struct Positions;

impl Load for Positions {
    type Item = ();
    type Value = u64;

    #[inline(always)]
    unsafe fn read<M: Memory, const N: usize, const K: usize>(&self, _: [Run; K]) -> [[(); N]; K] {
        [[(); N]; K]
    }

    #[inline(always)]
    fn value(&self, (): (), place: Place) -> u64 {
        place.item
    }
}
