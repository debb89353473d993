//! Moving a tile through shared memory, so that each thread gets a run of consecutive items while neighbouring
//! threads access neighbouring addresses.
//!
//! Any [`Load`] or [`Store`] can do that an item at a time. A [`Strided`] matrix knows its addresses, and so takes
//! vectors where it can; the adaptors pass that on. Every function here is called by a whole warp, with a span that
//! exists in global memory, and with a barrier between it and other uses of the buffer.

use bytemuck::{Pod, Zeroable};

use super::{Global, Load, Place, Run, Store, Strided};
use crate::raw::divisor::TileDivisor;
use crate::raw::intrinsics::sync_warp;
use crate::raw::warp::{GlobalTile, WarpBuffer};

/// The most bytes of a run in a buffer.
pub const MAX_RUN_BYTES: usize = 128;

/// The items of a tile, numbered line after line. There is at least one.
#[derive(Clone, Copy)]
pub struct Span {
    /// The first.
    pub start: Place,
    /// How many there are.
    pub count: u32,
    /// The length of the lines, if it is whole lines and not a stretch of one.
    pub line_items: Option<TileDivisor>,
}

impl Span {
    /// The place of an item, which may be past the last.
    #[inline(always)]
    pub fn place(&self, position: u32) -> Place {
        let (line, item) = match self.line_items {
            Some(len) => len.div_rem(position),
            None => (0, position),
        };
        Place { line: self.start.line + u64::from(line), item: self.start.item + u64::from(item) }
    }

    /// The same, or that of the last item.
    #[inline(always)]
    pub fn nearest(&self, position: u32) -> Place {
        self.place(position.min(self.count - 1))
    }

    #[inline(always)]
    fn in_matrix<T: Pod>(&self, matrix: &Strided<T>) -> GlobalTile {
        let items =
            GlobalTile::line(matrix.at(self.start).address(), matrix.item_stride, self.count);
        match self.line_items {
            Some(len) => items.in_lines(len, matrix.line_stride),
            None => items,
        }
    }
}

/// Whether the buffer holds the load's items. Otherwise it holds their values.
#[inline(always)]
fn holds_items<L: Load, const N: usize>() -> bool {
    matches!(L::staged_bytes::<N>(), Some(bytes) if N * bytes <= MAX_RUN_BYTES)
}

/// The bytes of a buffer that [`fill`] takes for each item.
#[inline(always)]
pub(super) fn loaded_bytes<L: Load, const N: usize>() -> usize {
    match L::staged_bytes::<N>() {
        Some(bytes) if holds_items::<L, N>() => bytes,
        _ => size_of::<L::Value>(),
    }
}

/// Loads this warp's part of a span. Positions past its end repeat others.
#[inline(always)]
pub(super) unsafe fn fill<L: Load<Value: Pod>, const N: usize>(
    load: &L,
    buffer: WarpBuffer<N>,
    span: &Span,
) {
    // SAFETY: the places are in the span, and each position has one writer.
    unsafe {
        if holds_items::<L, N>() {
            return load.stage(buffer, span);
        }
        let mut runs = [Run::single(0, 0); N];
        for i in 0..N {
            runs[i].start = span.nearest(buffer.striped_position(i));
        }
        let items = load.read::<Global, 1, N>(runs);
        for i in 0..N {
            buffer.put(i, load.value(items[i][0], runs[i].start));
        }
        sync_warp();
    }
}

/// The values of this lane's run, after [`fill`]. Reading them again later, rather than keeping them, saves
/// registers.
#[inline(always)]
pub(super) unsafe fn values<L: Load<Value: Pod>, const N: usize>(
    load: &L,
    buffer: WarpBuffer<N>,
    span: &Span,
) -> [L::Value; N] {
    if !holds_items::<L, N>() {
        // SAFETY: the buffer has been filled with values.
        return unsafe { buffer.read() };
    }
    // SAFETY: the buffer has been filled with items.
    let (items, mut values) = (unsafe { load.staged(buffer) }, [Zeroable::zeroed(); N]);
    for i in 0..N {
        values[i] = load.value(items[i], span.place(buffer.run_position(i)));
    }
    values
}

/// Stores each lane's run, an item at a time.
#[inline(always)]
pub(crate) unsafe fn write_singly<T: Pod, const N: usize>(
    store: &impl Store<T>,
    buffer: WarpBuffer<N>,
    span: &Span,
    run: [T; N],
) {
    // SAFETY: the barrier follows the runs' writes, and positions are checked against the span.
    unsafe {
        buffer.write(run);
        sync_warp();
        for i in 0..N {
            let (position, value) = (buffer.striped_position(i), buffer.take::<T>(i));
            if position < span.count {
                store.write::<Global, 1>(Run { start: span.place(position), len: 1 }, [value]);
            }
        }
    }
}

/// Loads a matrix whose items the buffer [moves](WarpBuffer::moves).
#[inline(always)]
pub(super) unsafe fn load_matrix<T: Pod, const N: usize>(
    matrix: &Strided<T>,
    buffer: WarpBuffer<N>,
    span: &Span,
) {
    // SAFETY: each arm moves items of the size of a `T`.
    unsafe {
        match const { if WarpBuffer::<N>::moves(size_of::<T>()) { size_of::<T>() } else { 0 } } {
            2 => buffer.load::<u16>(&span.in_matrix(matrix)),
            4 => buffer.load::<u32>(&span.in_matrix(matrix)),
            8 => buffer.load::<u64>(&span.in_matrix(matrix)),
            _ => {}
        }
    }
}

/// Stores each lane's run to any matrix.
#[inline(always)]
pub(super) unsafe fn store_matrix<T: Pod, const N: usize>(
    matrix: &Strided<T>,
    buffer: WarpBuffer<N>,
    span: &Span,
    run: [T; N],
) {
    // SAFETY: each arm moves items of the size of a `T`, after the runs have been written.
    unsafe {
        if const { !WarpBuffer::<N>::moves(size_of::<T>()) } {
            return write_singly(matrix, buffer, span, run);
        }
        buffer.write(run);
        match const { size_of::<T>() } {
            2 => buffer.store::<u16>(&span.in_matrix(matrix)),
            4 => buffer.store::<u32>(&span.in_matrix(matrix)),
            _ => buffer.store::<u64>(&span.in_matrix(matrix)),
        }
    }
}
