//! The distinct values of a tensor.

use candle_core::Tensor;

use super::check_fits_u32;
use crate::bridge::{Lent, Number, Output, Partial, Queue, for_dtype, lines};
use crate::error::Result;

/// What [`unique`](crate::CumatOps::unique) finds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unique {
    /// The distinct values in ascending order, in one dimension.
    pub values: Tensor,
    /// For each element, the position of its value in `values`. It has the input's shape.
    pub inverse: Tensor,
    /// How often each of `values` occurs.
    pub counts: Tensor,
}

pub(crate) fn unique(keys: &Tensor) -> Result<Unique> {
    check_fits_u32("elements", lines::product(keys.dims()))?;
    for_dtype!(T = keys.dtype(), numbers, find::<T>(keys))
}

fn find<T: Number>(keys: &Tensor) -> Result<Unique> {
    let (queue, flat) = (Queue::of(keys.device())?, lines::flat(&keys.detach())?);
    let (room, mut inverse) = (flat.elem_count(), Output::<u32>::new(&queue, flat.dims())?);
    // Room for the most that there can be. Their number follows the counts.
    let (mut values, mut counts) =
        (Output::<T>::new(&queue, &[room])?, Output::<u32>::new(&queue, &[room + 1])?);
    let operands = (Lent::<T>::rows(&flat), values.along(0), inverse.along(0), counts.along(0));
    let len = queue.lend(operands, |(keys, mut values, inverse, counts)| {
        let (counts, mut len) = counts.split_at_col_mut(room)?;
        keys.unique_into(&mut values, &mut len, Some(inverse), Some(counts))?;
        Ok(len.to_vec()?[0] as usize)
    })?;
    Ok(Unique {
        values: values.trimmed(&queue, len)?.function_of(
            "unique",
            Partial::unsupported(keys),
            None,
        )?,
        inverse: inverse.finish().reshape(keys.dims()).constant(),
        counts: counts.trimmed(&queue, len)?.constant(),
    })
}
