//! The sorted list whose runs are reduced.

use bytemuck::Pod;

use super::block::LINE_BITS;
use crate::algorithm::{Memory, Ptr};

/// The key of an entry that is skipped. All others are lower: no memory has this many lines.
pub const NO_KEY: u64 = u64::MAX >> LINE_BITS;

/// One member of a [`List`].
#[derive(Clone, Copy, Debug)]
pub struct Entry<W> {
    /// Its line of the destination, or [`NO_KEY`].
    pub key: u64,
    /// Its line of the source.
    pub line: u32,
    /// What goes with each value of that line.
    pub weight: W,
}

/// Entries in which equal keys are adjacent, apart from [`NO_KEY`].
pub trait List: Copy {
    /// Any plain value, or `()`.
    type Weight: Pod;

    /// The entries at some positions, loaded together.
    ///
    /// # Safety
    /// The list has those positions, in memory of the kind `M`, and nothing writes them meanwhile.
    unsafe fn entries<M: Memory, const K: usize>(
        &self,
        positions: [u64; K],
    ) -> [Entry<Self::Weight>; K];
}

/// At most 2^32 keys with no gaps. Each goes with the line of the source that has its position.
impl List for Ptr<u64> {
    type Weight = ();

    #[inline(always)]
    unsafe fn entries<M: Memory, const K: usize>(&self, positions: [u64; K]) -> [Entry<()>; K] {
        positions.map(inlined!(|position: u64| {
            // SAFETY: the caller vouches for the position.
            let key = unsafe { M::read(self.byte_add(8 * position)) };
            Entry { key, line: position as u32, weight: () }
        }))
    }
}
