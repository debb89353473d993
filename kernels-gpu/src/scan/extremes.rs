//! Running maxima and minima. Every type of one width shares a recipe, which takes the maximum of ordinals.

use core::marker::PhantomData;

use cumat_device::algorithm::scan::Scan;
use cumat_device::algorithm::{Load, Store};
use cumat_device::operator::{Max, Operator, Unsigned};

use super::{Operands, Recipe, scan_kernels};
use crate::key::Bits;

/// Of items like `B`, whose ordinals are held in a `U`.
struct Extreme<B, U>(PhantomData<(B, U)>);

impl<B: Bits, U: Bits + Unsigned> Recipe for Extreme<B, U> {
    type Value = U;

    #[inline(always)]
    fn scan(it: &Operands) -> Scan<impl Load<Value = U>, impl Operator<U>, impl Store<U>> {
        let ordinals = it.options.ordinals;
        let load = it.src.typed::<B>().map(
            #[inline(always)]
            move |item, _| ordinals.of::<B, U>(item),
        );
        let store = it.dst.typed::<B>().converting(
            #[inline(always)]
            move |ordinal| ordinals.item::<B, U>(ordinal),
        );
        Scan { load, operator: Max, store, exclusive: it.exclusive(ordinals.least()) }
    }
}

scan_kernels! {
    /// Of 8-bit items.
    BITS_8 = Extreme<u8, u32>, "max_1", 16, [64 64 64 64 64 80];
    /// Of 16-bit items.
    BITS_16 = Extreme<u16, u32>, "max_2", 32, [64 88 64 80 64 80];
    /// Of 32-bit items.
    BITS_32 = Extreme<u32, u32>, "max_4", 32, [72 80 64 80 64 80];
    /// Of 64-bit items.
    BITS_64 = Extreme<u64, u64>, "max_8", 16, [80 80 80 80 64 80];
}
