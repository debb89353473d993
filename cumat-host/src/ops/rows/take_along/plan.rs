//! Gather of elements on a GPU.

use cumat_kernels::take_along::{ITEMS_PER_THREAD, TakeParams, take_along};

use super::Take;
use crate::base::Region;
use crate::driver::LaunchShape;
use crate::ops::copy::method::access_width;
use crate::ops::copy::plan::threads;
use crate::ops::copy::tiling;
use crate::runtime::Steps;

pub(crate) fn take(steps: &mut Steps, take: &Take) {
    let Take { src, entries, limit, dst } = *take;
    // Neighbouring threads write neighbouring items.
    let is_turned = !dst.has_dense_rows();
    let [row_starts, entries, dst] =
        [Region { col_stride: 0, ..src }, entries, dst].map(|it| it.t_if(is_turned));
    let (threads, note) = (threads(steps.card), steps.take_screen(take.entries).note);
    let tiling = tiling::flat((dst.rows, dst.cols), threads * ITEMS_PER_THREAD as u32);
    let params = TakeParams {
        src: row_starts.as_lines(),
        entry_stride: src.col_stride,
        entries: entries.as_lines(),
        entry_width: entries.item_bytes,
        limit,
        dst: dst.as_lines(),
        tiling,
        item_bytes: dst.item_bytes,
        note,
        position_steps: if is_turned { [1, dst.rows] } else { [dst.cols, 1] },
    };
    let kernel = &take_along[access_width(src.address | dst.address | dst.item_bytes)];
    steps.launch(kernel, LaunchShape { blocks: tiling.tiles(), threads, shared_bytes: 0 }, &params);
}
