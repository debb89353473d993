//! The coordinates of the elements that are not zero.

use candle_core::Tensor;
use cumat::MaskElement;

use super::check_fits_u32;
use crate::bridge::{Computed, Lent, Native, Output, Queue, for_dtype, lines};
use crate::error::Result;

pub(crate) fn nonzero(mask: &Tensor) -> Result<Tensor> {
    check_fits_u32("elements", lines::product(mask.dims()))?;
    let (queue, flat) = (Queue::of(mask.device())?, lines::flat(&mask.detach())?);
    let (positions, len) =
        for_dtype!(T = mask.dtype(), numbers and u8, positions::<T>(&queue, &flat))?;
    let dims = [len, mask.rank()];
    if dims.contains(&0) {
        return Ok(Output::<u32>::new(&queue, &dims)?.finish().constant());
    }
    let column = positions.reshape(&[len, 1]).constant();
    if mask.rank() == 1 { Ok(column) } else { coordinates(&column, mask.dims()) }
}

/// Those among all elements of a flat mask, and their number.
fn positions<T: Native + MaskElement>(queue: &Queue, mask: &Tensor) -> Result<(Computed, usize)> {
    let room = mask.elem_count();
    if room >= Output::<u32>::SMALL {
        let positions = queue.lend(Lent::<T>::rows(mask), |mask| mask.nonzero::<u32>())?;
        return Ok((Output::copy_of(queue, positions.view())?, positions.len()));
    }
    let mut both = Output::<u32>::new(queue, &[room + 1])?;
    let len = queue.lend((Lent::<T>::rows(mask), both.along(0)), |(mask, both)| {
        let (mut positions, mut len) = both.split_at_col_mut(room)?;
        mask.nonzero_into(&mut positions, &mut len)?;
        Ok(len.to_vec()?[0] as usize)
    })?;
    Ok((both.trimmed(queue, len)?, len))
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
