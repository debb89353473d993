//! Running maxima and minima. Every type of one width shares a recipe, which takes the maximum of ordinals.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::scan::Scan;
use cumat_device::algorithm::{Load, Store};
use cumat_device::operator::{Max, Operator, Unsigned};

use super::{Operands, Recipe, scan_kernels};
use crate::ElementType;
use crate::key::Bits;

/// Maps items to unsigned integers of their width, which are larger for an item that wins. A NaN wins over all.
///
/// Unlike a [`KeyOrder`](crate::key::KeyOrder), it can be undone, and puts NaNs last in both directions.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(super) struct Ordinals {
    /// The bits to flip in an item whose top bit is clear, and in one where it is set. They agree on that bit.
    flips: [u64; 2],
    /// Without its top bit, an item that is above this is a NaN.
    largest: u64,
    /// The ordinal of the item that loses to all others.
    least: u64,
}

impl Ordinals {
    pub const fn new(items: ElementType, is_minimum: bool) -> Self {
        let top = 1 << (8 * items.bytes() - 1);
        let all = top | (top - 1);
        let largest = match items {
            ElementType::F16 => 0x7c00,
            ElementType::Bf16 => 0x7f80,
            ElementType::F32 => f32::INFINITY.to_bits() as u64,
            ElementType::F64 => f64::INFINITY.to_bits(),
            _ => top - 1,
        };
        let positive = if items.is_unsigned() { 0 } else { top };
        let negative = if items.is_float() { all } else { positive };
        let turn = if is_minimum { all } else { 0 };
        Self { flips: [positive ^ turn, negative ^ turn], largest, least: top - 1 - largest }
    }
}

/// Of items like `B`, whose ordinals are held in a `U`.
struct Extreme<B, U>(PhantomData<(B, U)>);

impl<B: Bits, U: Bits + Unsigned> Recipe for Extreme<B, U> {
    type Value = U;

    #[inline(always)]
    fn scan(it: &Operands) -> Scan<impl Load<Value = U>, impl Operator<U>, impl Store<U>> {
        let Ordinals { flips, largest, least } = it.options.ordinals;
        let ([positive, negative], largest) = (flips.map(U::truncate), U::truncate(largest));
        let magnitudes = U::truncate((1 << (8 * size_of::<B>() - 1)) - 1);
        let load = it.src.typed::<B>().map(
            #[inline(always)]
            move |item, _| {
                let bits = U::truncate(item.into());
                let ordinal = bits ^ if bits > magnitudes { negative } else { positive };
                // These are the bits of a NaN again, whichever are flipped.
                if bits & magnitudes > largest {
                    U::truncate(u64::MAX >> (64 - 8 * size_of::<B>()))
                } else {
                    ordinal
                }
            },
        );
        let store = it.dst.typed::<B>().converting(
            #[inline(always)]
            move |ordinal: U| {
                let flips = if ordinal ^ positive > magnitudes { negative } else { positive };
                B::truncate((ordinal ^ flips).into())
            },
        );
        Scan { load, operator: Max, store, exclusive: it.exclusive(U::truncate(least)) }
    }
}

scan_kernels! {
    /// Of 8-bit items.
    BITS_8 = Extreme<u8, u32>, "max_1", 16, [64 64 64 64 64];
    /// Of 16-bit items.
    BITS_16 = Extreme<u16, u32>, "max_2", 32, [64 88 64 80 64];
    /// Of 32-bit items.
    BITS_32 = Extreme<u32, u32>, "max_4", 32, [72 80 64 80 64];
    /// Of 64-bit items.
    BITS_64 = Extreme<u64, u64>, "max_8", 16, [80 80 80 80 64];
}
