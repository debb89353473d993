//! A function for one choice of types, as the load, the operator and the store that algorithms take.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::Position;
use super::arguments::{Arguments, Operand, Parameters, typed};
use crate::algorithm::bags::Offsets;
use crate::algorithm::staging::{self, MAX_RUN_BYTES, Span};
use crate::algorithm::{Load, Memory, Place, Run, Store};
use crate::operator::Operator;
use crate::raw::warp::WarpBuffer;

/// What the attributes make of a function. Its code may do anything that safe code can.
pub trait Body: 'static {
    /// What a call passes.
    type Parameters: Parameters;
    /// What is combined. A map has `()`, and a filter whether it keeps the element.
    type Total: Pod;
    /// As many `u32`s as hold a total, in which it travels. So every size suits every algorithm.
    type Words: Pod;
    /// The result.
    type Output: Pod;
    /// Whether `after` needs the elements, so that a reduction cannot finish by itself.
    const MAPS: bool;
    /// Whether it takes a position.
    const HAS_POSITION: bool;

    /// The code before `combine!`.
    fn before(values: Values<Self>, at: Position) -> Self::Total;
    /// The operator that it names.
    fn operator() -> impl Operator<Self::Total>;
    /// The code after it.
    fn after(values: Values<Self>, total: Self::Total, at: Position) -> Self::Output;
}

/// The values of a function's parameters.
pub type Values<B> = <<B as Body>::Parameters as Parameters>::Values;

/// The [`Body::Words`] for a total.
pub type Words<const N: usize> = [u32; N];

/// Their number.
pub const fn words<T>() -> usize {
    size_of::<T>().div_ceil(size_of::<u32>())
}

/// For functions that combine nothing.
impl Operator<()> for () {
    const IDENTITY: () = ();

    #[inline(always)]
    fn combine(self, (): (), (): ()) {}
}

/// The same bytes, cut or with zeros after them.
#[inline(always)]
const fn resize<T: Pod, U: Pod>(value: T) -> U {
    // SAFETY: any bytes are a `U`, and the shorter of the two is copied as a whole.
    unsafe {
        let mut resized = core::mem::zeroed::<U>();
        if size_of::<T>() >= size_of::<U>() {
            resized = (&raw const value).cast::<U>().read_unaligned();
        } else {
            (&raw mut resized).cast::<T>().write_unaligned(value);
        }
        resized
    }
}

/// A function's operator, on the words of its totals. It leaves out the operator's own `combine_all`, which could
/// ask for values that do not exist.
#[derive(Clone, Copy)]
struct OnWords<O, T>(O, PhantomData<T>);

impl<O: Operator<T>, T: Pod, W: Pod> Operator<W> for OnWords<O, T> {
    const IDENTITY: W = resize(O::IDENTITY);
    const COMMUTES: bool = O::COMMUTES;
    const IS_MONOTONE: bool = O::IS_MONOTONE;

    #[inline(always)]
    fn combine(self, left: W, right: W) -> W {
        resize(self.0.combine(resize(left), resize(right)))
    }
}

#[inline(always)]
pub(super) fn operator<B: Body>() -> impl Operator<B::Words> {
    OnWords(B::operator(), PhantomData)
}

#[inline(always)]
pub(super) fn identity<B: Body>() -> B::Words {
    #[inline(always)]
    fn of<T, O: Operator<T>>(_: O) -> T {
        O::IDENTITY
    }
    of(operator::<B>())
}

/// Whether the order of a function's totals makes no difference.
pub fn commutes<B: Body>() -> bool {
    fn of<T, O: Operator<T>>(_: O) -> bool {
        O::COMMUTES
    }
    of(B::operator())
}

/// The parts of a launch. With `CONTIGUOUS`, the items of each matrix are adjacent.
impl Arguments {
    #[inline(always)]
    pub(super) fn position(&self, place: Place) -> Position {
        self.frame.position(&self.indices, place)
    }

    #[inline(always)]
    pub(super) fn values<B: Body, const CONTIGUOUS: bool>(&self) -> impl Load<Value = Values<B>> {
        B::Parameters::load::<CONTIGUOUS>(&self.slots)
    }

    /// What `before` gives for the values at a place.
    #[inline(always)]
    pub(super) fn term<B: Body>(&self, values: Values<B>, place: Place) -> B::Words {
        resize(B::before(values, self.position(place)))
    }

    #[inline(always)]
    pub(super) fn terms<B: Body, const CONTIGUOUS: bool>(&self) -> impl Load<Value = B::Words> {
        self.values::<B, CONTIGUOUS>().map(inlined!(|values, place| self.term::<B>(values, place)))
    }

    /// What `after` gives for them.
    #[inline(always)]
    pub(super) fn result<B: Body>(
        &self,
        values: Values<B>,
        total: B::Words,
        place: Place,
    ) -> B::Output {
        B::after(values, resize(total), self.position(place))
    }

    /// The same, for an element that may be in no bag.
    #[inline(always)]
    pub(super) fn result_in_bag<B: Body>(
        &self,
    ) -> impl Fn(Values<B>, Option<B::Words>, Place) -> B::Output {
        inlined!(|values, total: Option<_>, place| self.result::<B>(
            values,
            total.unwrap_or(identity::<B>()),
            place
        ))
    }

    /// Those that an earlier launch has left.
    #[inline(always)]
    pub(super) fn totals<B: Body>(&self) -> impl Load<Value = B::Words> {
        Operand(self.totals.cast())
    }

    /// The result at each place, with those totals.
    #[inline(always)]
    pub(super) fn results<B: Body, const CONTIGUOUS: bool>(&self) -> impl Load<Value = B::Output> {
        let both = self.values::<B, CONTIGUOUS>().zip(self.totals::<B>());
        both.map(inlined!(|(values, total), place| self.result::<B>(values, total, place)))
    }

    /// For a filter: whether an element is kept, and the element.
    #[inline(always)]
    pub(super) fn tested<B: Body>(&self) -> impl Load<Value = (bool, B::Output)> {
        self.values::<B, false>().map(inlined!(|values, place| {
            let term = self.term::<B>(values, place);
            (resize::<_, u32>(term) != 0, self.result::<B>(values, term, place))
        }))
    }

    #[inline(always)]
    pub(super) fn kept<B: Body>(&self) -> impl Load<Value = bool> {
        self.tested::<B>().map(inlined!(|(is_kept, _), _| is_kept))
    }

    #[inline(always)]
    pub(super) fn destination<B: Body, const CONTIGUOUS: bool>(&self) -> impl Store<B::Output> {
        typed::<B::Output, CONTIGUOUS>(self.dst)
    }

    /// The end of a reduction or a scan, whose code sees the scalars but no elements.
    #[inline(always)]
    fn finish<B: Body>(&self, total: B::Words, place: Place) -> B::Output {
        let scalars = self.values::<B, false>().value(Zeroable::zeroed(), place);
        B::after(scalars, resize(total), self.frame.position(&self.result_indices, place))
    }
}

/// Finishes each total, and stores it. A scan has runs of `RUN`.
pub(super) struct Finishing<'a, B, const RUN: usize>(pub &'a Arguments, pub PhantomData<B>);

impl<B, const RUN: usize> Clone for Finishing<'_, B, RUN> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<B, const RUN: usize> Copy for Finishing<'_, B, RUN> {}

impl<B: Body, const RUN: usize> Finishing<'_, B, RUN> {
    /// Whether a run of results fits a buffer. Otherwise that holds the totals.
    const STAGES_RESULTS: bool = {
        let bytes = RUN * size_of::<B::Output>();
        bytes <= MAX_RUN_BYTES && bytes.is_multiple_of(size_of::<crate::Vector>())
    };

    #[inline(always)]
    fn finish_all<const N: usize>(
        &self,
        totals: [B::Words; N],
        place: impl Fn(usize) -> Place,
    ) -> [B::Output; N] {
        let mut results = [Zeroable::zeroed(); N];
        for i in 0..N {
            results[i] = self.0.finish::<B>(totals[i], place(i));
        }
        results
    }
}

impl<B: Body, const RUN: usize> Store<B::Words> for Finishing<'_, B, RUN> {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, totals: [B::Words; N]) {
        let results = self.finish_all(totals, inlined!(|i| run.place(i)));
        // SAFETY: the caller vouches for the run.
        unsafe { self.0.destination::<B, false>().write::<M, N>(run, results) }
    }

    const STAGED_BYTES: usize =
        if Self::STAGES_RESULTS { size_of::<B::Output>() } else { size_of::<B::Words>() };

    #[inline(always)]
    unsafe fn write_staged<const N: usize>(
        &self,
        buffer: WarpBuffer<N>,
        span: &Span,
        run: [B::Words; N],
    ) {
        // SAFETY: the caller vouches for the span, and for a buffer with room for the `STAGED_BYTES`.
        unsafe {
            if const { Self::STAGES_RESULTS } {
                let results =
                    self.finish_all(run, inlined!(|i| span.place(buffer.run_position(i))));
                self.0.destination::<B, false>().write_staged(buffer, span, results);
            } else {
                staging::write_singly(self, buffer, span, run);
            }
        }
    }

    #[inline(always)]
    unsafe fn write_below(&self, top: Place, lines: u32, total: B::Words) {
        let result = self.0.finish::<B>(total, top.below(lines));
        // SAFETY: the caller vouches for the place.
        unsafe { self.0.destination::<B, false>().write_below(top, lines, result) }
    }
}

/// Where a pass of a reduction puts its totals: it leaves them for a later launch, or finishes them.
pub(super) struct Outlet<'a, B>(pub &'a Arguments, pub PhantomData<B>);

impl<B> Clone for Outlet<'_, B> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<B> Copy for Outlet<'_, B> {}

impl<B: Body> Store<B::Words> for Outlet<'_, B> {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, totals: [B::Words; N]) {
        // SAFETY: the caller vouches for the run. A pass that finishes has one span for each result.
        unsafe {
            if B::MAPS || self.0.totals.origin.address() != 0 {
                self.0.totals.cast().write::<M, N>(run, totals);
            } else {
                Finishing::<B, 0>(self.0, PhantomData).write::<M, N>(run, totals);
            }
        }
    }
}

/// The same for a reduction of bags, which has one pass.
pub(super) struct BagOutlet<'a, B>(pub &'a Arguments, pub &'a Offsets, pub PhantomData<B>);

impl<B> Clone for BagOutlet<'_, B> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<B> Copy for BagOutlet<'_, B> {}

impl<B: Body> Store<B::Words> for BagOutlet<'_, B> {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, totals: [B::Words; N]) {
        // SAFETY: the caller vouches for the run, whose line is a bag, and for the offsets.
        unsafe {
            if B::MAPS {
                return self.0.totals.cast().write::<M, N>(run, totals);
            }
            let line = if B::HAS_POSITION { self.1.end_of::<M>(run.start.line, false) } else { 0 };
            let first = inlined!(|i| Place { line, ..run.place(i) });
            let results = Finishing::<B, 0>(self.0, PhantomData).finish_all(totals, first);
            self.0.destination::<B, false>().write::<M, N>(run, results);
        }
    }
}
