//! The positions of the items of a line that are not zero: a [`filter`], whose unused places become -1.

pub mod count;
mod mask;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::Ptr;
use cumat_device::algorithm::filter::{Positions, Schedule, filter};

pub use self::mask::Mask;
use crate::check::Note;
use crate::element::kernel_tables;
use crate::index::store_count;
use crate::integers::Integers;
use crate::key::Bits;

/// Items that a thread tests in a round.
pub const ITEMS_PER_THREAD: u32 = u32::BITS;

/// Parameters of every nonzero kernel, whose launch is as the schedule says.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct NonzeroParams {
    /// What is tested.
    pub mask: Mask,
    /// How many items and places there are.
    pub schedule: Schedule,
    /// The schedule's scratch memory.
    pub scratch: Ptr<u64>,
    /// One line of places.
    pub positions: Integers,
    /// The address of the count, which is as wide as a position.
    pub count: u64,
    /// Receives the count, if it is above the capacity.
    pub overflow: Note,
}

kernel_tables! { NonzeroParams, W in [1 2 4 8]:
    nonzero = list::<W>, registers = 40;
}

#[inline(always)]
unsafe fn list<W: Bits>(p: Params<NonzeroParams>) {
    const N: usize = ITEMS_PER_THREAD as usize;
    let is_nonzero = p.mask.is_nonzero::<W>();
    // SAFETY: the launch contract, and one thread gets the count.
    unsafe {
        let kept = filter::<N, 8, _>(&p.schedule, p.scratch, is_nonzero, Positions, p.positions);
        kept.pad(u64::MAX, p.positions);
        if let Some(count) = kept.count() {
            store_count(p.count, p.positions.width, count, (p.schedule.capacity(), p.overflow));
        }
    }
}
