//! What a function's kernels are passed, and the [`Load`] that its parameters become.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::position::Frame;
use crate::algorithm::staging::Span;
use crate::algorithm::{Load, Memory, Place, Run, Strided};
use crate::raw::note::Note;
use crate::raw::warp::WarpBuffer;
use crate::raw::words::MAX_WORDS;

/// The most that a call passes.
pub const MAX_PARAMETERS: usize = 8;

/// A scalar, or a [`Strided`] matrix, in its first bytes.
pub type Slot = [u64; MAX_WORDS / 2];

/// In a function's signature, a parameter that takes each element of a matrix of `T` in turn. A scalar is there as
/// its own type.
#[derive(Debug)]
pub struct Each<T>(PhantomData<T>);

/// The operands of one launch, with no types left. The matrices have one arrangement of lines.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Arguments {
    /// One for each parameter.
    pub slots: [Slot; MAX_PARAMETERS],
    /// Receives the results.
    pub dst: Strided<u8>,
    /// Totals, which a map reads. A reduction leaves them here rather than finishing, unless the address is zero.
    pub totals: Strided<u8>,
    /// Those that a later pass of a reduction reads.
    pub earlier_totals: Strided<u8>,
    /// The number of each element, as if it were its address.
    pub indices: Strided<u8>,
    /// The same for each result.
    pub result_indices: Strided<u8>,
    /// What those numbers mean.
    pub frame: Frame,
    /// Zero, unless this is an exclusive scan.
    pub is_exclusive: u64,
    /// Receives the last offset of any bags, if that is past the last line.
    pub past_end: Note,
}

/// The parameter struct of a function's kernel.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Launch<S> {
    /// What it reads and writes.
    pub arguments: Arguments,
    /// Which threads do that.
    pub schedule: S,
}

// SAFETY: both fields are.
unsafe impl<S: Pod> Zeroable for Launch<S> {}
// SAFETY: both fields are, and the schedules, which alone implement the trait, are aligned as the arguments are.
unsafe impl<S: super::stages::Scheduled> Pod for Launch<S> {}

/// Lines with their type, and with a stride that the compiler knows if the items are `CONTIGUOUS`.
#[inline(always)]
pub(super) fn typed<T, const CONTIGUOUS: bool>(lines: Strided<u8>) -> Strided<T> {
    let item_stride = if CONTIGUOUS { size_of::<T>() as u64 } else { lines.item_stride };
    Strided { item_stride, ..lines }.cast()
}

/// An [`Each`], or a scalar.
pub trait Parameter: sealed::Sealed {
    /// What the function gets.
    type Value: Pod;
    /// Whether it is an [`Each`].
    const IS_MATRIX: bool;

    /// Its values at each place.
    fn load<const CONTIGUOUS: bool>(slot: &Slot) -> impl Load<Value = Self::Value>;
}

mod sealed {
    pub trait Sealed {}
    pub trait List {}

    impl<T: bytemuck::Pod> Sealed for super::Each<T> {}
    impl<T: bytemuck::Pod> Sealed for T {}
}

#[inline(always)]
fn first_bytes<T: Pod>(slot: &Slot) -> T {
    const { assert!(size_of::<T>() <= size_of::<Slot>(), "a scalar has at most 32 bytes") };
    // SAFETY: the slot has enough bytes, and any are a `T`.
    unsafe { (&raw const *slot).cast::<T>().read_unaligned() }
}

impl<T: Pod> Parameter for Each<T> {
    type Value = T;
    const IS_MATRIX: bool = true;

    #[inline(always)]
    fn load<const CONTIGUOUS: bool>(slot: &Slot) -> impl Load<Value = T> {
        Operand(typed::<T, CONTIGUOUS>(first_bytes(slot)))
    }
}

impl<T: Pod> Parameter for T {
    type Value = T;
    const IS_MATRIX: bool = false;

    #[inline(always)]
    fn load<const CONTIGUOUS: bool>(slot: &Slot) -> impl Load<Value = T> {
        Constant(first_bytes::<T>(slot))
    }
}

/// A tuple of parameters.
pub trait Parameters: sealed::List {
    /// What the function gets, as nested pairs: `(a, (b, ()))`.
    type Values: Copy;
    /// The size of each, and whether it is a matrix.
    const SIZES: &[(usize, bool)];

    /// Their values at each place.
    fn load<const CONTIGUOUS: bool>(
        slots: &[Slot; MAX_PARAMETERS],
    ) -> impl Load<Value = Self::Values>;
}

macro_rules! nested {
    (type) => { () };
    (type $first:ident $($rest:ident)*) => { ($first::Value, nested!(type $($rest)*)) };
    (load $slots:ident) => { Constant(()) };
    (load $slots:ident $first:ident $number:literal $($rest:tt)*) => {
        $first::load::<CONTIGUOUS>(&$slots[$number]).zip(nested!(load $slots $($rest)*))
    };
}

macro_rules! parameters {
    ($(($($P:ident $number:literal)*))+) => {$(
        impl<$($P: Parameter),*> sealed::List for ($($P,)*) {}

        impl<$($P: Parameter),*> Parameters for ($($P,)*) {
            type Values = nested!(type $($P)*);
            const SIZES: &[(usize, bool)] = &[$((size_of::<$P::Value>(), $P::IS_MATRIX)),*];

            #[inline(always)]
            fn load<const CONTIGUOUS: bool>(
                _slots: &[Slot; MAX_PARAMETERS],
            ) -> impl Load<Value = Self::Values> {
                nested!(load _slots $($P $number)*)
            }
        }
    )+};
}

parameters! {
    ()
    (A 0)
    (A 0 B 1)
    (A 0 B 1 C 2)
    (A 0 B 1 C 2 D 3)
    (A 0 B 1 C 2 D 3 E 4)
    (A 0 B 1 C 2 D 3 E 4 F 5)
    (A 0 B 1 C 2 D 3 E 4 F 5 G 6)
    (A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7)
}

/// The same value at every place.
#[derive(Clone, Copy)]
struct Constant<T>(T);

impl<T: Copy> Load for Constant<T> {
    type Item = ();
    type Value = T;

    #[inline(always)]
    unsafe fn read<M: Memory, const N: usize, const K: usize>(&self, _: [Run; K]) -> [[(); N]; K] {
        [[(); N]; K]
    }

    #[inline(always)]
    fn value(&self, (): (), _: Place) -> T {
        self.0
    }

    #[inline(always)]
    fn staged_bytes<const N: usize>() -> Option<usize> {
        Some(0)
    }
}

/// A matrix that may be a repeated column. It gives only its own elements, even past the end of a run: a function
/// may overflow on a zero, or never return.
#[derive(Clone, Copy)]
pub(super) struct Operand<T>(pub Strided<T>);

impl<T: Pod> Load for Operand<T> {
    type Item = T;
    type Value = T;

    #[inline(always)]
    unsafe fn read<M: Memory, const N: usize, const K: usize>(
        &self,
        runs: [Run; K],
    ) -> [[T; N]; K] {
        if size_of::<T>() == 0 {
            return [[T::zeroed(); N]; K];
        }
        // SAFETY: the caller vouches for the runs.
        unsafe { self.0.read_repeating::<M, N, K>(runs) }
    }

    #[inline(always)]
    fn value(&self, item: T, _: Place) -> T {
        item
    }

    #[inline(always)]
    unsafe fn prefetch(&self, place: Place) {
        // SAFETY: the caller vouches for the place.
        unsafe { self.0.prefetch(place) }
    }

    #[inline(always)]
    unsafe fn read_below<const K: usize>(&self, top: Place, lines: [u32; K]) -> [T; K] {
        // SAFETY: the caller vouches for the places.
        unsafe { self.0.read_below(top, lines) }
    }

    #[inline(always)]
    fn staged_bytes<const N: usize>() -> Option<usize> {
        Strided::<T>::staged_bytes::<N>()
    }

    #[inline(always)]
    unsafe fn stage<const N: usize>(&self, buffer: WarpBuffer<N>, span: &Span) {
        // SAFETY: the caller vouches for the buffer and the span.
        unsafe { self.0.stage(buffer, span) }
    }

    #[inline(always)]
    unsafe fn staged<const N: usize>(&self, buffer: WarpBuffer<N>) -> [T; N] {
        // SAFETY: the caller vouches for the buffer.
        unsafe { self.0.staged(buffer) }
    }
}
