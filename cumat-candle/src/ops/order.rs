//! Sorting, and taking the start of a sort.

use candle_core::{D, Tensor};
use cumat::Direction;

use super::check_fits_u32;
use crate::bridge::{Computed, Lent, Number, Output, Partial, Queue, for_dtype, lines};
use crate::error::{Result, refuse};

/// The first `k` values of each line's stable sort, and their positions.
pub(crate) fn first(
    method: &'static str,
    keys: &Tensor,
    k: usize,
    dim: usize,
    direction: Direction,
) -> Result<(Tensor, Tensor)> {
    let len = keys.dims()[dim];
    if k > len {
        refuse!("k is {k}, but dimension {dim} of {:?} has only {len} elements", keys.dims());
    }
    check_fits_u32("elements along the dimension", len)?;
    if lines::is_in_the_middle(keys.dims(), dim) {
        let moved = keys.transpose(dim, D::Minus1)?;
        let (values, positions) = first(method, &moved, k, keys.rank() - 1, direction)?;
        let move_back = |result: Tensor| lines::contiguous(&result.transpose(dim, D::Minus1)?);
        return Ok((move_back(values)?, move_back(positions)?));
    }
    let (values, positions) =
        for_dtype!(T = keys.dtype(), numbers, select::<T>(keys, k, dim, direction))?;
    if !keys.track_op() {
        return Ok((values.constant(), positions));
    }
    // The caller may change its own positions in place before the backward pass.
    let (kept, dims) = (positions.copy()?, keys.dims().to_vec());
    let backward = move |gradient: &Tensor| {
        let put = for_dtype!(T = gradient.dtype(), floats, put::<T>(gradient, &kept, &dims, dim))?;
        put.function_of(method, Partial::unsupported(gradient), None)
    };
    Ok((values.function_of(method, Partial::new(keys, backward), None)?, positions))
}

fn select<T: Number>(
    keys: &Tensor,
    k: usize,
    dim: usize,
    direction: Direction,
) -> Result<(Computed, Tensor)> {
    let (queue, mut dims) = (Queue::of(keys.device())?, keys.dims().to_vec());
    dims[dim] = k;
    let mut values = Output::<T>::new(&queue, &dims)?;
    let mut positions = Output::<u32>::new(&queue, &dims)?;
    let operands = (Lent::<T>::along(keys, dim), values.along(dim), positions.along(dim));
    queue.lend(operands, |(keys, mut values, mut positions)| match k == keys.ncols() {
        true => keys.argsort_into(direction, &mut values, &mut positions),
        false => keys.top_k_into(direction, &mut values, &mut positions),
    })?;
    Ok((values.finish(), positions.finish().constant()))
}

/// Zeros of `dims`, with each of `values` at its position along `dim`.
fn put<T: Number>(
    values: &Tensor,
    positions: &Tensor,
    dims: &[usize],
    dim: usize,
) -> Result<Computed> {
    let queue = Queue::of(values.device())?;
    let mut result = Output::<T>::new(&queue, dims)?;
    let operands =
        (Lent::<T>::along(values, dim), Lent::<u32>::along(positions, dim), result.along(dim));
    queue.lend(operands, |(values, positions, mut result)| {
        result.fill(T::zeroed())?;
        result.scatter_along_rows(&positions.lenient(), &values)
    })?;
    Ok(result.finish())
}
