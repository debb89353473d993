//! Transposing copies that move whole words.

use cumat_kernels::copy::transpose_words::*;
use cumat_kernels::tiling::Tiling;

use super::method::sector_lead;
use crate::base::Region;
use crate::driver::{Card, LaunchShape};
use crate::runtime::Steps;

/// Whether these kernels are faster than a tile of single items. `src` has dense columns, and `dst`
/// dense rows.
pub(super) fn suits(card: &Card, src: Region, dst: Region) -> bool {
    // With fewer, most of a tile would be empty. Whole words gain less, and so need fuller tiles.
    let (column_bytes, items) =
        card.tuned((64, if dst.item_bytes == 4 { 128 } else { 64 }), (9, 9));
    !(src.on_host || dst.on_host)
        && dst.item_bytes <= 4
        && dst.rows * dst.item_bytes >= column_bytes
        && dst.cols >= items
}

/// Copies between regions that it [`suits`].
pub(super) fn copy(steps: &mut Steps, src: Region, dst: Region) {
    let (width, lead) = (dst.item_bytes, sector_lead(dst));
    // A column that may start within a word leaves a word less for a tile's lines.
    let has_words = src.t().row_address_bits().is_multiple_of(4);
    let tile_lines = (ROW_BYTES - if has_words { 0 } else { 4 }) / width as u32;
    let slots = dst.cols + lead;
    let tiling = Tiling::new((slots, dst.rows), (TILE_ITEMS, tile_lines));
    let params = TransposeParams {
        src: src.as_lines(),
        dst: dst.as_lines(),
        lines: dst.rows,
        items: dst.cols,
        tiling,
        lead: lead as u32,
        padding: 0,
    };
    let grid = LaunchShape {
        blocks: tiling.tiles(),
        threads: THREADS,
        shared_bytes: shared_bytes(width as u32),
    };
    steps.launch(&transpose_words[width], grid, &params);
}
