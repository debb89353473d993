//! Adding slices at indices.

use candle_core::{Tensor, WithDType};

use super::gather::gather;
use crate::bridge::{Indices, Lent, Number, Output, Partial, Queue, for_dtype, lines};
use crate::error::{Result, refuse};

const METHOD: &str = "add_at";

pub(crate) fn add_at(
    base: &Tensor,
    indices: &Tensor,
    terms: &Tensor,
    dim: usize,
) -> Result<Tensor> {
    let &[count] = indices.dims() else {
        refuse!("the indices are {:?}; give them one dimension", indices.dims());
    };
    let mut expected = base.dims().to_vec();
    expected[dim] = count;
    if terms.dims() != expected || terms.dtype() != base.dtype() {
        let (found, dtype) = ((terms.dims(), terms.dtype()), base.dtype());
        refuse!("the source is {found:?}, but must be {:?}", (expected, dtype));
    }
    if lines::is_in_the_middle(base.dims(), dim) {
        let sums = add_at(&base.transpose(0, dim)?, indices, &terms.transpose(0, dim)?, 0)?;
        return lines::contiguous(&sums.transpose(0, dim)?);
    }
    for_dtype!(T = base.dtype(), numbers, add::<T>(base, indices, terms, dim))
}

fn add<T: Number>(base: &Tensor, indices: &Tensor, terms: &Tensor, dim: usize) -> Result<Tensor> {
    let queue = Queue::checked(base.device())?;
    let (mut sums, indices) =
        (Output::<T>::new(&queue, base.dims())?, Indices::new(&queue, indices)?);
    let operands = (
        Lent::<T>::along(base, dim),
        indices.lent()?,
        Lent::<T>::along(terms, dim),
        sums.along(dim),
    );
    queue.lend(operands, |(base, indices, terms, mut sums)| {
        sums.copy_from(&base)?;
        sums.t_mut().scatter_add_rows(&*indices, &terms.t(), WithDType::from_f64(1.0))
    })?;
    let indices = if terms.track_op() { indices.kept(&queue)? } else { indices };
    let of_base = Partial::new(base, |gradient| Ok(gradient.clone()));
    let of_terms = Partial::new(terms, move |gradient| gather(METHOD, gradient, &indices, dim));
    sums.finish().function_of(METHOD, of_base, Some(of_terms))
}
