//! The offsets that cut lines into bags.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::algorithm::{Global, Memory, Ptr};
use crate::raw::intrinsics::index_1d;
use crate::raw::note::Note;

/// Bags over a list of known length. Bag `i` is from offset `i` to offset `i + 1`.
///
/// The list is so cut into *segments*: what lies before the first bag, each bag, and what lies after the last.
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
    /// Offset `number`, which is at most `bags`, in a kernel.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn get(&self, number: u64) -> u64 {
        // SAFETY: there is one more offset than there are bags.
        unsafe { Global::read(Ptr::new(self.address + 8 * number)) }
    }

    /// Reports the last offset if it is past the end of the list. Every thread of a kernel makes this call.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn check_end(&self, past_end: Note) {
        if past_end.is_wanted() & (index_1d() == 0) {
            // SAFETY: the caller vouches for the offsets and the note.
            unsafe {
                let end = self.get(self.bags);
                if end > self.len {
                    past_end.report(0, end);
                }
            }
        }
    }

    /// Where a bag begins, and its length once it has been cut. One that does not exist is empty.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn bag(&self, number: u64) -> (u64, u64) {
        // SAFETY: neither number is above `bags`.
        let (begin, end) = unsafe {
            (self.get(number.min(self.bags)), self.get(number.saturating_add(1).min(self.bags)))
        };
        (begin, end.min(self.len).saturating_sub(begin))
    }

    /// How many segments there are.
    #[inline(always)]
    pub const fn segments(&self) -> u64 {
        self.bags + 2
    }

    /// Where a segment ends. Any number will do. If `is_reversed`, both segments and positions count from the end.
    ///
    /// # Safety
    /// The offsets exist in memory of the kind `M`, and nothing writes them meanwhile.
    #[inline(always)]
    pub unsafe fn end_of<M: Memory>(&self, segment: u64, is_reversed: bool) -> u64 {
        if segment > self.bags {
            return self.len;
        }
        let number = if is_reversed { self.bags - segment } else { segment };
        // SAFETY: there is one more offset than there are bags.
        let offset = unsafe { M::read(Ptr::<u64>::new(self.address + 8 * number)) }.min(self.len);
        if is_reversed { self.len - offset } else { offset }
    }

    /// The positions of a segment.
    ///
    /// # Safety
    /// As for [`Offsets::end_of`].
    #[inline(always)]
    pub unsafe fn segment<M: Memory>(&self, segment: u64, is_reversed: bool) -> Range<u64> {
        // SAFETY: the caller vouches for the offsets.
        let end_of = inlined!(|segment| unsafe { self.end_of::<M>(segment, is_reversed) });
        (if segment == 0 { 0 } else { end_of(segment - 1) })..end_of(segment)
    }

    /// The number of the bag that a segment is, if any.
    #[inline(always)]
    pub fn bag_of_segment(&self, segment: u64) -> Option<u64> {
        Some(segment.wrapping_sub(1)).filter(|&bag| bag < self.bags)
    }
}
