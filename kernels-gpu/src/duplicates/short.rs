//! The superseded lines of one tile of a short list, which its block finds by reading the rest.

use cumat_device::raw::intrinsics::{block_dim_x, sync_threads, thread_idx_x};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};

use super::TileKeys;
use crate::index::Index;

/// Entries that a thread loads at once.
const BATCH: usize = 8;

/// Shared memory for the search.
#[derive(Clone, Copy)]
pub struct LaterDuplicates {
    keys: TileKeys,
    /// For each line, not zero if it is superseded.
    marks: SharedSlice<u32>,
    /// The size of it all.
    pub bytes: u32,
}

impl LaterDuplicates {
    /// Room for a tile of `lines`, in a table of this many [slots](TileKeys::new).
    #[inline(always)]
    pub const fn new(lines: u32, slots_log2: u32) -> Self {
        let mut layout = SharedLayout::new();
        let keys = TileKeys::new(&mut layout, lines, slots_log2);
        Self { keys, marks: layout.slice(lines), bytes: layout.bytes() }
    }

    /// Searches for the `lines` entries from `first` among the later of all `len`. It ends with a
    /// block barrier.
    ///
    /// # Safety
    /// The whole block must make this call, once, and have a thread for each line. The entries must
    /// exist.
    #[inline(always)]
    pub(crate) unsafe fn search(self, index: &Index, len: u32, first: u32, lines: u32) {
        let (thread, own) = (thread_idx_x(), TileKeys::own_lines::<BATCH>());
        // SAFETY: `fill` has barriers, which separate clearing the marks from setting them.
        unsafe {
            if thread < lines {
                self.marks.store(thread, 0);
            }
            self.keys.fill::<1>(index, first.into(), lines);
            if thread < lines && self.keys.last_line(self.keys.key(thread)) != Some(thread) {
                self.marks.store_relaxed(thread, 1);
            }
            let mut next = first + lines;
            while next + thread < len {
                // Repeating the last entry does no harm.
                let later = index.entries(next.into(), len - next, own);
                let may_match = later.map(|key| self.keys.may_have(key));
                for i in 0..BATCH {
                    if may_match[i]
                        && let Some(line) = self.keys.last_line(later[i])
                    {
                        self.marks.store_relaxed(line, 1);
                    }
                }
                next += BATCH as u32 * block_dim_x();
            }
            sync_threads();
        }
    }

    /// A line's entry, and whether it is superseded.
    ///
    /// # Safety
    /// The line must be one of those given to [`LaterDuplicates::search`].
    #[inline(always)]
    pub(crate) unsafe fn result(self, line: u32) -> (u64, bool) {
        // SAFETY: both were last written before the search's final barrier.
        unsafe { (self.keys.key(line), self.marks.load(line) != 0) }
    }
}
