//! The distinct values of a tensor.

use candle_core::Tensor;

use super::check_fits_u32;
use crate::bridge::{Number, Output, Partial, Queue, for_dtype, lines};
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
    let mut inverse = Output::<u32>::new(&queue, flat.dims())?;
    // Room for the most that there can be. The results are copies of the part in use.
    let mut values = Output::<T>::new(&queue, flat.dims())?;
    let mut counts = Output::<u32>::new(&queue, flat.dims())?;
    let mut count = Output::<u32>::new(&queue, &[1])?;
    let (mut values, mut counts, mut count) = (values.lines(0)?, counts.lines(0)?, count.lines(0)?);
    queue.read::<T, _>(&flat, 0, |keys| {
        let mut inverse = inverse.lines(0)?;
        let (inverse, counts) = (Some(inverse.view_mut()), Some(counts.view_mut()));
        Ok(keys.unique_into(&mut *values, &mut *count, inverse, counts)?)
    })?;
    let len = count.to_vec()?[0] as usize;
    let values = Output::copy_of(&queue, values.cols(..len)?)?.reshape(&[len]);
    Ok(Unique {
        values: values.function_of("unique", Partial::unsupported(keys), None)?,
        inverse: inverse.finish().reshape(keys.dims()).constant(),
        counts: Output::copy_of(&queue, counts.cols(..len)?)?.reshape(&[len]).constant(),
    })
}
