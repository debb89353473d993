//! A matrix in memory, as a source or a destination.

use core::ptr::with_exposed_provenance_mut;

use bytemuck::{Pod, Zeroable};

use super::memory::widest_access;
use super::staging::{self, Span};
use super::{Global, Load, Memory, Place, Ptr, Run, Store};
use crate::raw::intrinsics::{opaque, opaque_address, prefetch};
use crate::raw::number::Number;
use crate::raw::warp::WarpBuffer;

/// Where the items of a matrix lie. Its shape is the algorithm's to know.
///
/// Strides are in bytes. They may be negative by wrapping, or zero to repeat a line or an item. Runs take wide
/// accesses wherever they are whole, contiguous and aligned, and give the same values where they are not.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Strided<T> {
    /// The first item of the first line.
    pub origin: Ptr<T>,
    /// From one line to the next.
    pub line_stride: u64,
    /// From one item to the next.
    pub item_stride: u64,
}

// SAFETY: it is three `u64`s.
unsafe impl<T> Zeroable for Strided<T> {}
// SAFETY: as above.
unsafe impl<T: Pod> Pod for Strided<T> {}

impl<T: Pod> Strided<T> {
    /// The address of an item.
    #[inline(always)]
    pub fn at(&self, Place { line, item }: Place) -> Ptr<T> {
        self.origin
            .byte_add(line.wrapping_mul(self.line_stride))
            .byte_add(item.wrapping_mul(self.item_stride))
    }

    /// What lies from a place on, in global memory. The compiler cannot see where that is, or it would add each later
    /// place to this one first, and then multiply in 64 bits.
    #[doc(hidden)]
    #[inline(always)]
    pub fn starting_at(&self, first: Place) -> Self {
        Self { origin: Ptr::new(opaque_address(self.at(first).address())), ..*self }
    }

    #[inline(always)]
    fn below(&self, top: Place, lines: u32) -> Ptr<T> {
        self.starting_at(top).origin.byte_add(u64::from(lines).wrapping_mul(self.line_stride))
    }

    /// The same in host memory, as an offset from one pointer. Only so does the compiler see that a loop's items
    /// are adjacent, and use vector instructions.
    #[inline(always)]
    fn on_host(&self, place: Place) -> *mut T {
        let offset = Self { origin: Ptr::new(0), ..*self }.at(place).address();
        with_exposed_provenance_mut::<T>(self.origin.address() as usize)
            .wrapping_byte_add(offset as usize)
    }

    /// Like [`Load::read`], but a run that does not exist gives zeros, as a gather's padding may. With `None`, all exist.
    ///
    /// # Safety
    /// As for `read`, for those that exist.
    #[inline(always)]
    pub unsafe fn read_some<M: Memory, const N: usize, const K: usize>(
        &self,
        runs: [Run; K],
        exists: Option<[bool; K]>,
    ) -> [[T; N]; K] {
        let is_narrow_gather = !M::IS_HOST && N > 1 && size_of::<T>() < 4 && exists.is_some();
        let exists = exists.unwrap_or([true; K]);
        let mut items = [[T::zeroed(); N]; K];
        if M::IS_HOST && N * K == 1 && exists[0] {
            // SAFETY: the caller vouches for the item.
            return [[unsafe { self.on_host(runs[0].start).read_unaligned() }; N]; K];
        }
        let len = inlined!(|k: usize| if exists[k] { runs[k].len } else { 0 });
        // One branch for all runs: the use of a load within a branch of its own would wait for it.
        if self.are_wide::<M, N, K>(&runs) {
            for k in 0..K {
                let run = self.at(runs[k].start).cast();
                // SAFETY: the run is whole, contiguous and aligned.
                items[k] = unsafe {
                    // In a branch, the compiler would unpack narrow items before it starts the next load.
                    match is_narrow_gather {
                        true => {
                            M::read_within_by(run, widest_access::<[T; N]>(), 0, exists[k].into())
                        }
                        false if exists[k] => M::read_wide(run),
                        false => items[k],
                    }
                };
            }
        } else if N == 1
            || M::IS_HOST
            || (self.item_stride == size_of::<T>() as u64 && !is_narrow_gather)
        {
            let stride = if M::IS_HOST { self.item_stride } else { size_of::<T>() as u64 };
            for k in 0..K {
                let first = self.at(runs[k].start);
                // SAFETY: the run exists, and has at least one item.
                unsafe {
                    if exists[k] {
                        items[k][0] = M::read(first);
                    }
                    for i in 1..N {
                        items[k][i] = M::read_within(
                            first.byte_add(stride.wrapping_mul(i as u64)),
                            i as u32,
                            len(k),
                        );
                    }
                }
            }
            keep_packed::<M, T, N, K>(&mut items);
        } else {
            // Unrolled, this would need two registers for the address of each item, and one for each narrow item.
            let mut i = 0;
            while i < N as u32 {
                for k in 0..K {
                    for later in 1..N {
                        items[k][later - 1] = items[k][later];
                    }
                    // SAFETY: the run exists.
                    items[k][N - 1] =
                        unsafe { M::read_within(self.at(runs[k].place(i as usize)), i, len(k)) };
                }
                i = opaque(i + 1);
            }
            keep_packed::<M, T, N, K>(&mut items);
        }
        keep_packed::<M, T, N, K>(&mut items);
        items
    }

    /// Whether each of these runs can be moved as a whole.
    #[inline(always)]
    fn are_wide<M: Memory, const N: usize, const K: usize>(&self, runs: &[Run; K]) -> bool {
        let (mut are_whole, mut bits) = (self.item_stride == size_of::<T>() as u64, 0);
        for k in 0..K {
            are_whole &= runs[k].len == N as u32;
            bits |= self.at(runs[k].start).address();
        }
        (N > 1) & are_whole & bits.is_multiple_of(M::wide_alignment::<[T; N]>())
    }

    /// The same lines, of items of another type.
    #[inline(always)]
    pub(crate) fn cast<U>(self) -> Strided<U> {
        let Self { origin, line_stride, item_stride } = self;
        Strided { origin: origin.cast(), line_stride, item_stride }
    }

    /// Like [`Load::read`], but the items past the end of a run repeat its last. A run whose stride is zero
    /// is a single load.
    #[inline(always)]
    pub(crate) unsafe fn read_repeating<M: Memory, const N: usize, const K: usize>(
        &self,
        mut runs: [Run; K],
    ) -> [[T; N]; K] {
        if N == 1 {
            // SAFETY: the caller vouches for the runs.
            return unsafe { self.read::<M, N, K>(runs) };
        }
        let mut items = [[T::zeroed(); N]; K];
        if self.are_wide::<M, N, K>(&runs) {
            for k in 0..K {
                // SAFETY: the run is whole, contiguous and aligned.
                items[k] = unsafe { M::read_wide(self.at(runs[k].start).cast()) };
            }
        } else if self.item_stride == 0 {
            for k in 0..K {
                // SAFETY: the run has at least one item.
                items[k] = [unsafe { M::read(self.at(runs[k].start)) }; N];
            }
            keep_packed::<M, T, N, K>(&mut items);
        } else {
            for k in 0..K {
                // Otherwise the compiler would find these addresses before the branch.
                runs[k].len = opaque(runs[k].len);
                let mut place = self.at(runs[k].start);
                for i in 0..N {
                    // SAFETY: the place stops at the run's last item.
                    items[k][i] = unsafe { M::read(place) };
                    place = place.byte_add(if i as u32 + 1 < runs[k].len {
                        self.item_stride
                    } else {
                        0
                    });
                }
            }
            keep_packed::<M, T, N, K>(&mut items);
        }
        keep_packed::<M, T, N, K>(&mut items);
        items
    }
}

/// Left to itself, the compiler gives each narrow item a register as soon as it is loaded.
#[inline(always)]
fn keep_packed<M: Memory, T: Pod, const N: usize, const K: usize>(items: &mut [[T; N]; K]) {
    if !M::IS_HOST && size_of::<T>() < 4 && size_of::<[T; N]>().is_multiple_of(4) {
        let words = (&raw mut *items).cast::<u32>();
        for word in 0..size_of_val(items) / 4 {
            // SAFETY: the items are whole words, with no padding.
            unsafe { words.add(word).write_unaligned(opaque(words.add(word).read_unaligned())) };
        }
    }
}

impl<T: Pod> Load for Strided<T> {
    type Item = T;
    type Value = T;

    #[inline(always)]
    unsafe fn read<M: Memory, const N: usize, const K: usize>(
        &self,
        runs: [Run; K],
    ) -> [[T; N]; K] {
        // SAFETY: the caller vouches for the runs.
        unsafe { self.read_some::<M, N, K>(runs, None) }
    }

    #[inline(always)]
    fn value(&self, item: T, _: Place) -> T {
        item
    }

    #[inline(always)]
    unsafe fn prefetch(&self, place: Place) {
        // SAFETY: the caller vouches for the place.
        unsafe { prefetch(self.at(place).address()) }
    }

    #[inline(always)]
    unsafe fn read_below<const K: usize>(&self, top: Place, lines: [u32; K]) -> [T; K] {
        let mut items = [T::zeroed(); K];
        for k in 0..K {
            // SAFETY: the caller vouches for the place.
            items[k] = unsafe { Global::read(self.below(top, lines[k])) };
        }
        items
    }

    #[inline(always)]
    unsafe fn read_runs_below<const N: usize, const K: usize>(
        &self,
        top: Run,
        lines: [u32; K],
    ) -> [[T; N]; K] {
        let runs = Run { start: Place { line: 0, item: 0 }, ..top }.each_below(lines);
        // SAFETY: they are the caller's runs.
        unsafe { self.starting_at(top.start).read::<Global, N, K>(runs) }
    }

    #[inline(always)]
    fn staged_bytes<const N: usize>() -> Option<usize> {
        WarpBuffer::<N>::moves(size_of::<T>()).then_some(size_of::<T>())
    }

    #[inline(always)]
    unsafe fn stage<const N: usize>(&self, buffer: WarpBuffer<N>, span: &Span) {
        // SAFETY: the caller vouches for the buffer and the span.
        unsafe { staging::load_matrix(self, buffer, span) }
    }

    #[inline(always)]
    unsafe fn staged<const N: usize>(&self, buffer: WarpBuffer<N>) -> [T; N] {
        // SAFETY: the caller vouches for the buffer.
        unsafe { buffer.read() }
    }
}

impl<T: Pod> Store<T> for Strided<T> {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, values: [T; N]) {
        if M::IS_HOST && N == 1 {
            // SAFETY: the caller vouches for the item.
            return unsafe { self.on_host(run.start).write_unaligned(values[0]) };
        }
        let mut place = self.at(run.start);
        if self.are_wide::<M, N, 1>(&[run]) {
            // SAFETY: the run is whole, contiguous and aligned.
            return unsafe { M::write_wide(place.cast(), values) };
        }
        for i in 0..N {
            if i == 0 || (i as u32) < run.len {
                // SAFETY: the item is in the run.
                unsafe { M::write(place, values[i]) };
            }
            place = place.byte_add(self.item_stride);
        }
    }

    #[inline(always)]
    unsafe fn write_staged<const N: usize>(&self, buffer: WarpBuffer<N>, span: &Span, run: [T; N]) {
        // SAFETY: the caller vouches for the buffer and the span.
        unsafe { staging::store_matrix(self, buffer, span, run) }
    }

    #[inline(always)]
    unsafe fn write_below(&self, top: Place, lines: u32, value: T) {
        // SAFETY: the caller vouches for the place.
        unsafe { Global::write(self.below(top, lines), value) }
    }

    #[inline(always)]
    fn address_below(&self, top: Place, lines: u32) -> u64 {
        self.below(top, lines).address()
    }
}

/// A matrix of `f16`, `bf16`, `f32` or `f64` as a destination for what those are computed in. A half is
/// rounded from an `f32`, to the nearest and with ties to even.
#[derive(Clone, Copy, Debug)]
pub struct Rounded<T>(pub Strided<T>);

impl<T: Number> Store<T::Sum> for Rounded<T> {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, values: [T::Sum; N]) {
        // SAFETY: the caller vouches for the run.
        unsafe { self.0.write::<M, N>(run, T::round_all(values)) }
    }

    const STAGED_BYTES: usize = size_of::<T>();

    #[inline(always)]
    unsafe fn write_staged<const N: usize>(
        &self,
        buffer: WarpBuffer<N>,
        span: &Span,
        run: [T::Sum; N],
    ) {
        // SAFETY: the caller vouches for the buffer and the span.
        unsafe { self.0.write_staged(buffer, span, T::round_all(run)) }
    }

    #[inline(always)]
    unsafe fn write_below(&self, top: Place, lines: u32, value: T::Sum) {
        // SAFETY: the caller vouches for the place.
        unsafe { self.0.write_below(top, lines, T::round(value)) }
    }

    #[inline(always)]
    fn address_below(&self, top: Place, lines: u32) -> u64 {
        self.0.address_below(top, lines)
    }
}
