//! The sort of a list of indices, for operations that must bring equal or nearby ones together.

use cumat_kernels::index::Index;
use cumat_kernels::key::KeyOrder;

use super::long::LongSort;
use super::{RowSort, plan};
use crate::base::Region;
use crate::runtime::Steps;

/// A list in ascending order, in scratch memory.
pub(crate) struct Sorted {
    /// The positions, as `u32`s.
    pub order: Index,
    /// Their entries. Those out of range stay so, but may have other values.
    pub keys: Index,
}

/// Sorts the `len` positions of `entries` by at least the highest `bits` that an entry can have.
/// Those out of range count as the limit, and so come last. `len` is not zero.
pub(crate) fn positions(steps: &mut Steps, entries: Index, len: u32, bits: u32) -> Sorted {
    sort(steps, entries, len, bits, None)
}

/// Like [`positions`] by all bits, with a row of 4-byte items in place of the positions, if the sort can
/// carry those.
pub(crate) fn carrying(steps: &mut Steps, entries: Index, payload: Region) -> Option<Sorted> {
    let is_long = payload.cols > plan::longest_short_row(steps.card, entries.width);
    (is_long && payload.item_bytes == 4 && payload.is_dense() && !payload.on_host)
        .then(|| sort(steps, entries, payload.cols as u32, u64::BITS, Some(payload)))
}

fn sort(steps: &mut Steps, entries: Index, len: u32, bits: u32, payload: Option<Region>) -> Sorted {
    let limit = entries.limit.min(u64::MAX >> (64 - 8 * entries.width));
    let dense = Region::dense(entries.address, (1, len.into()), entries.width);
    let src = Region { col_stride: entries.stride, ..dense };
    let is_long = src.cols > plan::longest_short_row(steps.card, entries.width);
    let key_bits = (limit | 1).ilog2() + 1;
    let key_bytes = if is_long && key_bits <= u32::BITS { 4 } else { entries.width };

    let (values, order) = (steps.matrix_like(src, key_bytes), steps.matrix_like(src, 4));
    let sort = RowSort { order: KeyOrder::clamped(limit), src, values, positions: Some(order) };
    steps.scope(|steps| match is_long {
        true => {
            let first_bit = key_bits.saturating_sub(bits);
            let bytes = Some((key_bits - first_bit).div_ceil(u8::BITS));
            // With 2^8, 2^16 or 2^24 rows, the last byte is only for entries that are out of range.
            let may_skip = first_bit == 0 && key_bytes == 4 && key_bits % u8::BITS == 1;
            LongSort { sort, first_bit, bytes, may_skip, payload }.run(steps);
        }
        false => plan::rows(steps, &sort),
    });
    let list = |Region { address, item_bytes: width, .. }, limit| Index {
        address,
        stride: width,
        limit,
        width,
    };
    Sorted { order: list(order, u64::MAX), keys: list(values, entries.limit) }
}
