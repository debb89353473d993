//! What every kernel that is built on `cumat_device::algorithm::bags` is launched with.

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::bags::Schedule;

use crate::check::Note;

/// The parameters of a kernel over bags, with operands of its own.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct BagParams<O> {
    /// What it reads and writes. They are whole `u64`s.
    pub operands: O,
    /// Which threads do that.
    pub schedule: Schedule,
    /// Receives the last offset, if that is past the last line.
    pub past_end: Note,
}

// SAFETY: each field is.
unsafe impl<O: Zeroable> Zeroable for BagParams<O> {}
// SAFETY: each field is, and `schedule` asserts that the operands leave no padding.
unsafe impl<O: Pod> Pod for BagParams<O> {}

impl<O> BagParams<O> {
    /// The schedule, after a check of the bags' end. Every thread of the grid must make this call.
    #[inline(always)]
    pub(crate) unsafe fn schedule(&self) -> &Schedule {
        const { assert!(size_of::<O>().is_multiple_of(8) && align_of::<O>() <= 8) };
        // SAFETY: the launch contract.
        unsafe { self.schedule.offsets().check_end(self.past_end) };
        &self.schedule
    }
}

/// The lines that a thread of a stream loads at once. More take registers, and measured no faster.
pub(crate) const STREAM_LINES: usize = 4;
