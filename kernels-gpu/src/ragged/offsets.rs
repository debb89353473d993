//! Making offsets: one pass that finds each one's *term*, and scans the terms.
//!
//! Whatever the terms, the offsets ascend and fit an `i64`, so bags never overlap.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::scan::{Scan, Schedule, Sizes};
use cumat_device::algorithm::{Load, Memory, Place, Ptr, Run, Strided};
use cumat_device::operator::Operator;

use super::Offsets;
use crate::check::{Checks, Note};
use crate::element::kernels;
use crate::index::Index;

/// Offsets that a thread makes at a time.
const RUN_LEN: usize = 16;

/// Sums of lengths stop here.
pub const MAX_OFFSET: u64 = i64::MAX as u64;

/// What offsets are made from.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Terms {
    /// One of the constants of this type.
    pub method: u64,
    /// An entry that is out of range gives a term of zero, and no other is above [`MAX_OFFSET`].
    pub entries: Index,
    /// The bags that [`Terms::PICKED`] picks from. Their `len` is that of [`Terms::UNIFORM`] too.
    pub source: Offsets,
}

impl Terms {
    /// There is an entry for each offset, which is the largest entry so far.
    pub const OFFSETS: u64 = 0;
    /// There is an entry for each bag, which is its length.
    pub const LENGTHS: u64 = 1;
    /// There is an entry for each bag, which names the source bag whose length it has.
    pub const PICKED: u64 = 2;
    /// The entries are the identity, and all bags have one length.
    pub const UNIFORM: u64 = 3;

    #[inline(always)]
    fn join(&self) -> Join {
        Join { adds: self.method != Self::OFFSETS }
    }
}

/// One line, with the term of each offset.
#[derive(Clone, Copy)]
struct EachTerm<'a>(&'a OffsetsParams);

impl EachTerm<'_> {
    /// The terms of the offsets at some `steps` after the `first`, which ascend.
    #[inline(always)]
    unsafe fn at<const K: usize>(&self, first: u64, steps: [u32; K]) -> [u64; K] {
        let OffsetsParams { terms: terms @ Terms { entries, .. }, bags, descent, .. } = self.0;
        // A length is the term of the offset after it, so the first offset has none.
        let shift = u32::from(terms.join().adds);
        if *bags < shift.into() {
            return [0; K];
        }
        // SAFETY: each offset has an entry, and `bag` takes any number.
        unsafe {
            let mut found = self.entries(first, steps, shift);
            if descent.is_wanted() {
                self.check_ascent(first, steps, found);
            }
            for k in 0..K {
                let counts =
                    (first + u64::from(steps[k]) >= shift.into()) & (found[k] < entries.limit);
                found[k] = if counts { found[k] } else { u64::MAX };
            }
            match terms.method {
                Terms::PICKED => found.map(|pick| terms.source.bag(pick).1),
                Terms::UNIFORM => found.map(|it| if it == u64::MAX { 0 } else { terms.source.len }),
                _ => found.map(|it| if it == u64::MAX { 0 } else { it }),
            }
        }
    }

    /// The entries that are `back` places before those offsets' own, or else the first.
    #[inline(always)]
    unsafe fn entries<const K: usize>(&self, first: u64, steps: [u32; K], back: u32) -> [u64; K] {
        let (origin, back) = if first == 0 { (0, back) } else { (first - u64::from(back), 0) };
        // SAFETY: the caller vouches for the entries.
        unsafe {
            self.0.terms.entries.entries(origin, u32::MAX, steps.map(|it| it.saturating_sub(back)))
        }
    }

    /// Reports the first of those offsets that is out of range, or below the one before it.
    #[inline(always)]
    unsafe fn check_ascent<const K: usize>(&self, first: u64, steps: [u32; K], offsets: [u64; K]) {
        // SAFETY: the launch contract; there is an entry for each offset.
        unsafe {
            let (before, mut fault) = (self.entries(first, steps, 1), None);
            for k in (0..K).rev() {
                let is_good = (before[k] <= offsets[k]) & (offsets[k] < self.0.terms.entries.limit);
                fault = if is_good { fault } else { Some((steps[k], offsets[k])) };
            }
            if let Some((step, offset)) = fault {
                self.0.descent.report(first + u64::from(step), offset);
            }
        }
    }
}

impl Load for EachTerm<'_> {
    type Item = u64;
    type Value = u64;

    #[inline(always)]
    unsafe fn read<M: Memory, const N: usize, const K: usize>(
        &self,
        runs: [Run; K],
    ) -> [[u64; N]; K] {
        const { assert!(N == 1 && !M::IS_HOST, "a scan on a GPU reads such a load by single items") };
        let first = runs[0].start.item;
        // SAFETY: the scan's runs are offsets that exist, and ascend within one tile.
        unsafe { self.at(first, runs.map(|run| (run.start.item - first) as u32)) }
            .map(|term| [term; N])
    }

    #[inline(always)]
    fn value(&self, term: u64, _: Place) -> u64 {
        term
    }

    #[inline(always)]
    unsafe fn prefetch(&self, Place { item, .. }: Place) {
        let entries = &self.0.terms.entries;
        if entries.width != 0 && item > 0 {
            // SAFETY: each offset but the first has an entry of the number before its own.
            unsafe { entries.entries_as::<u8>().prefetch(Place { line: 0, item: item - 1 }) }
        }
    }
}

/// The maximum, or a sum that stops at [`MAX_OFFSET`].
#[derive(Clone, Copy)]
struct Join {
    adds: bool,
}

impl Operator<u64> for Join {
    const IDENTITY: u64 = 0;

    #[inline(always)]
    fn combine(self, left: u64, right: u64) -> u64 {
        if self.adds { left.wrapping_add(right).min(MAX_OFFSET) } else { left.max(right) }
    }
}

/// Parameters of the kernels, which are named for their methods. The grid is that of a scan along one line, of `bags + 1` items.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct OffsetsParams {
    /// What the offsets are made from.
    pub terms: Terms,
    /// Receives `bags + 1` dense `u64`s.
    pub dst: u64,
    /// How many bags there are.
    pub bags: u64,
    /// How threads share them.
    pub schedule: Schedule,
    /// For [`Terms::OFFSETS`]: receives the first that is out of range, or below the one before it.
    pub descent: Note,
    /// Lists that are checked first.
    pub checks: Checks,
}

impl OffsetsParams {
    /// What the scan's plan must know.
    pub fn sizes() -> Sizes {
        Self::zeroed().scan().sizes::<RUN_LEN>()
    }

    #[inline(always)]
    fn scan(&self) -> Scan<EachTerm<'_>, Join, Strided<u64>> {
        let store = Strided { origin: Ptr::new(self.dst), line_stride: 0, item_stride: 8 };
        Scan { load: EachTerm(self), operator: self.terms.join(), store, exclusive: None }
    }
}

kernels! { OffsetsParams, registers = 128:
    bag_offsets_short = scan::<false>,
    bag_offsets_long = scan::<true>,
}

#[inline(always)]
unsafe fn scan<const IS_LONG: bool>(p: Params<OffsetsParams>) {
    // SAFETY: the launch contract.
    unsafe {
        p.checks.run();
        match IS_LONG {
            true => p.scan().long::<RUN_LEN>(&p.schedule),
            false => p.scan().short::<RUN_LEN>(&p.schedule),
        }
    }
}
