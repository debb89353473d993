//! Finding how far the group at the start of a window reaches, among groups that ascend.

use cumat_device::Params;
use cumat_device::raw::intrinsics::{index_1d, store};
use cumat_device::raw::search::bisect;

use super::{SumParams, uses_windows};

use crate::element::kernels;

kernels! { SumParams, registers = 32:
    window_reach = reach,
}

/// A thread takes a window of level 1, and stores the end of its group as a `u64`. That spares each
/// slot of each level the search.
#[inline(always)]
unsafe fn reach(p: Params<SumParams>) {
    let window = index_1d();
    if window < p.len >> p.fan_log2 {
        // SAFETY: the launch contract; there is a result for each such window.
        unsafe { store(p.reach + 8 * window, p.end_of_group_at(window << p.fan_log2)) };
    }
}

impl SumParams {
    /// The end of the last group that begins at or before `position`, or else of the first. It is zero
    /// for a group that is too short to use windows.
    #[inline(always)]
    pub(super) unsafe fn end_of_group_at(&self, position: u64) -> u64 {
        // SAFETY: the search stays among the groups, of which there is at least one.
        unsafe {
            let [group] = bisect(0, self.groups, |_, it| self.begins.lookup([it])[0] <= position);
            let ([begin], [end]) = (self.begins.lookup([group]), self.ends.lookup([group]));
            if uses_windows(end.saturating_sub(begin), self.fan_log2) { end } else { 0 }
        }
    }
}
