//! Ragged data: a list that ascending *offsets* cut into *bags*.
//!
//! These kernels only compute offsets and positions. Gathers by those positions move the values.

mod group_by;
mod group_by_short;
mod offsets;
mod positions;
mod rank;

pub use cumat_device::algorithm::bags::Offsets;
pub use group_by::{GroupByParams, group_by_finish};
pub use group_by_short::{SHORT_GROUP_BY_BATCH, ShortGroupByParams, group_by_short};
pub use offsets::*;
pub use positions::*;

/// The position that stands for none. It is written as -1.
pub const NONE: u64 = u64::MAX;
