//! Gather and scatter of elements on a GPU.

use cumat_kernels::copy::missing::Filler;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::scatter_along::{self, ScatterAlongParams, shared_table};
use cumat_kernels::take_along::{ITEMS_PER_THREAD, TakeParams, take_along};

use super::Along;
use crate::base::Region;
use crate::driver::LaunchShape;
use crate::indices::entries_of;
use crate::ops::copy::method::access_width;
use crate::ops::copy::plan::threads;
use crate::ops::copy::tiling;
use crate::ops::rows::row_copy::{self, IndexedRows, RowCopy};
use crate::runtime::Steps;

pub(crate) fn take(steps: &mut Steps, take: &Along, fill: Filler) {
    let Along { table: src, entries, limit, items: dst } = *take;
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
        fill,
    };
    let kernel = &take_along[access_width(src.address | dst.address | dst.item_bytes)];
    steps.launch(kernel, LaunchShape { blocks: tiling.tiles(), threads, shared_bytes: 0 }, &params);
}

/// There is an item to write.
pub(crate) fn scatter(steps: &mut Steps, &Along { table, entries, limit, items }: &Along) {
    let threads = steps.card.tuned(if items.cols > 1024 { 512 } else { 256 }, 32);
    // A block goes through its row's tiles in turn. This many take as long as a scatter of the row alone does.
    let (tile, tiles_per_scatter) =
        (u64::from(threads) * scatter_along::ITEMS_PER_THREAD as u64, 4);
    if items.cols / tile > items.rows * tiles_per_scatter && items.rows < steps.card.sms {
        for row in 0..items.rows {
            let [src, entries, dst] =
                [items, entries, table].map(|it| it.block(row..row + 1, 0..it.cols));
            let dst = IndexedRows::new(dst.t(), entries_of(entries, limit));
            row_copy::plan::copy(steps, &RowCopy::new(IndexedRows::all(src.t()), dst, items.cols));
        }
        return;
    }
    let tile_lines = (tile / items.cols).max(1);
    let params = ScatterAlongParams {
        src: items.as_lines(),
        entries: entries.as_lines(),
        entry_width: entries.item_bytes,
        limit,
        dst: table.as_lines(),
        lines: items.rows,
        items: items.cols,
        tile_lines,
        tile_items: Divisor::new(items.cols.min(tile)),
        item_bytes: items.item_bytes,
        note: steps.take_screen(entries).note,
    };
    let kernel = &scatter_along::scatter_along
        [access_width(table.address | items.address | items.item_bytes)];
    let grid = LaunchShape {
        blocks: items.rows.div_ceil(tile_lines),
        threads,
        shared_bytes: shared_table(threads).1,
    };
    steps.launch(kernel, grid, &params);
}
