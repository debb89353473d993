//! Gather of the columns of a row-major matrix, on a GPU.

use cumat_kernels::VECTOR_BYTES;
use cumat_kernels::columns::banded::{ColumnsParams, bands, gather_columns};
use cumat_kernels::columns::staged::{StagedParams, gather_columns_staged, pitch};
use cumat_kernels::divisor::{Divisor, TileDivisor};
use cumat_kernels::index::Index;
use cumat_kernels::tiling::Tiling;

use crate::base::Region;
use crate::driver::{Card, LaunchShape};
use crate::ops::copy::method::access_width;
use crate::ops::copy::plan::threads;
use crate::runtime::Steps;

/// Whether the items are single accesses, and there are enough rows to share each look-up.
pub(crate) fn suits(src: Region, dst: Region) -> bool {
    let is_one_access =
        access_width(src.address | dst.address | dst.item_bytes | 8) == dst.item_bytes;
    let is_row_major = dst.cols > 1 && src.has_dense_rows() && dst.has_dense_rows();
    is_one_access && is_row_major && dst.rows >= 4
}

/// Column `i` of `dst` gets column `index[i]` of `src`.
pub(crate) fn gather(steps: &mut Steps, src: Region, index: Index, dst: Region) {
    match staged_tiles(steps.card, src, dst) {
        Some(tiling) => staged(steps, src, index, dst, tiling),
        None => banded(steps, src, index, dst),
    }
}

/// There are none unless copying whole rows to shared memory pays.
fn staged_tiles(card: &Card, src: Region, dst: Region) -> Option<Tiling> {
    /// Copying this much of a row costs what one scattered load does.
    const BYTES_PER_LOAD: u64 = 16;

    let (row_bytes, threads) = (src.row_bytes(), u64::from(threads(card)));
    let copy_bytes = pitch(row_bytes) * VECTOR_BYTES;
    let least_items = (row_bytes / BYTES_PER_LOAD).max(threads);
    // The loads of a shorter row fall in a few cache lines anyway.
    let fits = row_bytes >= card.tuned(1024, VECTOR_BYTES)
        && copy_bytes <= card.shared_bytes_per_block.into();
    (fits && dst.cols >= least_items).then(|| {
        // Small tiles let an SM overlap one block's copying with the others' gathering.
        let (blocks, tile_bytes) = (4 * card.sms, card.tuned(12 << 10, 512));
        let lines = (tile_bytes / copy_bytes).min(dst.rows / card.tuned(blocks, 1)).max(1);
        let stretches = (blocks * lines / dst.rows).clamp(1, dst.cols / least_items);
        let stretches = stretches.max(dst.cols.div_ceil(TileDivisor::MAX.into()));
        let items = dst.cols.div_ceil(stretches).next_multiple_of(threads);
        Tiling::new((dst.rows, dst.cols), (lines as u32, items as u32))
    })
}

fn staged(steps: &mut Steps, src: Region, index: Index, dst: Region, tiling: Tiling) {
    let (line_bytes, pitch) = (src.row_bytes(), pitch(src.row_bytes()) as u32);
    let params = StagedParams {
        src: src.as_lines(),
        line_bytes,
        index,
        dst: dst.as_lines(),
        tiling,
        pitch: TileDivisor::new(pitch),
        checks: steps.take_checks(),
    };
    let shared_bytes = tiling.tile_lines() * pitch * VECTOR_BYTES as u32;
    let grid = LaunchShape { blocks: tiling.tiles(), threads: threads(steps.card), shared_bytes };
    steps.launch(&gather_columns_staged[dst.item_bytes], grid, &params);
}

fn banded(steps: &mut Steps, src: Region, index: Index, dst: Region) {
    let (band_lines, threads) =
        (dst.rows.div_ceil(bands(dst.item_bytes as usize) as u64), threads(steps.card));
    let params = ColumnsParams {
        src: src.as_lines(),
        index,
        dst: dst.as_lines(),
        items: Divisor::new(dst.cols),
        band_lines,
        full_bands: dst.rows / band_lines,
        last_lines: dst.rows % band_lines,
        checks: steps.take_checks(),
    };
    let grid = LaunchShape {
        blocks: (band_lines * dst.cols).div_ceil(threads.into()),
        threads,
        shared_bytes: 0,
    };
    steps.launch(&gather_columns[dst.item_bytes], grid, &params);
}
