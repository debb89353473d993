//! A function on the CPU: the twins of its [kernels](super::stages), which have the conditions of their algorithms.

use core::marker::PhantomData;
use core::ops::Range;

use super::arguments::Arguments;
use super::body::{BagOutlet, Body, Outlet, operator};
use super::stages::scan_of;
use crate::algorithm::bags::{self, Offsets};
use crate::algorithm::filter::{self, Positions};
use crate::algorithm::{Integers, Load, map, reduce};

/// Some lines, and some of the items of each.
pub type Part = (Range<u64>, Range<u64>);

/// Maps a part, or reduces it as the span with some number.
pub type Loop = unsafe fn(&Arguments, Part, u64);

/// Scans along some lines of a length, or else down that many lines at some positions.
pub type ScanLoop = unsafe fn(&Arguments, bool, Range<u64>, u64);

/// Filters some items into some places, and counts those that are kept. It gives their positions if there is a
/// width for those.
pub type FilterLoop = unsafe fn(&Arguments, Option<u64>, Part) -> u64;

/// Takes some items of some bags, or for a scan or a map of some segments. The flag says that the lines are in reverse.
pub type BagLoop = unsafe fn(&Arguments, (&Offsets, bool), Part);

/// Declares a function that gives a loop in two forms: for any operands, and for contiguous ones, which on x86-64
/// needs AVX2.
macro_rules! in_two_forms {
    ($($(#[$doc:meta])+ $name:ident = |$it:ident, $part:ident, $span:pat_param| $body:expr;)+) => {$(
        $(#[$doc])+
        pub const fn $name<B: Body>() -> [Loop; 2] {
            #[inline(always)]
            unsafe fn run<B: Body, const CONTIGUOUS: bool>($it: &Arguments, $part: Part, $span: u64) {
                // SAFETY: the caller vouches for the part.
                unsafe { $body }
            }
            #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
            unsafe fn fast<B: Body>(it: &Arguments, part: Part, span: u64) {
                // SAFETY: as above, and the items are adjacent.
                unsafe { run::<B, true>(it, part, span) }
            }
            [run::<B, false>, fast::<B>]
        }
    )+};
}

in_two_forms! {
    /// A map.
    map_loops = |it, part, _| map::on_host(part, it.results::<B, CONTIGUOUS>(), it.destination::<B, CONTIGUOUS>());
    /// A reduction along lines.
    along_loops = |it, part, span| reduce::each_along_on_host(
        part, it.terms::<B, CONTIGUOUS>(), operator::<B>(), (Outlet::<B>(it, PhantomData), span),
    );
    /// One across lines.
    across_loops = |it, part, span| reduce::across_on_host(
        part, it.terms::<B, CONTIGUOUS>(), operator::<B>(), (Outlet::<B>(it, PhantomData), span),
    );
}

/// A reduction of totals. They are few, so it has one form.
pub const fn totals_loops<B: Body>() -> [Loop; 2] {
    unsafe fn run<B: Body>(it: &Arguments, part: Part, span: u64) {
        let (load, store) = (it.earlier_totals.cast(), Outlet::<B>(it, PhantomData));
        // SAFETY: the caller vouches for the part.
        unsafe { reduce::each_along_on_host(part, load, operator::<B>(), (store, span)) }
    }
    [run::<B>; 2]
}

/// A scan.
///
/// # Safety
/// The arguments have these scans, in host memory, and nothing else uses them meanwhile.
pub unsafe fn scan_loop<B: Body>(it: &Arguments, is_along: bool, scans: Range<u64>, len: u64) {
    let scan = scan_of::<B, 0>(it);
    // SAFETY: the caller vouches for the scans.
    unsafe {
        match is_along {
            true => scans.for_each(|line| scan.along_on_host(line, len)),
            false => scan.across_on_host(len, scans),
        }
    }
}

/// A filter.
///
/// # Safety
/// The arguments have these items and places, in host memory, and nothing else uses the places meanwhile.
pub unsafe fn filter_loop<B: Body>(
    it: &Arguments,
    width: Option<u64>,
    (items, places): Part,
) -> u64 {
    let (kept, values) = (it.kept::<B>(), it.destination::<B, false>());
    // SAFETY: the caller vouches for the items and the places.
    unsafe {
        match width.map(|width| Integers { items: it.dst, width }) {
            Some(positions) => filter::on_host(items, places, kept, Positions, positions),
            None => {
                filter::on_host(items, places, kept, it.tested::<B>().map(|(_, it), _| it), values)
            }
        }
    }
}

/// A reduction of bags.
///
/// # Safety
/// The arguments have the offsets' lines and a place for each result, in host memory. Nothing else uses the part.
pub unsafe fn reduce_bags_loop<B: Body>(
    it: &Arguments,
    (offsets, _): (&Offsets, bool),
    part: Part,
) {
    let (load, store) = (it.terms::<B, false>(), BagOutlet::<B>(it, offsets, PhantomData));
    // SAFETY: the caller vouches for the part.
    unsafe {
        bags::on_host::reduce(offsets, part, (load, operator::<B>()), |_| |total| total, store)
    }
}

/// A scan within bags.
///
/// # Safety
/// As for [`reduce_bags_loop`].
pub unsafe fn scan_bags_loop<B: Body>(it: &Arguments, bags: (&Offsets, bool), part: Part) {
    // SAFETY: the caller vouches for the part.
    unsafe { bags::on_host::scan(bags, part, scan_of::<B, 0>(it)) }
}

/// The map that follows a reduction of bags.
///
/// # Safety
/// As for [`reduce_bags_loop`], and the totals have been written.
pub unsafe fn map_bags_loop<B: Body>(it: &Arguments, (offsets, _): (&Offsets, bool), part: Part) {
    let (loads, store) =
        ((it.values::<B, false>(), it.totals::<B>()), it.destination::<B, false>());
    // SAFETY: the caller vouches for the part.
    unsafe { bags::on_host::map(offsets, part, loads, it.result_in_bag::<B>(), store) }
}
