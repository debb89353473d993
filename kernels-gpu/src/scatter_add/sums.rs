//! Scatter-add. A key's sum is scaled, added to the destination and rounded once.

use core::array::from_fn;
use core::marker::PhantomData;

use cumat_device::algorithm::Memory;
use cumat_device::operator::{Add, Addend, Scalar};
use cumat_device::raw::intrinsics::{atomic_add, atomic_add_u64};
use cumat_device::raw::shared::SharedSlice;

use super::atomic::{self, Atomic, AtomicParams};
use super::ordered::{Items, OrderedParams, Vectors, reduce};
use super::recipe::{Recipe, on_host};
use super::rounding::{Cells, Rounding};
use super::{OnHostFn, Operands};
use crate::element::{kernel_tables, kernels};
use crate::key::Bits;
use crate::number::{Accumulator, Number, bf16, f16};
use crate::{ByElement, OnHost, Vector, by_element};

/// Of `I`s, into `T`s.
#[derive(Clone, Copy)]
pub(super) struct Sum<I, T: Number> {
    scale: T::Sum,
    rounding: Rounding,
    source: PhantomData<I>,
}

impl<I: Number, T: Number<Sum = I::Sum>> Recipe for Sum<I, T> {
    type Source = I;
    type Item = T;
    type Value = T::Sum;
    type Partial = T::Sum;
    type Weight = T::Sum;
    type Operator = Add;

    const OPERATOR: Add = Add;
    const UNIT: T::Sum = T::Sum::ONE;

    #[inline(always)]
    fn new(&Operands { scale, rounding, .. }: &Operands) -> Self {
        let scale = Scalar::from_words([scale as u32, (scale >> 32) as u32]);
        Self { scale, rounding, source: PhantomData }
    }

    #[inline(always)]
    fn term(self, item: I, weight: T::Sum) -> T::Sum {
        item.widen().times(weight)
    }

    #[inline(always)]
    unsafe fn finish<M: Memory, const N: usize>(
        self,
        old: [T; N],
        sums: [T::Sum; N],
        cells: Cells,
    ) -> [T; N] {
        let new = from_fn(|i| Addend::plus(old[i].widen(), sums[i].times(self.scale)));
        // SAFETY: the caller vouches for the key.
        unsafe { self.rounding.round::<M, T, N>(new, cells) }
    }

    #[inline(always)]
    fn suspend(self, sum: T::Sum) -> T::Sum {
        sum
    }

    #[inline(always)]
    fn resume(self, sum: T::Sum) -> T::Sum {
        sum
    }
}

impl<T: Number<Sum = T> + Accumulator + Bits> Atomic<T> for Sum<T, T> {
    #[inline(always)]
    unsafe fn update_shared<const N: usize>(
        words: SharedSlice<u32>,
        cells: [Option<u32>; N],
        term: impl Fn(usize) -> T,
    ) {
        let is_wide = size_of::<T>() == size_of::<u64>();
        for i in 0..N {
            if let Some(cell) = cells[i] {
                // SAFETY: the caller vouches for the cell.
                unsafe {
                    let low = words.atomic_add(cell << u32::from(is_wide), term(i).word_from(0));
                    if is_wide {
                        let carried = term(i).into().wrapping_add(low.into());
                        words.atomic_add(2 * cell + 1, carried.word_from(32));
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn update<const N: usize>(self, sums: [Option<(u64, T)>; N]) {
        for i in 0..N {
            if let Some((address, sum)) = sums[i] {
                let amount = sum.times(self.scale);
                // SAFETY: the caller vouches for the address.
                unsafe {
                    match size_of::<T>() {
                        4 => _ = atomic_add(address, amount.word_from(0)),
                        _ => atomic_add_u64(address, amount.into()),
                    }
                }
            }
        }
    }
}

/// Items in a slot of 16 bytes.
const fn slot_items<T>() -> usize {
    size_of::<Vector>() / size_of::<T>()
}

/// Slots that a thread loads at once, if each item takes a register. Four of eight items would not fit.
const fn batch<T>() -> usize {
    if slot_items::<T>() == 8 { 2 } else { 4 }
}

kernel_tables! { OrderedParams, T in summed:
    scatter_add_vectors = reduce::<Sum<T, T>, Vectors, { slot_items::<T>() }, 4>,
        registers = if size_of::<T>() == 2 { 128 } else { 72 };
    scatter_add_items = reduce::<Sum<T, T>, Items, { slot_items::<T>() }, { batch::<T>() }>, registers = 128;
}

kernel_tables! { OrderedParams, T in floats:
    scatter_add_scalars = reduce::<Sum<T, T>, Items, 1, 4>, registers = 64;
}

kernels! { AtomicParams, registers = 64:
    scatter_add_atomic_4 = atomic::reduce::<Sum<u32, u32>, u32>,
    scatter_add_atomic_8 = atomic::reduce::<Sum<u64, u64>, u64>,
}

/// The loops for the CPU device.
pub static ON_HOST: ByElement<OnHost<OnHostFn>> = by_element!(T in summed => on_host!(Sum<T, T>));

/// The same for a destination of `f32`s, and a source that is narrower.
pub mod widening {
    use super::*;

    kernel_tables! { OrderedParams, T in halves as "_f32":
        scatter_add_vectors = reduce::<Sum<T, f32>, Vectors, { slot_items::<f32>() }, 4>, registers = 72;
        scatter_add_items = reduce::<Sum<T, f32>, Items, { slot_items::<f32>() }, 4>, registers = 128;
    }

    /// The loops for the CPU device.
    pub static ON_HOST: ByElement<OnHost<OnHostFn>> =
        by_element!(T in halves => on_host!(Sum<T, f32>));
}
