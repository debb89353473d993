//! Concat and split of thin parts.

use cumat_kernels::copy::concat::{
    self as kernels, Band, ConcatHeader, LINE_STEP, lines_per_thread,
};
use cumat_kernels::divisor::Divisor;

use crate::base::Region;
use crate::driver::{Card, LaunchShape};
use crate::ops::copy::method::access_width;
use crate::ops::copy::plan::threads;
use crate::ops::pack::parts::{Table, TableLaunch};

/// Parts are thin if their rows are shorter than this on average. Above it, single-byte accesses
/// cost more than the sectors that parts share.
fn thin_bytes(card: &Card) -> u64 {
    card.tuned(1024, 64)
}

/// For `parts` that lie side by side in `whole`. `None` unless they are tall and all rows are
/// dense; the pack kernels take the rest.
pub(crate) fn concat(
    card: &Card,
    parts: impl Iterator<Item = Region> + Clone,
    whole: Region,
    split: bool,
) -> Option<TableLaunch<ConcatHeader>> {
    if !whole.has_dense_rows() || whole.rows < LINE_STEP {
        return None;
    }
    let (mut count, mut bits) = (0, whole.row_address_bits());
    for part in parts.clone() {
        if !part.has_dense_rows() {
            return None;
        }
        count += 1;
        bits |= part.row_address_bits() | part.row_bytes();
    }
    let (width, threads) = (access_width(bits), threads(card));
    let band_lines = LINE_STEP * lines_per_thread(width as usize) as u64;
    // With wide accesses and lines for every thread, this is the faster way for wide parts too.
    let is_thin = whole.row_bytes() / count < thin_bytes(card);
    if count == 1 || !(is_thin || width >= 4 && whole.rows >= band_lines) {
        return None;
    }

    let (mut table, mut offset) = (Table::new(), 0);
    for part in parts {
        table.push(Band { offset, address: part.address, line_stride: part.row_stride });
        offset += part.row_bytes();
    }

    let slots = whole.row_bytes() / width;
    let bands = whole.rows.div_ceil(band_lines);
    let blocks = (bands * LINE_STEP * slots).div_ceil(threads.into());
    let header = ConcatHeader {
        address: whole.address,
        line_stride: whole.row_stride,
        lines: whole.rows,
        slots: Divisor::new(slots),
        split: split.into(),
    };
    let kernel = &kernels::concat[width];
    Some(table.launch(kernel, LaunchShape { blocks, threads, shared_bytes: 0 }, header))
}
