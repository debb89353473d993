//! Making offsets on a GPU.

use cumat_kernels::ragged::*;

use crate::base::{Region, Rule};
use crate::driver::LaunchShape;
use crate::runtime::Steps;

/// Writes the dense row of offsets `dst`, in one launch. Entries that are offsets must keep any `ascent`.
pub(crate) fn offsets(steps: &mut Steps, terms: &Terms, ascent: Option<Rule>, dst: Region) {
    let threads = steps.card.tuned(256, 32);
    let tiles = dst.cols.div_ceil(u64::from(threads) * OFFSETS_PER_THREAD as u64);
    let look_back = steps.look_back(tiles, steps.card.tuned(OFFSETS_FAN_LOG2, 1), dst.item_bytes);
    let params = OffsetsParams {
        terms: *terms,
        dst: dst.address,
        bags: dst.cols - 1,
        look_back,
        descent: steps.note(ascent),
        checks: steps.take_checks(),
    };
    let grid = LaunchShape { blocks: tiles, threads, shared_bytes: OFFSETS_SHARED_BYTES };
    steps.launch(&bag_offsets, grid, &params);
}
