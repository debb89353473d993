//! The distinct values of a tensor.

use candle_core::Tensor;
use cumat::Matrix;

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
    let mut inverse = Output::<u32>::new(&queue, flat.dims())?;
    // Room for the most that there can be. The results are copies of the part in use.
    let (room, home) = ((1, flat.elem_count()), &queue.stream);
    let (mut values, mut counts) = (Matrix::<T>::zeros(home, room)?, Matrix::zeros(home, room)?);
    let mut count = Matrix::<u32>::zeros(home, (1, 1))?;
    queue.lend((Lent::<T>::rows(&flat), inverse.along(0)), |(keys, inverse)| {
        keys.unique_into(&mut values, &mut count, Some(inverse), Some(counts.view_mut()))
    })?;
    let len = count.to_vec()?[0] as usize;
    let values = Output::copy_of(&queue, values.cols(..len)?)?.reshape(&[len]);
    Ok(Unique {
        values: values.function_of("unique", Partial::unsupported(keys), None)?,
        inverse: inverse.finish().reshape(keys.dims()).constant(),
        counts: Output::copy_of(&queue, counts.cols(..len)?)?.reshape(&[len]).constant(),
    })
}
