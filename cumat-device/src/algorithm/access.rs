//! Where an algorithm's values come from, and where they go.

use bytemuck::{Pod, Zeroable};

use super::staging::{self, Span};
use super::{Converted, Global, Memory};
use crate::raw::warp::WarpBuffer;

/// One item of a matrix, which algorithms see as *lines* of *items*: rows, or columns if those are contiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The number of its line.
    pub line: u64,
    /// Its number in that line.
    pub item: u64,
}

impl Place {
    /// The same item of a later line.
    #[inline(always)]
    pub fn below(self, lines: u32) -> Self {
        Self { line: self.line + u64::from(lines), ..self }
    }
}

/// Adjacent items of one line, which one thread takes together. There is at least one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// The first.
    pub start: Place,
    /// How many there are.
    pub len: u32,
}

impl Run {
    /// One item.
    #[inline(always)]
    pub fn single(line: u64, item: u64) -> Self {
        Self { start: Place { line, item }, len: 1 }
    }

    /// Up to `N` items from `item` on, in a line of `line_len` that has that item.
    #[inline(always)]
    pub(super) fn within<const N: usize>(line: u64, item: u64, line_len: u64) -> Self {
        Self { start: Place { line, item }, len: (line_len - item).min(N as u64) as u32 }
    }

    /// The same items of some later lines.
    #[doc(hidden)]
    #[inline(always)]
    pub fn each_below<const K: usize>(self, lines: [u32; K]) -> [Self; K] {
        lines.map(inlined!(|it| Self { start: self.start.below(it), ..self }))
    }

    /// The place of its item `i`.
    #[inline(always)]
    pub fn place(self, i: usize) -> Place {
        Place { item: self.start.item + i as u64, ..self.start }
    }
}

/// A source of values, such as a [`Strided`](super::Strided) matrix, two of them [side by side](Load::zip), or
/// one whose items are [converted](Load::map).
///
/// Reading and converting are apart, so that a thread can have all its loads in flight before it uses any.
pub trait Load: Copy {
    /// What is read from memory.
    type Item: Copy + Zeroable;
    /// What the algorithm gets.
    type Value;

    /// The items of `K` runs, each of at most `N`. Those past the end of a run are arbitrary.
    ///
    /// # Safety
    /// The runs exist in memory of the kind `M`, and nothing writes them meanwhile.
    unsafe fn read<M: Memory, const N: usize, const K: usize>(
        &self,
        runs: [Run; K],
    ) -> [[Self::Item; N]; K];

    /// The value of an item. It is also called for the arbitrary ones, whose values are not used.
    fn value(&self, item: Self::Item, place: Place) -> Self::Value;

    /// Starts the items around a place on their way to a GPU's cache. It need not do anything.
    ///
    /// # Safety
    /// The place exists, in global memory.
    #[inline(always)]
    unsafe fn prefetch(&self, _: Place) {}

    /// The items that are some `lines` below a place in global memory. A matrix finds them in fewer instructions.
    #[doc(hidden)]
    #[inline(always)]
    unsafe fn read_below<const K: usize>(&self, top: Place, lines: [u32; K]) -> [Self::Item; K] {
        let (mut runs, mut items) = ([Run::single(0, 0); K], [Zeroable::zeroed(); K]);
        for k in 0..K {
            runs[k].start = top.below(lines[k]);
        }
        // SAFETY: the caller vouches for the places.
        let read = unsafe { self.read::<Global, 1, K>(runs) };
        for k in 0..K {
            items[k] = read[k][0];
        }
        items
    }

    /// The same for whole runs.
    #[doc(hidden)]
    #[inline(always)]
    unsafe fn read_runs_below<const N: usize, const K: usize>(
        &self,
        top: Run,
        lines: [u32; K],
    ) -> [[Self::Item; N]; K] {
        // SAFETY: the caller vouches for the runs.
        unsafe { self.read::<Global, N, K>(top.each_below(lines)) }
    }

    /// The same, for a stream that goes on up to the line `end`. A short batch repeats its last line.
    #[doc(hidden)]
    #[inline(always)]
    unsafe fn read_batch<const N: usize, const K: usize>(
        &self,
        top: Run,
        lines: [u32; K],
        _end: u32,
    ) -> [[Self::Item; N]; K] {
        // SAFETY: the caller vouches for the runs.
        unsafe { self.read_runs_below::<N, K>(top, lines) }
    }

    /// Whether those repeats give the identity of the operator, so that a reduction need not choose at each item.
    #[doc(hidden)]
    const PADS: bool = false;

    /// The bytes that an item takes in a buffer, if this [stages](staging) runs of `N` itself.
    #[doc(hidden)]
    #[inline(always)]
    fn staged_bytes<const N: usize>() -> Option<usize> {
        None
    }

    /// Fills the buffer from a span, as [`WarpBuffer::load`] does.
    #[doc(hidden)]
    #[inline(always)]
    unsafe fn stage<const N: usize>(&self, _: WarpBuffer<N>, _: &Span) {}

    /// This lane's run of what `stage` has put there.
    #[doc(hidden)]
    #[inline(always)]
    unsafe fn staged<const N: usize>(&self, _: WarpBuffer<N>) -> [Self::Item; N] {
        [Zeroable::zeroed(); N]
    }

    /// The same, with each value passed through a function of it and its place.
    #[inline(always)]
    fn map<U, F: Fn(Self::Value, Place) -> U + Copy>(self, convert: F) -> Mapped<Self, F> {
        Mapped(self, convert)
    }

    /// Pairs of this one's values and another's, from the same places.
    #[inline(always)]
    fn zip<L: Load>(self, other: L) -> Zipped<Self, L> {
        Zipped(self, other)
    }
}

/// The result of [`Load::map`].
#[derive(Clone, Copy, Debug)]
pub struct Mapped<L, F>(L, F);

impl<L: Load, U, F: Fn(L::Value, Place) -> U + Copy> Load for Mapped<L, F> {
    type Item = L::Item;
    type Value = U;

    #[inline(always)]
    unsafe fn read<M: Memory, const N: usize, const K: usize>(
        &self,
        runs: [Run; K],
    ) -> [[L::Item; N]; K] {
        // SAFETY: the caller vouches for the runs.
        unsafe { self.0.read::<M, N, K>(runs) }
    }

    #[inline(always)]
    fn value(&self, item: L::Item, place: Place) -> U {
        (self.1)(self.0.value(item, place), place)
    }

    #[inline(always)]
    unsafe fn prefetch(&self, place: Place) {
        // SAFETY: the caller vouches for the place.
        unsafe { self.0.prefetch(place) }
    }

    #[inline(always)]
    unsafe fn read_below<const K: usize>(&self, top: Place, lines: [u32; K]) -> [L::Item; K] {
        // SAFETY: the caller vouches for the places.
        unsafe { self.0.read_below(top, lines) }
    }

    #[inline(always)]
    unsafe fn read_runs_below<const N: usize, const K: usize>(
        &self,
        top: Run,
        lines: [u32; K],
    ) -> [[L::Item; N]; K] {
        // SAFETY: the caller vouches for the runs.
        unsafe { self.0.read_runs_below(top, lines) }
    }

    #[inline(always)]
    fn staged_bytes<const N: usize>() -> Option<usize> {
        L::staged_bytes::<N>()
    }

    #[inline(always)]
    unsafe fn stage<const N: usize>(&self, buffer: WarpBuffer<N>, span: &Span) {
        // SAFETY: the caller vouches for the buffer and the span.
        unsafe { self.0.stage(buffer, span) }
    }

    #[inline(always)]
    unsafe fn staged<const N: usize>(&self, buffer: WarpBuffer<N>) -> [L::Item; N] {
        // SAFETY: the caller vouches for the buffer.
        unsafe { self.0.staged(buffer) }
    }
}

/// The result of [`Load::zip`].
#[derive(Clone, Copy, Debug)]
pub struct Zipped<A, B>(A, B);

impl<A: Load, B: Load> Load for Zipped<A, B> {
    type Item = (A::Item, B::Item);
    type Value = (A::Value, B::Value);

    #[inline(always)]
    unsafe fn read<M: Memory, const N: usize, const K: usize>(
        &self,
        runs: [Run; K],
    ) -> [[Self::Item; N]; K] {
        // SAFETY: the caller vouches for the runs of both.
        let (first, second) =
            unsafe { (self.0.read::<M, N, K>(runs), self.1.read::<M, N, K>(runs)) };
        let mut pairs = [[Self::Item::zeroed(); N]; K];
        for k in 0..K {
            for i in 0..N {
                pairs[k][i] = (first[k][i], second[k][i]);
            }
        }
        pairs
    }

    #[inline(always)]
    fn value(&self, (first, second): Self::Item, place: Place) -> Self::Value {
        (self.0.value(first, place), self.1.value(second, place))
    }

    #[inline(always)]
    unsafe fn prefetch(&self, place: Place) {
        // SAFETY: the caller vouches for the place in both.
        unsafe {
            self.0.prefetch(place);
            self.1.prefetch(place);
        }
    }

    #[inline(always)]
    unsafe fn read_below<const K: usize>(&self, top: Place, lines: [u32; K]) -> [Self::Item; K] {
        // SAFETY: the caller vouches for the places in both.
        unsafe { pairs(self.0.read_below(top, lines), self.1.read_below(top, lines)) }
    }

    #[inline(always)]
    fn staged_bytes<const N: usize>() -> Option<usize> {
        Some(A::staged_bytes::<N>()? + B::staged_bytes::<N>()?)
    }

    #[inline(always)]
    unsafe fn stage<const N: usize>(&self, buffer: WarpBuffer<N>, span: &Span) {
        // SAFETY: the caller vouches for the span in both, and for a buffer with room for both.
        unsafe {
            // The second's loads start only when the first's have ended.
            self.1.prefetch(span.nearest(buffer.run_position(0)));
            self.0.stage(buffer, span);
            self.1.stage(buffer.after(A::staged_bytes::<N>().unwrap_or(0)), span);
        }
    }

    #[inline(always)]
    unsafe fn staged<const N: usize>(&self, buffer: WarpBuffer<N>) -> [Self::Item; N] {
        let rest = buffer.after(A::staged_bytes::<N>().unwrap_or(0));
        // SAFETY: each is where `stage` has put it.
        unsafe { pairs(self.0.staged(buffer), self.1.staged(rest)) }
    }
}

#[inline(always)]
fn pairs<A: Copy + Zeroable, B: Copy + Zeroable, const N: usize>(
    first: [A; N],
    second: [B; N],
) -> [(A, B); N] {
    let mut pairs = [Zeroable::zeroed(); N];
    for i in 0..N {
        pairs[i] = (first[i], second[i]);
    }
    pairs
}

/// A destination for values of type `T`, such as a [`Strided`](super::Strided) matrix.
pub trait Store<T>: Copy {
    /// Writes the values of a run, and ignores those past its end.
    ///
    /// # Safety
    /// The run exists in memory of the kind `M`, and nothing else uses it meanwhile.
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, values: [T; N]);

    /// The same, for values that first pass through a function.
    #[inline(always)]
    fn converting<U, F: Fn(U) -> T + Copy>(self, convert: F) -> Converted<Self, F> {
        Converted(self, convert)
    }

    /// The bytes that a value takes in a buffer, on its way out of a [staged](staging) tile.
    #[doc(hidden)]
    const STAGED_BYTES: usize = size_of::<T>();

    /// Writes the part of a span for which each lane of a warp has a run, through the buffer.
    #[doc(hidden)]
    #[inline(always)]
    unsafe fn write_staged<const N: usize>(&self, buffer: WarpBuffer<N>, span: &Span, run: [T; N])
    where
        T: Pod,
    {
        // SAFETY: the caller vouches for the buffer and the span.
        unsafe { staging::write_singly(self, buffer, span, run) }
    }

    /// Writes the item that is some `lines` below a place in global memory.
    #[doc(hidden)]
    #[inline(always)]
    unsafe fn write_below(&self, top: Place, lines: u32, value: T) {
        // SAFETY: the caller vouches for the place.
        unsafe { self.write::<Global, 1>(Run { start: top.below(lines), len: 1 }, [value]) }
    }

    /// The address of that item, if items are `STAGED_BYTES` each. It decides only who writes them.
    #[doc(hidden)]
    #[inline(always)]
    fn address_below(&self, _: Place, _: u32) -> u64 {
        0
    }
}
