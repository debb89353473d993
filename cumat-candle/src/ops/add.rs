//! Adding slices at indices.

use candle_core::{Tensor, WithDType};

use super::gather::gather;
use crate::bridge::{Number, Output, Partial, Queue, for_dtype, lines};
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
    let queue = Queue::of(base.device())?;
    // Before the wait for the indices, at which the driver unmaps candle's free memory.
    let mut sums = Output::<T>::new(&queue, base.dims())?;
    let indices = queue.keep(queue.indices(indices)?);
    let mut lines = sums.lines(dim)?;
    queue.read::<T, _>(base, dim, |base| Ok(lines.copy_from(&base)?))?;
    queue.read::<T, _>(terms, dim, |terms| {
        Ok(lines.t_mut().scatter_add_rows(&*indices, &terms.t(), WithDType::from_f64(1.0))?)
    })?;
    drop(lines);
    let of_base = Partial::new(base, |gradient| Ok(gradient.clone()));
    let of_terms = Partial::new(terms, move |gradient| gather(METHOD, gradient, &indices, dim));
    sums.finish().function_of(METHOD, of_base, Some(of_terms))
}
