//! What plans are made of: steps on one stream, over an arena of scratch memory.
//!
//! A *plan* is a function that gives its steps to a [`Steps`]. It may call other plans, each of which
//! takes and clears its own scratch. It is pure and allocates nothing, so the executor runs it twice:
//! to learn what it needs, and then, once nothing can be lacking, to queue it.
//!
//! A [`Bound`] that a call requires waits for the first kernel that can check it along with its own work.
//! One that no kernel has taken gets a launch at the end, so no plan can forget it.

use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable, bytes_of};
use cumat_kernels::check::*;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::index::Index;
use cumat_kernels::zero::{ZeroParams, zero};
use cumat_kernels::{Kernel, VECTOR_BYTES, Vector};

use super::Bound;
use crate::base::limits::MAX_BLOCKS;
use crate::base::{ALLOCATION_ALIGN, Fault, Region, Rule};
use crate::driver::{Card, LaunchShape, Step};

/// `len` values in scratch memory, which is aligned as an allocation is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scratch<T> {
    pub address: u64,
    pub len: u64,
    element: PhantomData<T>,
}

impl<T> Scratch<T> {
    /// The values as one row.
    pub fn row(self) -> Region {
        Region::dense(self.address, (1, self.len), size_of::<T>() as u64)
    }
}

/// The most rules that one call has.
pub(super) const MAX_RULES: usize = 4;

/// What a plan must be given before it can be queued.
#[derive(Clone, Copy)]
pub(crate) struct Needs {
    pub scratch_bytes: u64,
    /// Each takes a note. There are none after a `None`.
    pub rules: [Option<Rule>; MAX_RULES],
}

impl Needs {
    pub const NOTHING: Self = Self { scratch_bytes: 0, rules: [None; MAX_RULES] };
}

/// Where those things are: the scratch memory, and one note after another. Neither is zero.
#[derive(Clone, Copy)]
pub(crate) struct Places {
    pub scratch: u64,
    pub notes: u64,
}

impl Places {
    /// For a plan that is only rehearsed, or needs nothing.
    pub const ANY: Self = Self { scratch: ALLOCATION_ALIGN as u64, notes: ALLOCATION_ALIGN as u64 };
}

/// Where a plan's steps go. After one has failed, the rest are dropped.
pub(crate) struct Steps<'a> {
    pub card: &'a Card,
    take: &'a mut dyn FnMut(Step) -> Result<(), Fault>,
    result: Result<(), Fault>,
    /// The first free byte of the arena, and the highest that this has been.
    next: u64,
    peak: u64,
    notes: u64,
    rules: [Option<Rule>; MAX_RULES],
    /// Those that no kernel has taken yet, by the numbers of their rules.
    bounds: [Option<Bound>; MAX_RULES],
}

impl Steps<'_> {
    /// Gives each step of `plan` to `take`, and returns what it has used of its `places`.
    pub fn run(
        card: &Card,
        Places { scratch, notes }: Places,
        plan: &dyn Fn(&mut Steps),
        take: &mut dyn FnMut(Step) -> Result<(), Fault>,
    ) -> Result<Needs, Fault> {
        let (rules, bounds) = ([None; MAX_RULES], [None; MAX_RULES]);
        let mut steps = Steps {
            card,
            take,
            result: Ok(()),
            next: scratch,
            peak: scratch,
            notes,
            rules,
            bounds,
        };
        plan(&mut steps);
        steps.check_remaining_bounds();
        steps.result.map(|()| Needs { scratch_bytes: steps.peak - scratch, rules: steps.rules })
    }

    pub fn push(&mut self, step: Step) {
        if self.result.is_ok() {
            self.result = (self.take)(step);
        }
    }

    pub fn launch<P: Pod>(&mut self, kernel: &Kernel<P>, grid: LaunchShape, params: &P) {
        self.push(Step::Launch {
            entry: kernel.entry,
            module: kernel.module,
            grid,
            params: bytes_of(params),
        });
    }

    /// Arbitrary values, which are the plan's own until it, or the enclosing scope, ends.
    pub fn scratch<T: Pod>(&mut self, len: u64) -> Scratch<T> {
        // No device has this much, and sums of such requests do not overflow.
        const TOO_MUCH: u64 = 1 << 56;
        let address = self.next.next_multiple_of(ALLOCATION_ALIGN as u64);
        if len > 0 {
            self.next = address + len.saturating_mul(size_of::<T>() as u64).min(TOO_MUCH);
            self.peak = self.peak.max(self.next);
        }
        Scratch { address, len, element: PhantomData }
    }

    /// Like [`Steps::scratch`], with a launch that makes the values zero.
    pub fn zeroed<T: Pod>(&mut self, len: u64) -> Scratch<T> {
        let vectors = len.saturating_mul(size_of::<T>() as u64).div_ceil(VECTOR_BYTES);
        let (dst, threads) = (self.scratch::<Vector>(vectors).address, self.card.tuned(512, 32));
        if vectors > 0 {
            let checks = self.take_checks();
            let longest = checks.0[0].len.max(checks.0[1].len).div_ceil(CHECK_BATCH as u64);
            // More would be terabytes, which must fail as a lack of memory.
            let blocks = vectors.max(longest).div_ceil(threads.into()).min(MAX_BLOCKS as u64);
            let grid = LaunchShape { blocks, threads, shared_bytes: 0 };
            self.launch(&zero, grid, &ZeroParams { dst, vectors, checks });
        }
        Scratch { address: dst, len, element: PhantomData }
    }

    /// Like [`Steps::scratch`], as a row-major matrix.
    pub fn matrix(&mut self, shape @ (rows, cols): (u64, u64), item_bytes: u64) -> Region {
        let bytes = rows.saturating_mul(cols).saturating_mul(item_bytes);
        Region::dense(self.scratch::<u8>(bytes).address, shape, item_bytes)
    }

    /// Such a matrix in the shape of `region`.
    pub fn matrix_like(&mut self, region: Region, item_bytes: u64) -> Region {
        self.matrix((region.rows, region.cols), item_bytes)
    }

    /// Runs part of a plan, whose scratch later steps may then have.
    pub fn scope(&mut self, part: impl FnOnce(&mut Self)) {
        let next = self.next;
        part(self);
        self.next = next;
    }
}

/// Late errors.
impl Steps<'_> {
    /// Where a kernel reports that a rule is broken, if there is one. Earlier rules' errors come first.
    pub fn note(&mut self, rule: Option<Rule>) -> Note {
        rule.map(|rule| self.add_rule(rule)).map_or(Note::NONE, |number| self.note_of(number))
    }

    /// Has a later step check integers that the steps so far have written, or that the call reads.
    pub fn require(&mut self, bound: Bound) {
        if !bound.entries.is_empty() {
            self.bounds[self.add_rule(bound.rule)] = Some(bound);
        }
    }

    /// Lists for the kernel that is launched next to check.
    pub fn take_checks(&mut self) -> Checks {
        let mut checks = Checks::zeroed();
        for check in &mut checks.0 {
            let is_list = |bound: &Bound| bound.entries.rows == 1 && bound.padding() == 0;
            let Some((Bound { entries, limit, .. }, note)) = self.take_bound(is_list) else {
                break;
            };
            let Region { address, cols: len, col_stride: stride, item_bytes: width, .. } = entries;
            *check = Check { entries: Index { address, stride, limit, width }, len, note };
        }
        checks
    }

    /// For the kernel that is launched next, which loads all of `entries`, and so can check them itself.
    pub fn take_screen(&mut self, entries: Region) -> Screen {
        let taken = self.take_bound(|bound| bound.entries == entries);
        taken.map_or(Screen::zeroed(), |(bound, note)| Screen { note, padding: bound.padding() })
    }

    /// The same for a kernel that checks the last offset of some bags, which is at `address`.
    pub fn take_end_note(&mut self, address: u64) -> Note {
        let is_it =
            |it: &Bound| it.entries.address == address && matches!(it.rule, Rule::End { .. });
        self.take_bound(is_it).map_or(Note::NONE, |(_, note)| note)
    }

    fn check_remaining_bounds(&mut self) {
        while let Some((bound @ Bound { entries, limit, .. }, note)) = self.take_bound(|_| true) {
            let (len, threads) = (entries.rows * entries.cols, self.card.tuned(256, 32));
            let params = CheckParams {
                entries: entries.as_lines(),
                line_items: Divisor::new(entries.cols),
                len,
                width: entries.item_bytes,
                limit,
                screen: Screen { note, padding: bound.padding() },
            };
            let grid =
                LaunchShape { blocks: len.div_ceil(threads.into()), threads, shared_bytes: 0 };
            self.launch(&check_entries, grid, &params);
        }
    }

    fn take_bound(&mut self, suits: impl Fn(&Bound) -> bool) -> Option<(Bound, Note)> {
        let number = self.bounds.iter().position(|bound| bound.as_ref().is_some_and(&suits))?;
        self.bounds[number].take().map(|bound| (bound, self.note_of(number)))
    }

    fn add_rule(&mut self, rule: Rule) -> usize {
        let number = self.rules.iter().flatten().count();
        self.rules[number] = Some(rule);
        number
    }

    fn note_of(&self, number: usize) -> Note {
        Note { address: self.notes + (number * size_of::<[u64; Note::WORDS]>()) as u64 }
    }
}
