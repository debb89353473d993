//! Making offsets on a GPU.

use cumat_kernels::ragged::*;
use cumat_kernels::scan::Method;

use crate::base::{Region, Rule};
use crate::ops::scan;
use crate::runtime::Steps;

/// Writes the dense row of offsets `dst`, in one launch. Entries that are offsets must keep any `ascent`.
pub(crate) fn offsets(steps: &mut Steps, terms: &Terms, ascent: Option<Rule>, dst: Region) {
    let (schedule, grid) = scan::plan::schedule(steps, dst, (true, false), OffsetsParams::sizes());
    let params = OffsetsParams {
        terms: *terms,
        dst: dst.address,
        bags: dst.cols - 1,
        schedule,
        descent: steps.note(ascent),
        checks: steps.take_checks(),
    };
    let is_long = matches!(schedule.method(), Method::Long);
    steps.launch(if is_long { &bag_offsets_long } else { &bag_offsets_short }, grid, &params);
}
