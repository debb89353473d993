//! Scatters that keep the minimum or the maximum. All types of one width share a recipe, which takes the maximum
//! of their [`Ordinals`].

use core::array::from_fn;
use core::marker::PhantomData;

use cumat_device::algorithm::Memory;
use cumat_device::operator::{Max, Unsigned};
use cumat_device::raw::intrinsics::{atomic_keep, load_relaxed, load_relaxed_u32, sync_threads};
use cumat_device::raw::shared::SharedSlice;

use super::atomic::{self, Atomic, AtomicParams};
use super::ordered::{Items, OrderedParams, Vectors, reduce};
use super::recipe::{Recipe, on_host};
use super::rounding::Cells;
use super::{OnHostFn, Operands};
use crate::element::kernels;
use crate::key::Bits;
use crate::ordinals::Ordinals;
use crate::{ByWidth, Kernel, OnHost};

/// Of items like `B`, whose ordinals are held in a `U`.
#[derive(Clone, Copy)]
struct Extreme<B, U>(Ordinals, PhantomData<(B, U)>);

impl<B: Bits, U: Bits + Unsigned> Recipe for Extreme<B, U> {
    type Source = B;
    type Item = B;
    type Value = U;
    type Partial = B;
    type Weight = ();
    type Operator = Max;

    const OPERATOR: Max = Max;
    const UNIT: () = ();

    #[inline(always)]
    fn new(operands: &Operands) -> Self {
        Self(operands.ordinals, PhantomData)
    }

    #[inline(always)]
    fn term(self, item: B, (): ()) -> U {
        self.0.of(item)
    }

    #[inline(always)]
    unsafe fn finish<M: Memory, const N: usize>(
        self,
        old: [B; N],
        totals: [U; N],
        _: Cells,
    ) -> [B; N] {
        // An item that stays keeps its bits even if it is a NaN, as under an atomic update.
        from_fn(
            |i| if self.0.of::<B, U>(old[i]) < totals[i] { self.0.item(totals[i]) } else { old[i] },
        )
    }

    #[inline(always)]
    fn suspend(self, total: U) -> B {
        // The operator's identity is no float's ordinal.
        self.0.item(total.max(self.0.least()))
    }

    #[inline(always)]
    fn resume(self, partial: B) -> U {
        self.0.of(partial)
    }
}

impl<T: Bits + Unsigned> Atomic<T> for Extreme<T, T> {
    #[inline(always)]
    unsafe fn update_shared<const N: usize>(
        words: SharedSlice<u32>,
        cells: [Option<u32>; N],
        term: impl Fn(usize) -> T,
    ) {
        let last = size_of::<T>() as u32 / 4 - 1;
        // SAFETY: the caller vouches for the cells, and a barrier separates raising the high words from reading them.
        unsafe {
            for i in 0..N {
                if let Some(cell) = cells[i] {
                    words.atomic_max((cell << last) + last, term(i).word_from(32 * last));
                }
            }
            if last == 0 {
                return;
            }
            // Shared memory has no atomic maximum of 64 bits. Only terms with the best high word compete further.
            sync_threads();
            for i in 0..N {
                if let Some(cell) = cells[i]
                    && words.load(2 * cell + 1) == term(i).word_from(32)
                {
                    words.atomic_max(2 * cell, term(i).word_from(0));
                }
            }
        }
    }

    /// Each item is read first. Most totals lose to it, and then need no turn. And an item that is a NaN is left
    /// alone by all threads, as it must be: with bits that [`Ordinals::item`] does not give, it could lose.
    #[inline(always)]
    unsafe fn update<const N: usize>(self, totals: [Option<(u64, T)>; N]) {
        let mut old = [T::zeroed(); N];
        // SAFETY: the caller vouches for the addresses, and all accesses to them are atomic.
        unsafe {
            for i in 0..N {
                if let Some((address, _)) = totals[i] {
                    old[i] = T::truncate(match size_of::<T>() {
                        4 => load_relaxed_u32(address).into(),
                        _ => load_relaxed(address),
                    });
                }
            }
            for i in 0..N {
                let (address, total) = totals[i].unwrap_or((0, T::MIN));
                let wins = self.0.of::<T, T>(old[i]) < total;
                atomic_keep::<T>(
                    address,
                    self.0.item(total),
                    wins.then_some(self.0.comparison(total)),
                );
            }
        }
    }
}

/// The items in a slot of [`ITEMS`], for items of this size. A slot of vectors has 16 bytes.
pub const fn slot_items(item_bytes: u64) -> u64 {
    if item_bytes == 8 { 2 } else { 4 }
}

kernels! { OrderedParams, registers = 72:
    scatter_extreme_items_1 = reduce::<Extreme<u8, u32>, Items, { slot_items(1) as usize }, 4>,
    scatter_extreme_items_2 = reduce::<Extreme<u16, u32>, Items, { slot_items(2) as usize }, 4>,
    scatter_extreme_vectors_4 = reduce::<Extreme<u32, u32>, Vectors, 4, 4>,
    // These two serve only tables on the host, and a few long rows. A thread of those has few entries to load.
    scatter_extreme_items_4 = reduce::<Extreme<u32, u32>, Items, { slot_items(4) as usize }, 2>,
    scatter_extreme_items_8 = reduce::<Extreme<u64, u64>, Items, { slot_items(8) as usize }, 2>,
}

kernels! { OrderedParams, registers = 128:
    scatter_extreme_vectors_2 = reduce::<Extreme<u16, u32>, Vectors, 8, 4>,
}

kernels! { AtomicParams, registers = 64:
    scatter_extreme_atomic_4 = atomic::reduce::<Extreme<u32, u32>, u32>,
}

kernels! { AtomicParams, registers = 80:
    scatter_extreme_atomic_8 = atomic::reduce::<Extreme<u64, u64>, u64>,
}

/// The kernels for any lines.
pub static ITEMS: ByWidth<&Kernel<OrderedParams>> = ByWidth(&[
    (1, &scatter_extreme_items_1),
    (2, &scatter_extreme_items_2),
    (4, &scatter_extreme_items_4),
    (8, &scatter_extreme_items_8),
]);

/// The loops for the CPU device.
pub static ON_HOST: ByWidth<OnHost<OnHostFn>> = ByWidth(&[
    (1, on_host!(Extreme<u8, u32>)),
    (2, on_host!(Extreme<u16, u32>)),
    (4, on_host!(Extreme<u32, u32>)),
    (8, on_host!(Extreme<u64, u64>)),
]);
