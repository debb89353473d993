//! How a kernel tells the host of bad input, which only the device has seen.

use bytemuck::{Pod, Zeroable};

use super::intrinsics::{atomic_max, load_relaxed};

/// The bits of a value that one word holds. The rest hold its position.
const PART_BITS: u32 = 22;

/// Later positions count as the one before this.
const POSITIONS: u64 = u64::MAX >> PART_BITS;

/// A few words of mapped host memory, zero at launch, that keep the bad value with the lowest position.
///
/// Each word has a part of the value, under bits that are the larger the lower its position is. So an
/// atomic maximum of each settles a race with no lock, and in the same way on every run.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Note {
    /// Where the words are, or zero if the caller accepts bad values.
    pub address: u64,
}

impl Note {
    /// It takes no report.
    pub const NONE: Self = Self { address: 0 };

    /// How many `u64`s a note has.
    pub const WORDS: usize = 3;

    /// Whether it takes reports.
    #[inline(always)]
    pub fn is_wanted(self) -> bool {
        self.address != 0
    }

    /// Keeps a bad value, unless there is one from an earlier position.
    ///
    /// # Safety
    /// The note is [`Note::NONE`], or its words are live and are accessed only atomically.
    #[inline(always)]
    pub unsafe fn report(self, position: u64, value: u64) {
        let rank = (POSITIONS - position.min(POSITIONS - 1)) << PART_BITS;
        // SAFETY: the caller vouches for the words. The load spares most threads the slow atomics.
        unsafe {
            if self.is_wanted() && load_relaxed(self.address) < rank {
                for word in 0..Self::WORDS as u32 {
                    let part = value >> (word * PART_BITS) & ((1 << PART_BITS) - 1);
                    atomic_max(self.address + 8 * u64::from(word), rank | part);
                }
            }
        }
    }

    /// The position and the value in words that are not all zero, unless they are only partly written.
    pub fn decode(words: [u64; Self::WORDS]) -> Option<(u64, u64)> {
        let rank = words[0] >> PART_BITS;
        let parts = words.iter().rev().map(|word| word & ((1 << PART_BITS) - 1));
        let value = parts.fold(0, |high, part| high << PART_BITS | part);
        words.iter().all(|word| word >> PART_BITS == rank).then_some((POSITIONS - rank, value))
    }
}
