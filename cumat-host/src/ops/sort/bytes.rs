//! Keys of one byte on a GPU. They are widened to two, whose kernels then serve them.

use cumat_kernels::key::KeyOrder;

use crate::base::Region;
use crate::base::number::ElementType::{I8, I16, U8, U16};
use crate::ops::copy::cast::Conversion;
use crate::ops::copy::cast::plan::cast;
use crate::runtime::Steps;

/// Runs `plan` with an order, keys and a destination for keys that are at least two bytes wide. A result
/// that is all ones, as padding is, stays so.
pub(super) fn with_wide_keys(
    steps: &mut Steps,
    (order, keys, values): (KeyOrder, Region, Option<Region>),
    plan: impl FnOnce(&mut Steps, KeyOrder, Region, Option<Region>),
) {
    if keys.item_bytes > 1 {
        return plan(steps, order, keys, values);
    }
    let (narrow, wide) = if order.is_signed() { (I8, I16) } else { (U8, U16) };
    let wide_keys = steps.matrix_like(keys, wide.bytes());
    let wide_values = values.map(|it| steps.matrix_like(it, wide.bytes()));
    if !keys.is_empty() {
        cast(steps, Conversion::saturating((narrow, wide), keys, wide_keys));
    }
    steps.scope(|steps| plan(steps, order.for_type(wide), wide_keys, wide_values));
    if let Some((src, dst)) = wide_values.zip(values).filter(|(_, dst)| !dst.is_empty()) {
        cast(steps, Conversion::saturating((wide, narrow), src, dst));
    }
}
