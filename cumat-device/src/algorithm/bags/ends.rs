//! Where the segments of a stretch end. The block keeps them in shared memory, as short numbers.

use super::Schedule;
use super::span::Stretch;
use crate::raw::intrinsics::{block_dim_x, opaque, sync_threads, thread_idx_x};
use crate::raw::search::bisect;
use crate::raw::shared::SharedSlice;

/// Segments and lines count from the first of the stretch.
#[derive(Clone, Copy)]
pub(super) struct Ends {
    list: SharedSlice<u32>,
    /// How many segments end in the stretch. One more follows them, and has the rest of its lines.
    pub count: u32,
    pub lines: u32,
}

impl Ends {
    /// Fills the list, and ends with a barrier.
    ///
    /// # Safety
    /// The whole block must make this call. The list has the schedule's room, and a barrier has followed any use of it.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    pub unsafe fn load(schedule: &Schedule, list: SharedSlice<u32>, stretch: &Stretch) -> Self {
        // Only offsets that go back can give more ends than there is room for.
        let (count, lines) =
            (stretch.ends.min(schedule.listed_ends - 1), (stretch.end - stretch.line) as u32);
        let mut number = opaque(thread_idx_x());
        // SAFETY: any segment has an end, and each word has one writer.
        unsafe {
            while number <= count {
                let end = if number < count {
                    schedule.end_of(stretch.segment + u64::from(number))
                } else {
                    u64::MAX
                };
                list.store(number, end.saturating_sub(stretch.line).min(lines.into()) as u32);
                number = opaque(number + block_dim_x());
            }
            sync_threads();
        }
        Self { list, count, lines }
    }

    /// # Safety
    /// The number is at most the count.
    #[inline(always)]
    pub unsafe fn of(&self, number: u32) -> u32 {
        // SAFETY: the list has it.
        unsafe { self.list.load(number) }
    }

    /// How many segments have ended at each of some steps, if a line is one step and an end is `end_steps`.
    #[inline(always)]
    pub fn before<const N: usize>(&self, steps: [u32; N], end_steps: u32) -> [u32; N] {
        // SAFETY: the search asks only about counts from one to the whole.
        bisect(
            0,
            self.count + 1,
            inlined!(|i: usize, count: u32| unsafe { self.of(count - 1) } + count * end_steps
                <= steps[i]),
        )
    }
}
