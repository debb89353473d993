//! Copies of rows with an index on either side.

use cumat_kernels::index::Index;

use super::RowCopy;
use crate::indices::cpu::entry;
use crate::ops::copy::cpu::gather;
use crate::runtime::host::{TASK_BYTES, for_each_block, threads};

/// Each task owns some rows of the destination, and goes through all positions in turn. So the last
/// of equal destinations wins.
pub(crate) unsafe fn copy(RowCopy { src, dst, len, .. }: &RowCopy) {
    let (rows, cols) = (dst.region.rows, dst.region.cols);
    let tasks = match len.saturating_mul(dst.region.row_bytes()) {
        ..=TASK_BYTES => 1,
        _ => threads::count(),
    };
    for_each_block(dst.region.blocks((rows.div_ceil(tasks), cols)), |owned, cols| {
        for position in 0..*len {
            // SAFETY: the CPU contract; both entries are checked.
            unsafe {
                let to = entry(&dst.index, position);
                if to < dst.index.limit && owned.contains(&to) {
                    let from = entry(&src.index, position);
                    let row_or_zeros =
                        Index { limit: (from < src.index.limit).into(), ..Index::IDENTITY };
                    let from = from * row_or_zeros.limit;
                    let src = src.region.block(from..from + 1, cols.clone());
                    gather(src, &row_or_zeros, dst.region.block(to..to + 1, cols.clone()));
                }
            }
        }
    });
}
