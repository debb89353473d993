//! Reductions and softmax over bags of adjacent slices.

use candle_core::{DType, Tensor};
use cumat::{Bags, op};

use super::gather::gather;
use crate::bridge::{Indices, Lent, Output, Partial, Queue, for_dtype, lines};
use crate::error::{Result, refuse};

/// How [`reduce_bags`](crate::CumatOps::reduce_bags) makes one slice of each bag's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduce {
    /// Their sum.
    Sum,
    /// Their sum, divided by their number.
    Mean,
    /// Their least elements. The first of equal ones gets the gradient.
    Min,
    /// Their largest elements, likewise.
    Max,
}

const REDUCE: &str = "reduce_bags";

pub(super) fn check_has_slices(tensor: &Tensor) -> Result<()> {
    if tensor.rank() == 0 {
        refuse!("the tensor is a scalar; put what the bags cut along its first dimension");
    }
    Ok(())
}

fn dims_of_results(x: &Tensor, bags: &Bags) -> Vec<usize> {
    [&[bags.len()], &x.dims()[1..]].concat()
}

pub(crate) fn reduce(x: &Tensor, bags: &Bags, how: Reduce) -> Result<Tensor> {
    check_has_slices(x)?;
    let queue = Queue::checked(x.device())?;
    let results = for_dtype!(T = x.dtype(), floats, {
        let mut results = Output::<T>::new(&queue, &dims_of_results(x, bags))?;
        queue.lend((Lent::<T>::along(x, 0), results.along(0)), |(x, dst)| {
            let (x, dst) = (x.t(), &mut dst.t_mut());
            match how {
                Reduce::Sum => x.reduce_into(bags, op::Sum, dst),
                Reduce::Mean => x.reduce_into(bags, op::Mean, dst),
                Reduce::Min => x.reduce_into(bags, op::Min, dst),
                Reduce::Max => x.reduce_into(bags, op::Max, dst),
            }
        })?;
        Ok(results.finish())
    })?;
    let (input, bags) = (x.clone(), bags.clone());
    let backward = move |gradient: &Tensor| match how {
        Reduce::Sum => spread(REDUCE, gradient, &bags, &input),
        Reduce::Mean => {
            let counts = reduce(&ones_for_slices(&input)?, &bags, Reduce::Sum)?.maximum(1.0)?;
            let shares = gradient.to_dtype(DType::F64)?.broadcast_div(&counts)?;
            spread(REDUCE, &shares.to_dtype(gradient.dtype())?, &bags, &input)
        }
        Reduce::Min | Reduce::Max => to_winners(gradient, &bags, &input, how),
    };
    results.function_of(REDUCE, Partial::new(x, backward), None)
}

/// One `f64` for each slice along the first dimension, in a tensor of the same rank.
fn ones_for_slices(model: &Tensor) -> Result<Tensor> {
    let mut dims = vec![1; model.rank()];
    dims[0] = model.dims()[0];
    Ok(Tensor::ones(dims, DType::F64, model.device())?)
}

/// For each slice of `model`, that of its bag in `of_bags`, or zeros if it is in none.
fn spread(method: &'static str, of_bags: &Tensor, bags: &Bags, model: &Tensor) -> Result<Tensor> {
    let queue = Queue::of(of_bags.device())?;
    let mut ids = Output::<i64>::new(&queue, &model.dims()[..1])?;
    queue.lend(ids.along(0), |ids| bags.bag_ids_into(&mut ids.lenient()))?;
    gather(method, of_bags, &Indices::Lent { list: ids.finish().constant(), is_lenient: true }, 0)
}

/// Zeros like `x`, but for the element that each bag's minimum or maximum came from.
fn to_winners(gradient: &Tensor, bags: &Bags, x: &Tensor, how: Reduce) -> Result<Tensor> {
    let queue = Queue::of(x.device())?;
    let mut winners = Output::<i64>::new(&queue, &[lines::around(x.dims(), 0).1, bags.len()])?;
    let result = for_dtype!(T = x.dtype(), floats, {
        let mut result = Output::<T>::new(&queue, x.dims())?;
        let inputs = (Lent::<T>::along(x, 0), Lent::<T>::along(gradient, 0));
        queue.lend(
            (inputs, winners.along(1), result.along(0)),
            |((x, gradient), mut winners, mut dst)| {
                match how {
                    Reduce::Min => {
                        x.t().reduce_into(bags, op::ArgMin, &mut winners.view_mut().t_mut())
                    }
                    _ => x.t().reduce_into(bags, op::ArgMax, &mut winners.view_mut().t_mut()),
                }?;
                dst.fill(bytemuck::Zeroable::zeroed())?;
                dst.scatter_along_rows(&winners.view().lenient(), &gradient)
            },
        )?;
        Ok(result.finish())
    })?;
    result.function_of(REDUCE, Partial::unsupported(gradient), None)
}

pub(crate) fn softmax(
    method: &'static str,
    x: &Tensor,
    bags: &Bags,
    is_log: bool,
) -> Result<Tensor> {
    check_has_slices(x)?;
    let queue = Queue::checked(x.device())?;
    let results = for_dtype!(T = x.dtype(), floats, {
        let mut results = Output::<T>::new(&queue, x.dims())?;
        queue.lend((Lent::<T>::along(x, 0), results.along(0)), |(x, dst)| match is_log {
            true => x.t().log_softmax_into(bags, &mut dst.t_mut()),
            false => x.t().softmax_into(bags, &mut dst.t_mut()),
        })?;
        Ok(results.finish())
    })?;
    let (input, bags) = (x.clone(), bags.clone());
    let backward = move |gradient: &Tensor| {
        // The two terms nearly cancel, which halves could not show.
        let wide = if input.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
        let (shares, slopes) =
            (softmax(method, &input.to_dtype(wide)?, &bags, false)?, gradient.to_dtype(wide)?);
        let own = match is_log {
            true => {
                let ones = Tensor::ones(
                    dims_of_results(&ones_for_slices(&input)?, &bags),
                    wide,
                    input.device(),
                )?;
                slopes.broadcast_mul(&spread(method, &ones, &bags, &input)?)?
            }
            false => slopes.mul(&shares)?,
        };
        let totals = spread(method, &reduce(&own, &bags, Reduce::Sum)?, &bags, &input)?;
        Ok(own.sub(&shares.mul(&totals)?)?.to_dtype(input.dtype())?)
    };
    results.function_of(method, Partial::new(x, backward), None)
}
