//! The gather that backward passes share.

use candle_core::Tensor;

use crate::bridge::{Indices, Lent, Output, Partial, Queue, for_dtype};
use crate::error::Result;

/// The slices of `source` at `indices` along `dim`, which is not in the middle. A lenient index that is out of range gives zeros.
pub(super) fn gather(
    method: &'static str,
    source: &Tensor,
    indices: &Indices,
    dim: usize,
) -> Result<Tensor> {
    let (queue, mut dims) = (Queue::of(source.device())?, source.dims().to_vec());
    dims[dim] = indices.len();
    let gathered = for_dtype!(T = source.dtype(), floats, {
        let mut gathered = Output::<T>::new(&queue, &dims)?;
        let operands = (Lent::<T>::along(source, dim), indices.lent()?, gathered.along(dim));
        queue.lend(operands, |(source, indices, dst)| {
            source.t().gather_rows_into(&*indices, &mut dst.t_mut())
        })?;
        Ok(gathered.finish())
    })?;
    gathered.function_of(method, Partial::unsupported(source), None)
}
