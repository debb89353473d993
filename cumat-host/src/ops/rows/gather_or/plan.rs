//! Filling the rows that a gather found no source for, on a GPU.

use cumat_kernels::WARP;
use cumat_kernels::copy::missing::{self as kernels, Filler, MissingParams};
use cumat_kernels::index::Index;
use cumat_kernels::tiling::Tiling;

use crate::base::Region;
use crate::driver::LaunchShape;
use crate::ops::copy::method::access_width;
use crate::ops::copy::plan::threads;
use crate::runtime::Steps;

/// The most slots of a row that one warp takes. With more, a few long rows would leave the GPU idle;
/// with fewer, more warps would read each index.
const TILE_SLOTS: u64 = 128;

/// `index` has an entry for each row of `dst`.
pub(crate) fn fill_missing(steps: &mut Steps, index: Index, fill: Filler, dst: Region) {
    let is_along_rows = dst.has_dense_rows();
    // A pattern can be cut anywhere, so along a row a slot is one store, as wide as can be.
    let slots = if fill.address == 0 && is_along_rows {
        let width = access_width(dst.row_address_bits() | dst.row_bytes());
        Region { cols: dst.row_bytes() / width, col_stride: width, item_bytes: width, ..dst }
    } else {
        dst
    };
    let tile_slots = slots.cols.min(steps.card.tuned(TILE_SLOTS, 5)) as u32;
    let tiling = Tiling::new((slots.rows, slots.cols), (WARP, tile_slots));
    // Neighbouring lanes write neighbouring slots, which in a column are those of different rows.
    let lanes = if is_along_rows { tile_slots.next_power_of_two().min(WARP) } else { 1 };
    let params = MissingParams {
        index,
        dst: slots.as_lines(),
        tiling,
        slot_bytes: slots.item_bytes,
        fill,
        lanes_log2: lanes.ilog2().into(),
    };
    let threads = threads(steps.card);
    let blocks = tiling.tiles().div_ceil((threads / WARP).into());
    let kernel = &kernels::fill_missing[access_width(slots.address | slots.item_bytes)];
    steps.launch(kernel, LaunchShape { blocks, threads, shared_bytes: 0 }, &params);
}
