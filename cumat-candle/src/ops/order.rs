//! Sorting, and taking the start of a sort.

use candle_core::{D, DType, Tensor};
use cumat::{Direction, Lenient};

use super::check_fits_u32;
use crate::bridge::{Computed, Number, Output, Partial, Queue, for_dtype, lines};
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
    queue.read::<T, _>(keys, dim, |keys| {
        let (values, positions) = (&mut *values.lines(dim)?, &mut *positions.lines(dim)?);
        if k == keys.ncols() {
            Ok(keys.argsort_into(direction, values, positions)?)
        } else {
            Ok(keys.top_k_into(direction, values, positions)?)
        }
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
    let mut result = Output::<T>::new(&queue, &[lines::product(dims), 1])?;
    result.lines(1)?.fill(T::zeroed())?;
    if values.elem_count() > 0 {
        let places = queue.copy_row::<i64>(&flat_positions(positions, dims, dim)?)?;
        queue.read::<T, _>(&lines::flat(&values.detach())?, 0, |values| {
            Ok(result.lines(1)?.scatter_rows(&Lenient::new(&places)?, &values.t())?)
        })?;
    }
    Ok(result.finish().reshape(dims))
}

/// Where positions along `dim` lie among all elements of a contiguous tensor of `dims`.
fn flat_positions(positions: &Tensor, dims: &[usize], dim: usize) -> Result<Tensor> {
    let ((outer, inner), device) = (lines::around(dims, dim), positions.device());
    lines::check_candle_can_count(device, positions.elem_count())?;
    let starts = (0..outer * inner).map(|it| (it / inner * dims[dim] * inner + it % inner) as i64);
    let starts = Tensor::from_iter(starts, device)?.reshape((outer, 1, inner))?;
    let positions = positions.to_dtype(DType::I64)?.reshape((outer, (), inner))?;
    Ok(positions.broadcast_mul(&Tensor::new(inner as i64, device)?)?.broadcast_add(&starts)?)
}
