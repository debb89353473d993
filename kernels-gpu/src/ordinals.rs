//! Minima and maxima of any number type, as maxima of unsigned integers. So all types of one width share a kernel.

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::intrinsics::Keep;

use crate::ElementType;
use crate::key::Bits;

/// Maps items to unsigned integers of their width, which are larger for an item that wins. A NaN wins over all,
/// and -0.0 is less than 0.0.
///
/// Unlike a [`KeyOrder`](crate::key::KeyOrder), it can be undone, and puts NaNs last in both directions. Its methods
/// take the bits of an item as a `B`, and hold its ordinal in a `U`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Ordinals {
    /// The bits to flip in an item whose top bit is clear, and in one where it is set. They agree on that bit.
    flips: [u64; 2],
    /// Without its top bit, an item that is above this is a NaN.
    largest: u64,
    /// The ordinal of the item that loses to all others.
    least: u64,
}

/// All bits of a `B` but the top one.
#[inline(always)]
fn magnitudes<B, U: Bits>() -> U {
    U::truncate((1 << (8 * size_of::<B>() - 1)) - 1)
}

impl Ordinals {
    /// Those in which the smallest item wins, or else the largest.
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

    #[inline(always)]
    pub(crate) fn of<B: Bits, U: Bits>(&self, item: B) -> U {
        let (bits, [positive, negative]) = (U::truncate(item.into()), self.flips.map(U::truncate));
        let ordinal = bits ^ if bits > magnitudes::<B, U>() { negative } else { positive };
        // These are the bits of a NaN again, whichever are flipped.
        let nan = U::truncate(u64::MAX >> (64 - 8 * size_of::<B>()));
        if bits & magnitudes::<B, U>() > U::truncate(self.largest) { nan } else { ordinal }
    }

    /// The ordinal of the item that loses to all others. No item has a lower one.
    #[inline(always)]
    pub(crate) fn least<U: Bits>(&self) -> U {
        U::truncate(self.least)
    }

    #[inline(always)]
    pub(crate) fn item<B: Bits, U: Bits>(&self, ordinal: U) -> B {
        B::truncate((ordinal ^ self.flips::<B, U>(ordinal)).into())
    }

    /// The comparison of plain integers that picks the winner between the [item](Self::item) with this ordinal and
    /// that of any other. It does not suit NaNs with other bits.
    #[inline(always)]
    pub(crate) fn comparison<B: Bits>(&self, ordinal: B) -> Keep {
        let flips = self.flips::<B, B>(ordinal);
        let is_minimum = flips.into() & 1 != 0;
        Keep { is_signed: (flips > magnitudes::<B, B>()) != is_minimum, is_minimum }
    }

    #[inline(always)]
    fn flips<B: Bits, U: Bits>(&self, ordinal: U) -> U {
        let [positive, negative] = self.flips.map(U::truncate);
        if ordinal ^ positive > magnitudes::<B, U>() { negative } else { positive }
    }
}
