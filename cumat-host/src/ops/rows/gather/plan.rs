//! Chooses how gathered rows travel, and fills those that are missing.

use cumat_kernels::copy::missing::Filler;

use crate::ops::copy;
use crate::ops::rows::columns;
use crate::ops::rows::gather_or;
use crate::ops::rows::row_copy::{self, RowCopy};
use crate::runtime::Steps;

/// Only the source has an index. Rows whose entry is out of range get `fill`, or else zeros.
pub(crate) fn gather(steps: &mut Steps, rows: &RowCopy, fill: Option<Filler>) {
    let RowCopy { src, dst, cast, .. } = *rows;
    if rows.is_fetch() || cast.is_none() && src.region.on_host && rows.has_dense_rows() {
        row_copy::plan::copy(steps, rows);
    } else if cast.is_none() && columns::plan::suits(src.region.t(), dst.region.t()) {
        columns::plan::gather(steps, src.region.t(), src.index, dst.region.t());
    } else {
        copy::plan::gather(steps, cast, src.region, src.index, dst.region);
    }
    if let Some(value) = fill {
        gather_or::plan::fill_missing(steps, src.index, value, dst.region);
    }
}
