//! The kernels of a function. Each is an [algorithm](crate::algorithm) with the function's parts, and has its
//! conditions.
//!
//! `N` and `K` are those of a [`Batch`](super::batch::Batch).

#![allow(clippy::missing_safety_doc, reason = "the module's text covers them all")]

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::arguments::{Arguments, Launch};
use super::batch::keeps_line;
use super::body::{BagOutlet, Body, Finishing, Outlet, identity, operator};
use crate::Params;
use crate::algorithm::filter::{self, Positions};
use crate::algorithm::map::{self, Shape};
use crate::algorithm::scan::{self, Scan, Sizes};
use crate::algorithm::{Global, Integers, Load, Ptr, Run, Store, bags, reduce};
use crate::operator::Operator;
use crate::raw::intrinsics::opaque;
use crate::raw::note::Note;

/// What a [`Launch`] may have beside its arguments.
///
/// # Safety
/// It is aligned as a `u64` is.
pub unsafe trait Scheduled: Pod {}

macro_rules! scheduled {
    ($($schedule:ty),+) => {$(
        const _: () = assert!(align_of::<$schedule>() == align_of::<u64>());
        // SAFETY: that has just been checked.
        unsafe impl Scheduled for $schedule {}
    )+};
}

scheduled!(Shape, reduce::Schedule, scan::Schedule, bags::Schedule, Filtering, u64);

/// Never launched. It calls each part of a function and does nothing else, so the builder can see what they use.
#[inline(always)]
pub unsafe fn alone<B: Body>(p: Params<Launch<u64>>) {
    let (arguments, run) = (&p.arguments, Run::single(p.schedule, opaque(0).into()));
    let totals = arguments.totals.cast::<[B::Words; 3]>();
    // SAFETY: it never runs.
    unsafe {
        let (values, [[[left, right, total]]]) =
            (arguments.values::<B, false>(), totals.read::<Global, 1, 1>([run]));
        let values = values.value(values.read::<Global, 1, 1>([run])[0][0], run.start);
        let (term, both) =
            (arguments.term::<B>(values, run.start), operator::<B>().combine(left, right));
        totals.write::<Global, 1>(run, [[term, both, total]]);
        let result = arguments.result::<B>(values, total, run.start);
        arguments.destination::<B, false>().write::<Global, 1>(run, [result]);
    }
}

/// A map, which may follow a reduction.
#[inline(always)]
pub unsafe fn map<B: Body, const N: usize, const K: usize>(p: Params<Launch<Shape>>) {
    let (load, store) = (p.arguments.results::<B, false>(), p.arguments.destination::<B, false>());
    // SAFETY: the launch contract.
    unsafe { map::map::<N, K, _>(&p.schedule, load, store) }
}

/// A reduction along lines.
#[inline(always)]
pub unsafe fn along<B: Body, const N: usize, const K: usize>(p: Params<Launch<reduce::Schedule>>) {
    let (load, store) = (p.arguments.terms::<B, false>(), Outlet::<B>(&p.arguments, PhantomData));
    // SAFETY: the launch contract.
    unsafe { reduce::along::<N, K, _>(&p.schedule, load, operator::<B>(), store) }
}

/// One across lines.
#[inline(always)]
pub unsafe fn across<B: Body, const N: usize, const K: usize>(p: Params<Launch<reduce::Schedule>>) {
    let (load, store) = (p.arguments.terms::<B, false>(), Outlet::<B>(&p.arguments, PhantomData));
    // SAFETY: the launch contract.
    unsafe { reduce::across::<N, K, _, _>(&p.schedule, load, operator::<B>(), store) }
}

/// One of the totals that an earlier pass has left.
#[inline(always)]
pub unsafe fn totals<B: Body, const N: usize, const K: usize>(p: Params<Launch<reduce::Schedule>>) {
    let (load, store) = (p.arguments.earlier_totals.cast(), Outlet::<B>(&p.arguments, PhantomData));
    // SAFETY: the launch contract.
    unsafe { reduce::along::<N, K, _>(&p.schedule, load, operator::<B>(), store) }
}

/// A reduction and then a map, of lines that one block takes.
#[inline(always)]
pub unsafe fn whole_lines<B: Body, const N: usize, const K: usize>(
    p: Params<Launch<reduce::Schedule>>,
) {
    let (arguments, store) = (&p.arguments, p.arguments.destination::<B, false>());
    let (values, terms) =
        (arguments.values::<B, false>(), inlined!(|it, at| arguments.term::<B>(it, at)));
    // SAFETY: the launch contract.
    unsafe {
        reduce::along_then_map_items::<N, K, _, _, _>(
            (&p.schedule, const { keeps_line::<B>() }),
            (values.map(terms), operator::<B>()),
            inlined!(|total| total),
            inlined!(|item, total, at| arguments.result::<B>(values.value(item, at), total, at)),
            store,
        );
    }
}

#[inline(always)]
pub(super) fn scan_of<B: Body, const N: usize>(
    it: &Arguments,
) -> Scan<impl Load<Value = B::Words>, impl Operator<B::Words>, impl Store<B::Words>> {
    let exclusive = (it.is_exclusive != 0).then_some(identity::<B>());
    let store = Finishing::<B, N>(it, PhantomData);
    Scan { load: it.terms::<B, false>(), operator: operator::<B>(), store, exclusive }
}

macro_rules! scans {
    ($($name:ident = $method:ident,)+) => {$(
        #[doc = concat!("A scan by [`Scan::", stringify!($method), "`].")]
        #[inline(always)]
        pub unsafe fn $name<B: Body, const N: usize, const K: usize>(p: Params<Launch<scan::Schedule>>) {
            // SAFETY: the launch contract, with a plan that has chosen this method.
            unsafe { scan_of::<B, N>(&p.arguments).$method::<N>(&p.schedule) }
        }
    )+};
}

scans! {
    scan_short = short,
    scan_long = long,
    scan_across = across,
    scan_narrow = narrow,
    scan_serial = serial,
}

/// What the plan of those must know.
pub fn scan_sizes<B: Body, const N: usize>() -> Sizes {
    scan_of::<B, N>(&Arguments::zeroed()).sizes::<N>()
}

/// A reduction of each bag.
#[inline(always)]
pub unsafe fn reduce_bags<B: Body, const N: usize, const K: usize>(
    p: Params<Launch<bags::Schedule>>,
) {
    let (it, offsets) = (&p.arguments, p.schedule.offsets());
    let (load, store) = (it.terms::<B, false>(), BagOutlet::<B>(it, offsets, PhantomData));
    // SAFETY: the launch contract.
    unsafe {
        offsets.check_end(it.past_end);
        let unchanged = inlined!(|_| inlined!(|total| total));
        bags::reduce::<N, K, _, _, _, _>(&p.schedule, (load, operator::<B>()), unchanged, store);
    }
}

/// A scan within each bag.
#[inline(always)]
pub unsafe fn scan_bags<B: Body, const N: usize, const K: usize>(
    p: Params<Launch<bags::Schedule>>,
) {
    // SAFETY: the launch contract.
    unsafe {
        p.schedule.offsets().check_end(p.arguments.past_end);
        bags::scan::<K, _, _>(&p.schedule, scan_of::<B, 0>(&p.arguments));
    }
}

/// The map that follows a reduction of each bag.
#[inline(always)]
pub unsafe fn map_bags<B: Body, const N: usize, const K: usize>(p: Params<Launch<bags::Schedule>>) {
    let (it, store) = (&p.arguments, p.arguments.destination::<B, false>());
    let loads = (it.values::<B, false>(), it.totals::<B>());
    // SAFETY: the launch contract.
    unsafe { bags::map::<N, K, _, _, _>(&p.schedule, loads, it.result_in_bag::<B>(), store) }
}

/// The same, for lines that are too short for a run.
pub use map_bags as map_narrow_bags;

/// What the plan of those must know, for runs of `N` from `K` lines.
pub fn bag_sizes<B: Body, const N: usize, const K: usize>() -> bags::Sizes {
    bags::Sizes::of::<N, K, _>(&Arguments::zeroed().terms::<B, false>())
}

/// What a filter is told beside its arguments.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Filtering {
    /// How many items and places there are.
    pub schedule: filter::Schedule,
    /// The schedule's scratch memory.
    pub scratch: Ptr<u64>,
    /// One integer, which is as wide as a position.
    pub count: Integers,
    /// Receives the count, if it is above the capacity.
    pub overflow: Note,
    /// How far ahead the kernel for values prefetches.
    pub prefetch_tiles: u64,
}

impl Filtering {
    #[inline(always)]
    unsafe fn report(&self, count: Option<u64>) {
        let Some(count) = count else { return };
        // SAFETY: the launch contract, and one thread gets the count.
        unsafe {
            self.count.write::<Global, 1>(Run::single(0, 0), [count]);
            if count > self.schedule.capacity() {
                self.overflow.report(0, count);
            }
        }
    }
}

/// The values that a filter keeps.
#[inline(always)]
pub unsafe fn values<B: Body, const N: usize, const K: usize>(p: Params<Launch<Filtering>>) {
    let (it, &Filtering { ref schedule, scratch, prefetch_tiles, .. }) =
        (&p.arguments, &p.schedule);
    let (load, store) = (it.tested::<B>(), it.destination::<B, false>());
    // SAFETY: the launch contract.
    unsafe {
        p.schedule.report(filter::compact::<N, K, _>(
            (schedule, prefetch_tiles as u32),
            scratch,
            load,
            store,
        ))
    }
}

/// Their positions, and then -1.
#[inline(always)]
pub unsafe fn positions<B: Body, const N: usize, const K: usize>(p: Params<Launch<Filtering>>) {
    let (it, Filtering { schedule, scratch, count, .. }) = (&p.arguments, &p.schedule);
    let (kept, store) = (it.kept::<B>(), Integers { items: it.dst, ..*count });
    // SAFETY: the launch contract.
    unsafe {
        let kept = filter::filter::<N, K, _>(schedule, *scratch, kept, Positions, store);
        kept.pad(u64::MAX, store);
        p.schedule.report(kept.count());
    }
}
