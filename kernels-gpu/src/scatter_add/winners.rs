//! The gradient of a pooled maximum. Each item of a bag's line goes only to the position that had the maximum.
//!
//! One kernel pairs each item with that position. A scatter-add then takes the pairs as its source, and has the
//! position of each member in place of its weight.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::{Global, Host, Memory, Place, Ptr};
use cumat_device::operator::{Add, Operator, Scalar};
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::index_1d;

use super::ordered::{Items, OrderedParams, reduce};
use super::recipe::{Recipe, on_host};
use super::rounding::Cells;
use super::sums::Sum;
use super::{OnHostFn, Operands};
use crate::check::Note;
use crate::element::kernel_tables;
use crate::integers::Integers;
use crate::lines::Lines;
use crate::number::{Number, bf16, f16};
use crate::ragged::Offsets;
use crate::{ByElement, OnHost, by_element};

/// An item of a gradient, and the position that gets it.
#[repr(C)]
#[derive(Clone, Copy)]
struct Won<S> {
    item: S,
    /// Only the bits of a `u32`.
    winner: S,
}

// SAFETY: it is two numbers of one type.
unsafe impl<S: Zeroable> Zeroable for Won<S> {}
// SAFETY: as above.
unsafe impl<S: Pod> Pod for Won<S> {}

/// Parameters of the kernels that make the pairs. They have a thread for each.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PairParams {
    /// The gradient, with a line for each bag.
    pub src: Lines,
    /// The position of each maximum, or -1 for none.
    pub winners: Integers,
    /// The bags, of at most 2^31 positions.
    pub offsets: Offsets,
    /// The items in a line.
    pub items: Divisor,
    /// Receives the pairs, with no gaps.
    pub pairs: u64,
    /// Receives a position that is not in its bag, and that bag.
    pub stray: Note,
}

impl PairParams {
    /// Writes pair `number`. Returns its bag and its position if that is not in the bag.
    #[inline(always)]
    unsafe fn pair<M: Memory, T: Number>(&self, number: u64) -> Option<(u64, u64)> {
        let (line, item) = self.items.div_rem(number);
        let (place, Integers { lines: winners, width }) = (Place { line, item }, self.winners);
        // SAFETY: the caller vouches for the number, so each operand has this place.
        unsafe {
            let (winner, none) = match width {
                4 => (M::read::<u32>(winners.typed().at(place)).into(), u32::MAX.into()),
                _ => (M::read::<u64>(winners.typed().at(place)), u64::MAX),
            };
            let item = M::read::<T>(self.src.typed().at(place)).widen();
            let pair = Won { item, winner: T::Sum::from_words([winner as u32, 0]) };
            M::write(Ptr::new(self.pairs + number * size_of_val(&pair) as u64), pair);
            let bag = self.offsets.segment::<M>(line + 1, false);
            ((winner != none) & !bag.contains(&winner)).then_some((line, winner))
        }
    }
}

kernel_tables! { PairParams, T in floats:
    pair_winners = pair::<T>, registers = 32;
}

#[inline(always)]
unsafe fn pair<T: Number>(p: Params<PairParams>) {
    // SAFETY: the launch contract, and each pair has one thread.
    unsafe {
        if index_1d() < p.offsets.bags * p.items.get()
            && let Some((bag, winner)) = p.pair::<Global, T>(index_1d())
        {
            p.stray.report(bag, winner);
        }
    }
}

/// Makes all pairs in host memory, or stops at the first position that is not in its bag.
pub type PairOnHost = unsafe fn(&PairParams) -> Option<(u64, u64)>;

/// Those loops.
pub static PAIR_ON_HOST: ByElement<PairOnHost> = by_element!(T in floats => |p| {
    // SAFETY: the caller vouches for the operands.
    (0..p.offsets.bags * p.items.get()).find_map(|number| unsafe { p.pair::<Host, T>(number) })
});

/// A sum into `T`s, of the items that each position has won. Its partial results are those of a plain sum.
#[derive(Clone, Copy)]
struct SumOfWon<T: Number>(Sum<T, T>);

impl<T: Number> Recipe for SumOfWon<T> {
    type Source = Won<T::Sum>;
    type Item = T;
    type Value = T::Sum;
    type Partial = T::Sum;
    type Weight = u32;
    type Operator = Add;

    const OPERATOR: Add = Add;
    const UNIT: u32 = 0;

    #[inline(always)]
    fn new(operands: &Operands) -> Self {
        Self(Sum::new(operands))
    }

    #[inline(always)]
    fn term(self, Won { item, winner }: Self::Source, position: u32) -> T::Sum {
        if winner.to_words()[0] == position { item } else { <Add as Operator<T::Sum>>::IDENTITY }
    }

    #[inline(always)]
    unsafe fn finish<M: Memory, const N: usize>(
        self,
        old: [T; N],
        sums: [T::Sum; N],
        cells: Cells,
    ) -> [T; N] {
        // SAFETY: the operands are the same.
        unsafe { self.0.finish::<M, N>(old, sums, cells) }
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

/// The items in a slot, for a destination whose items have this size.
pub const fn slot_items(item_bytes: u64) -> u64 {
    if item_bytes == 8 { 2 } else { 4 }
}

kernel_tables! { OrderedParams, T in floats:
    scatter_add_won = reduce::<SumOfWon<T>, Items, { slot_items(size_of::<T>() as u64) as usize }, 2>, registers = 128;
}

/// The loops for the CPU device.
pub static ON_HOST: ByElement<OnHost<OnHostFn>> = by_element!(T in floats => on_host!(SumOfWon<T>));
