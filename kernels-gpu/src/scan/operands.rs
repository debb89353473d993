//! What a recipe is told at run time.

use bytemuck::{Pod, Zeroable};

use crate::ElementType;
use crate::lines::Lines;
use crate::ordinals::Ordinals;

/// The matrices of a scan, which have one shape.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Operands {
    /// The input.
    pub src: Lines,
    /// A recurrence's factors. Other scans ignore it.
    pub factors: Lines,
    /// The output: the input itself, or disjoint from both.
    pub dst: Lines,
    /// How to read them.
    pub options: Options,
    /// Zero for an inclusive scan.
    pub is_exclusive: u64,
}

impl Operands {
    #[inline(always)]
    pub(super) fn exclusive<T>(&self, first: T) -> Option<T> {
        (self.is_exclusive as u32 != 0).then_some(first)
    }
}

/// What tells apart the scans that share a recipe. Each recipe reads only some of it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Options {
    pub(super) ordinals: Ordinals,
    /// The sign bit of a signed integer.
    pub(super) sign: u64,
    pub(super) item_bytes: u32,
    pub(super) is_bf16: u32,
    pub(super) widens: u32,
    pub(super) are_weights: u32,
}

impl Options {
    /// For these items, and results of this size.
    pub const fn new(items: ElementType, result_bytes: u64) -> Self {
        Self {
            ordinals: Ordinals::new(items, false),
            sign: if items.is_unsigned() { 0 } else { 1 << (8 * items.bytes() - 1) },
            item_bytes: items.bytes() as u32,
            is_bf16: matches!(items, ElementType::Bf16) as u32,
            widens: (result_bytes > items.bytes()) as u32,
            are_weights: 0,
        }
    }

    /// Turns a running maximum of these items into a minimum.
    pub const fn minimum(items: ElementType) -> Self {
        Self { ordinals: Ordinals::new(items, true), ..Self::new(items, items.bytes()) }
    }

    /// Makes a negative item count as NaN, in a sum that gives `f32`s or `f64`s.
    #[must_use]
    pub const fn of_weights(self) -> Self {
        Self { are_weights: 1, ..self }
    }
}
