//! Ragged data: a list that ascending *offsets* cut into *bags*.
//!
//! These kernels only compute offsets and positions. Gathers by those positions move the values.

mod group_by;
mod group_by_short;
mod offsets;
mod positions;
mod rank;

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::intrinsics::load;
pub use group_by::{GroupByParams, group_by_finish};
pub use group_by_short::{SHORT_GROUP_BY_BATCH, ShortGroupByParams, group_by_short};
pub use offsets::*;
pub use positions::*;

/// The position that stands for none. It is written as -1.
pub const NONE: u64 = u64::MAX;

/// Bags over a list of known length.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Offsets {
    /// The address of `bags + 1` dense `u64`s. Unless they ascend, results are arbitrary.
    pub address: u64,
    /// How many bags there are.
    pub bags: u64,
    /// The length of the list, at which bags are cut.
    pub len: u64,
}

impl Offsets {
    /// Offset `number`, which is at most `bags`.
    #[inline(always)]
    pub(crate) unsafe fn get(&self, number: u64) -> u64 {
        // SAFETY: there is one more offset than there are bags.
        unsafe { load(self.address + 8 * number) }
    }

    /// Where a bag begins, and its length once it has been cut. One that does not exist is empty.
    #[inline(always)]
    pub(crate) unsafe fn bag(&self, number: u64) -> (u64, u64) {
        // SAFETY: neither number is above `bags`.
        let (begin, end) = unsafe {
            (self.get(number.min(self.bags)), self.get(number.saturating_add(1).min(self.bags)))
        };
        (begin, end.min(self.len).saturating_sub(begin))
    }
}
