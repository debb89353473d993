//! Finding a block's span of the merge path.

use bytemuck::{Pod, Zeroable};

use super::Schedule;
use crate::raw::search::by_team;
use crate::raw::warp::lane_id;

/// The lanes that search for each end of a span.
pub(super) const CUT_LANES: u32 = 16;

/// Where one span ends and the next begins.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Cut {
    /// The first segment that has not ended before it.
    pub segment: u64,
    /// The first line of that segment.
    pub begin: u64,
    /// The first line after the cut. It is in that segment, unless that is empty.
    pub line: u64,
}

impl Cut {
    /// Whether its segment has lines on both sides.
    #[inline(always)]
    pub fn is_within_a_segment(&self) -> bool {
        self.begin < self.line
    }
}

impl Schedule {
    /// The cut before a span for the lower half of a warp, and the one after it for the upper half.
    ///
    /// # Safety
    /// The whole warp must make this call, and the offsets exist.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    pub(super) unsafe fn cut(&self, span: u32) -> Cut {
        let step = u64::from(span + lane_id() / CUT_LANES) * self.span_steps.get();
        let end_steps = u64::from(self.end_steps);
        // SAFETY: all lanes are here, and any segment has a boundary.
        unsafe {
            let segment = by_team::<CUT_LANES>(
                self.offsets.segments(),
                inlined!(|it: u64| self.boundary(it + 1) + (it + 1) * end_steps <= step),
            );
            let (begin, end) = (self.boundary(segment), self.boundary(segment + 1));
            let is_long = end.saturating_sub(begin) > self.longest_whole;
            let reached = step.saturating_sub(segment * end_steps).min(end.wrapping_sub(1));
            Cut { segment, begin, line: if is_long { reached.max(begin) } else { begin } }
        }
    }

    /// How many spans before `span` have lines of the segment at a cut.
    #[inline(always)]
    pub(super) fn spans_before(&self, span: u32, cut: &Cut) -> u32 {
        let first = self.span_steps.div_rem(cut.begin + cut.segment * u64::from(self.end_steps)).0;
        if cut.is_within_a_segment() { u64::from(span).saturating_sub(first) as u32 } else { 0 }
    }
}
