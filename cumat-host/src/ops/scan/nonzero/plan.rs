//! The positions that are not zero, on a GPU.

use cumat_kernels::nonzero::count::{self, CountParams, count_nonzero};
use cumat_kernels::nonzero::{self as kernels, ITEMS_PER_THREAD, Mask, NonzeroParams};

use super::Nonzero;
use crate::base::Region;
use crate::driver::{Card, LaunchShape};
use crate::ops::scan::filter;
use crate::runtime::Steps;

pub(crate) fn nonzero(steps: &mut Steps, job: &Nonzero) {
    let Nonzero { items, positions, count, room, .. } = *job;
    steps.scope(|steps| {
        let (schedule, scratch, grid) =
            filter::plan(steps, items.cols, positions.cols, ITEMS_PER_THREAD);
        let (mask, positions, overflow) = (job.mask(), job.places(), steps.note(room));
        let params = NonzeroParams { mask, schedule, scratch, positions, count, overflow };
        steps.launch(&kernels::nonzero[items.item_bytes], grid, &params);
    });
}

/// The grid that counts `len` items, which are not none.
pub(super) fn count_grid(card: &Card, len: u64) -> LaunchShape {
    let threads = card.tuned(256, 64);
    // Enough to fill the GPU, with few counts for the host to read.
    let most_blocks = card.sms * card.tuned(5, 1);
    let blocks = len.div_ceil((threads * ITEMS_PER_THREAD).into()).min(most_blocks);
    LaunchShape { blocks, threads, shared_bytes: count::SHARED_BYTES }
}

/// Each block of the [`count_grid`] leaves a `u64` at `counts`.
pub(super) fn count(steps: &mut Steps, items: Region, magnitude: u64, counts: u64) {
    let kernel = &count_nonzero[items.item_bytes];
    let (mask, len) = (Mask { items: items.as_lines(), magnitude }, items.cols);
    steps.launch(kernel, count_grid(steps.card, len), &CountParams { mask, len, counts });
}
