//! A scatter that combines rows, as the plan and the CPU see it.

use bytemuck::Pod;
use cumat_kernels::ordinals::Ordinals;
use cumat_kernels::scatter_add::rounding::Rounding;
use cumat_kernels::scatter_add::{Old, Operands};

use crate::base::Region;
use crate::base::number::ElementType;

/// How the rows with one key change their row of the destination.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Combine {
    /// It gains their sum, times the accumulator with these bits.
    Add {
        scale: u64,
    },
    Min,
    Max,
}

impl Combine {
    /// `scale` is an accumulator.
    pub fn add<A: Pod>(scale: A) -> Self {
        let mut bits = [0; 8];
        bits[..size_of::<A>()].copy_from_slice(bytemuck::bytes_of(&scale));
        Self::Add { scale: u64::from_le_bytes(bits) }
    }

    /// With a scale of one.
    pub fn sum(items: ElementType) -> Self {
        match items {
            ElementType::F64 => Self::add(1f64),
            _ if items.is_float() => Self::add(1f32),
            _ => Self::add(1u64),
        }
    }
}

/// The operands, neither of which is empty.
#[derive(Clone, Copy)]
pub(crate) struct Scatter {
    /// The type of the source. The destination has it too, or `f32`s if its items are wider.
    pub items: ElementType,
    /// If so, the source has the pairs of [`cumat_kernels::scatter_add::winners`], and `items` is the destination's.
    pub has_winners: bool,
    pub combine: Combine,
    pub src: Region,
    pub dst: Region,
    pub old: Old,
    pub rounding: Rounding,
}

impl Scatter {
    pub(super) fn widens(&self) -> bool {
        self.src.item_bytes < self.dst.item_bytes
    }

    pub(super) fn operands(&self) -> Operands {
        Operands {
            src: self.src.as_lines(),
            dst: self.dst.as_lines(),
            old: self.old,
            scale: if let Combine::Add { scale } = self.combine { scale } else { 0 },
            rounding: self.rounding,
            ordinals: Ordinals::new(self.items, self.combine == Combine::Min),
        }
    }
}
