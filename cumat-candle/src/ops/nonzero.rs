//! The coordinates of the elements that are not zero.

use candle_core::Tensor;

use super::check_fits_u32;
use crate::bridge::{Lent, Output, Queue, for_dtype, lines};
use crate::error::Result;

pub(crate) fn nonzero(mask: &Tensor) -> Result<Tensor> {
    check_fits_u32("elements", lines::product(mask.dims()))?;
    let (queue, flat) = (Queue::of(mask.device())?, lines::flat(&mask.detach())?);
    let positions = for_dtype!(T = mask.dtype(), numbers and u8, {
        queue.lend(Lent::<T>::rows(&flat), |mask| mask.nonzero::<u32>())
    })?;
    let dims = [positions.len(), mask.rank()];
    if dims.contains(&0) {
        return Ok(Output::<u32>::new(&queue, &dims)?.finish().constant());
    }
    let column = Output::copy_of(&queue, positions.view())?.reshape(&[dims[0], 1]).constant();
    if mask.rank() == 1 { Ok(column) } else { coordinates(&column, mask.dims()) }
}

/// Turns a column of positions among all elements of `dims` into a row of coordinates for each.
fn coordinates(positions: &Tensor, dims: &[usize]) -> Result<Tensor> {
    let device = positions.device();
    lines::check_candle_can_count(device, positions.elem_count() * dims.len())?;
    let strides = (0..dims.len()).map(|dim| lines::around(dims, dim).1 as u32);
    let lens = Tensor::from_iter(dims.iter().map(|&len| len as u32), device)?;
    let steps = positions.broadcast_div(&Tensor::from_iter(strides, device)?)?;
    // candle has no remainder.
    Ok(steps.sub(&steps.broadcast_div(&lens)?.broadcast_mul(&lens)?)?)
}
