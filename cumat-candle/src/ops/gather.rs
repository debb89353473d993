//! The gather that backward passes share.

use candle_core::Tensor;
use cumat::Indices;

use crate::bridge::{Output, Partial, Queue, for_dtype};
use crate::error::Result;

/// The slices of `source` at `indices` along `dim`, which is not in the middle.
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
        queue.read::<T, _>(source, dim, |source| {
            Ok(source.t().gather_rows_into(indices, &mut gathered.lines(dim)?.t_mut())?)
        })?;
        Ok(gathered.finish())
    })?;
    gathered.function_of(method, Partial::unsupported(source), None)
}
