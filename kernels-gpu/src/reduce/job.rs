//! What the kernels of a reduction learn only at run time, so that one of them serves several operations.

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::{Memory, Place, Run, Store};
use cumat_device::raw::real::Real;

use crate::ElementType;
use crate::lines::Lines;
use crate::number::{Number, bf16, f16};

/// Which of a reduction's results is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    /// The one that it is named for.
    Plain,
    /// Of a maximum or its position: that of the reversed order.
    Smallest,
    /// Of a sum: that divided by the count.
    Mean,
    /// Of a log-sum-exp: the two numbers that a softmax needs.
    Softmax,
    /// The same for its logarithm.
    LogSoftmax,
}

/// What all stages of one reduction share.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Job {
    /// How many items each result is of.
    pub count: u64,
    /// What a line adds to an item's position, and what an item does.
    pub position_steps: [u64; 2],
    /// Bits to flip in each item. They make an unsigned integer signed, and reverse the order for a minimum.
    pub(super) flip: u64,
    /// The first results and the second ones: a line for each line, or for each bag. The address is zero if none is wanted.
    results: [Lines; 2],
    /// Tells the halves apart.
    item_type: u32,
    result_bytes: u16,
    variant: u16,
}

impl Job {
    /// A result that is a float of two bytes has the type of the `items`. The count and the steps are still zero.
    pub fn new(
        variant: Variant,
        items: ElementType,
        results: [Lines; 2],
        result_bytes: u64,
    ) -> Self {
        // A half is flipped as an `f32`.
        let sign = 1 << (8 * items.bytes().max(if items.is_float() { 4 } else { 1 }) - 1);
        let reversal = if items.is_float() { sign } else { u64::MAX };
        let flip = if items.is_unsigned() { sign } else { 0 }
            ^ if variant == Variant::Smallest { reversal } else { 0 };
        let (item_type, result_bytes) = (items as u32, result_bytes as u16);
        Self { flip, results, item_type, result_bytes, variant: variant as u16, ..Self::zeroed() }
    }

    #[inline(always)]
    pub(super) fn of_count(&self, count: u64) -> Self {
        Self { count, ..*self }
    }

    #[inline(always)]
    pub(super) fn is(&self, variant: Variant) -> bool {
        self.variant == variant as u16
    }

    #[inline(always)]
    pub(super) fn position(&self, Place { line, item }: Place) -> u64 {
        let [line_step, item_step] = self.position_steps;
        line.wrapping_mul(line_step).wrapping_add(item.wrapping_mul(item_step))
    }

    /// The bits of the nearest result.
    #[inline(always)]
    pub(super) fn round<F: Real>(&self, value: F) -> u64 {
        let [low, high] = value.to_words();
        match size_of::<F>() {
            8 => u64::from(high) << 32 | u64::from(low),
            _ if self.result_bytes == 4 => low.into(),
            _ if self.item_type == ElementType::F16 as u32 => {
                f16::round(f32::from_bits(low)).to_bits().into()
            }
            _ => bf16::round(f32::from_bits(low)).to_bits().into(),
        }
    }

    /// Writes a run of both results, from their low bits.
    ///
    /// # Safety
    /// They exist in memory of the kind `M`, and nothing else uses them.
    #[inline(always)]
    pub(super) unsafe fn write<M: Memory, const N: usize>(&self, run: Run, bits: [[u64; 2]; N]) {
        for i in 0..2 {
            if i == 0 || self.results[i].address != 0 {
                let results = self.results[i];
                // SAFETY: the caller vouches for the results, which have this size. Only single items are bytes.
                unsafe {
                    match self.result_bytes {
                        4 => results.typed().write::<M, N>(run, bits.map(|it| it[i] as u32)),
                        8 => results.typed().write::<M, N>(run, bits.map(|it| it[i])),
                        1 if N == 1 => {
                            results.typed().write::<M, N>(run, bits.map(|it| it[i] as u8))
                        }
                        _ => results.typed().write::<M, N>(run, bits.map(|it| it[i] as u16)),
                    }
                }
            }
        }
    }
}
