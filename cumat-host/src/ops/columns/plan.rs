//! Gather of the columns of a row-major matrix, on a GPU.

use cumat_kernels::columns::{ColumnsParams, bands, gather_columns};
use cumat_kernels::divisor::Divisor;
use cumat_kernels::index::Index;

use crate::base::Region;
use crate::driver::LaunchShape;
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
    };
    let grid = LaunchShape {
        blocks: (band_lines * dst.cols).div_ceil(threads.into()),
        threads,
        shared_bytes: 0,
    };
    steps.launch(&gather_columns[dst.item_bytes], grid, &params);
}
