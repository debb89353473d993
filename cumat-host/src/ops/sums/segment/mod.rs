//! Sums of groups of rows, in a fixed order: pooled gather.

pub(crate) mod cpu;
pub(crate) mod plan;

use cumat_kernels::index::Index;

use crate::base::Region;
use crate::base::number::ElementType;

/// What becomes of a group's sum.
#[derive(Clone, Copy)]
pub(crate) enum Finish {
    Sum,
    /// It is divided by the number of members in range, which only padding makes fewer than the positions.
    Mean {
        has_padding: bool,
    },
}

/// Ranges of positions in a list of source rows. See [`SumParams`](cumat_kernels::segment::SumParams) for the fields.
#[derive(Clone, Copy)]
pub(crate) struct Groups {
    pub members: Index,
    pub len: u64,
    pub begins: Index,
    pub ends: Index,
    pub count: u64,
    /// No group has more positions.
    pub longest: u64,
}

/// The operands of a sum. `dst` is not empty.
#[derive(Clone, Copy)]
pub(crate) struct GroupSum {
    /// The type of the source. The destination has it too, or `f32`s if its items are wider.
    pub items: ElementType,
    pub finish: Finish,
    pub src: Region,
    /// A row with a sum for each position.
    pub weights: Option<Region>,
    pub dst: Region,
}
