//! Sending tokens to their experts, and bringing the results back.

use candle_core::{DType, Tensor};
use cumat::{Bags, IntegerIndex};

use super::embedding::Lookup;
use crate::bridge::{
    Computed, Indices, Lent, LentIntegers, Native, Output, Partial, Queue, for_dtype, lines,
    widened, with_integers,
};
use crate::error::{Result, refuse};

/// What [`dispatch`](crate::CumatOps::dispatch) gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dispatched {
    /// A row for each choice, grouped by expert, and within that in the order of the tokens. Those that padding leaves
    /// unused come last, and are zeros.
    pub rows: Tensor,
    /// The row of each choice, or -1 for padding, as [`combine`](crate::CumatOps::combine) takes them. They have the shape
    /// and the dtype of the choices, or `U32` for `U8`.
    pub positions: Tensor,
}

pub(crate) fn dispatch(tokens: &Tensor, experts: &Tensor, shares: &mut Bags) -> Result<Dispatched> {
    let (found, expected) = (experts.dims().split_last(), tokens.dims().split_last());
    if found.is_none() || found.map(|it| it.1) != expected.map(|it| it.1) {
        let (found, expected) = (experts.dims(), tokens.dims());
        refuse!(
            "the experts are {found:?} and the tokens {expected:?}; they may differ only in their last dimension"
        );
    }
    let (queue, experts) = (Queue::checked(tokens.device())?, widened(experts)?);
    let (rows, positions) = for_dtype!(T = tokens.dtype(), numbers and u8, {
        for_dtype!(I = experts.dtype(), [u32, i32, i64], send::<T, I>(&queue, tokens, &experts, shares))
    })?;
    if !tokens.track_op() {
        return Ok(Dispatched { rows: rows.constant(), positions });
    }
    let kept = for_dtype!(I = positions.dtype(), [u32, i32, i64], queue.copy::<I>(&positions))?;
    let kept = kept.reshape(positions.shape())?;
    let backward = move |gradient: &Tensor| {
        combine(gradient, &kept, &Tensor::ones(kept.shape(), DType::F32, kept.device())?)
    };
    Ok(Dispatched {
        rows: rows.function_of("dispatch", Partial::new(tokens, backward), None)?,
        positions,
    })
}

fn send<T: Native, I: Native + IntegerIndex>(
    queue: &Queue,
    tokens: &Tensor,
    experts: &Tensor,
    shares: &mut Bags,
) -> Result<(Computed, Tensor)> {
    let choices = lines::product(experts.dims());
    let mut rows = Output::<T>::new(queue, &[choices, tokens.dims()[tokens.rank() - 1]])?;
    // The positions, and then the order, which is not needed afterwards. One allocation serves both.
    let mut both = Output::<I>::new(queue, &[2, choices])?;
    let operands =
        (Lent::<T>::rows(tokens), Lent::<I>::rows(experts), rows.along(1), both.along(1));
    queue.lend(operands, |(tokens, experts, mut rows, both)| {
        let (positions, mut order) = both.split_at_row_mut(1)?;
        let positions = &mut positions.reshape_mut(experts.shape())?;
        tokens.dispatch_rows_into(&experts, &mut rows, &mut order, positions, shares)
    })?;
    Ok((rows.finish(), both.trimmed(queue, choices)?.reshape(experts.dims()).constant()))
}

pub(crate) fn combine(rows: &Tensor, positions: &Tensor, weights: &Tensor) -> Result<Tensor> {
    let (&[_, width], Some((&choices, token_dims))) = (rows.dims(), positions.dims().split_last())
    else {
        let (rows, positions) = (rows.dims(), positions.dims());
        refuse!(
            "the rows are {rows:?} and the positions {positions:?}; give those two dimensions, and these at least one"
        );
    };
    if weights.dims() != positions.dims() || weights.dtype().is_int() {
        let found = (weights.dims(), weights.dtype());
        refuse!(
            "the weights are {found:?}, but must be floats of {:?}, like the positions",
            positions.dims()
        );
    }
    let (queue, dims) = (Queue::checked(rows.device())?, [token_dims, &[width]].concat());
    let sums = for_dtype!(T = rows.dtype(), [cumat::f16, cumat::bf16, f32], {
        let mut sums = Output::<T>::new(&queue, &dims)?;
        let operands =
            (Lent::<T>::rows(rows), LentIntegers::rows(positions)?, sums.along(token_dims.len()));
        macro_rules! by {
            ($weights:expr) => {
                queue.lend((operands, $weights), |((rows, positions, mut dst), weights)| {
                    with_integers!(positions, |it| rows.combine_rows_into(&it, &weights, &mut dst))
                })
            };
        }
        match weights.dtype() == rows.dtype() {
            true => by!(Lent::<T>::rows(weights)),
            false => by!(Lent::<f32>::rows(&lines::converted(&weights.detach(), DType::F32)?)),
        }?;
        Ok(sums.finish())
    })?;
    if !rows.track_op() && !weights.track_op() {
        return Ok(sums.constant());
    }
    let bags = Bags::uniform(&queue.stream, lines::product(token_dims), choices)?;
    let lookup = Lookup {
        indices: Indices::new(&queue, positions)?,
        bags,
        is_mean: false,
        weights: Some(weights.clone()),
    };
    lookup.attach("combine", sums, rows)
}
