//! Embedding bags.

use std::sync::Arc;

use candle_core::{Tensor, WithDType};
use cumat::{Bags, Gradient, Indices, Lenient, Matrix};

use super::gather::gather;
use crate::bridge::{Element, Number, Output, Partial, Queue, for_dtype, lines};
use crate::error::{Result, refuse};

const METHOD: &str = "embedding_bag";

/// What the bags of an [`embedding_bag`](crate::CumatOps::embedding_bag) are, and how the rows of one
/// become a single row. An empty bag gives zeros.
#[derive(Clone, Copy, Debug)]
pub struct Pool<'a> {
    is_mean: bool,
    offsets: Option<&'a Tensor>,
    weights: Option<&'a Tensor>,
}

impl<'a> Pool<'a> {
    /// Their sum.
    pub const fn sum() -> Self {
        Self { is_mean: false, offsets: None, weights: None }
    }

    /// Their sum, divided by the number of indices in the bag.
    pub const fn mean() -> Self {
        Self { is_mean: true, ..Self::sum() }
    }

    /// Makes bag `i` the indices from `offsets[i]` up to `offsets[i + 1]`, so that bags can differ in
    /// length. Both tensors have one dimension. The offsets run from 0 to the number of indices.
    #[must_use]
    pub const fn offsets(self, offsets: &'a Tensor) -> Self {
        Self { offsets: Some(offsets), ..self }
    }

    /// Multiplies each row by a weight first. They are floats, in the shape of the indices.
    #[must_use]
    pub const fn weighted(self, weights: &'a Tensor) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// How the bags are arranged, if the options fit `indices`.
    fn dims_of_bags(&self, indices: &Tensor) -> Result<Vec<usize>> {
        let dims = indices.dims();
        if let Some(weights) = self.weights.filter(|it| it.dims() != dims || it.dtype().is_int()) {
            let found = (weights.dims(), weights.dtype());
            refuse!("the weights are {found:?}, but must be floats of {dims:?}, like the indices");
        }
        match (dims, self.offsets.map(Tensor::dims)) {
            ([bags @ .., _], None) => Ok(bags.to_vec()),
            ([_], Some(&[offsets])) if offsets > 0 => Ok(vec![offsets - 1]),
            (_, None) => {
                refuse!("the indices are a scalar; put each bag along their last dimension")
            }
            (_, Some(offsets)) => refuse!(
                "the indices are {dims:?} and the offsets {offsets:?}; give each one dimension, and \
                 one more offset than there are bags"
            ),
        }
    }
}

/// The operands other than the table, which both passes use. `W` is the type of a sum.
struct Lookup<W: Element> {
    indices: Indices,
    bags: Bags,
    is_mean: bool,
    weights: Option<Matrix<W>>,
}

fn unweighted<'a, W: Element>(is_mean: bool) -> cumat::Pool<'a, W> {
    if is_mean { cumat::Pool::mean() } else { cumat::Pool::sum() }
}

impl<W: Element> Lookup<W> {
    fn pool(&self) -> cumat::Pool<'_, W> {
        let pool = unweighted(self.is_mean);
        self.weights.as_ref().map_or(pool, |weights| pool.weighted(weights))
    }
}

pub(crate) fn embedding_bag(table: &Tensor, indices: &Tensor, pool: Pool) -> Result<Tensor> {
    for_dtype!(T = table.dtype(), floats, forward::<T>(table, indices, pool))
}

fn forward<T: Number>(table: &Tensor, indices: &Tensor, pool: Pool) -> Result<Tensor> {
    let Some((_, row_dims)) = table.dims().split_first() else {
        refuse!("the table is a scalar; put its rows along the first dimension");
    };
    let (queue, bag_dims) = (Queue::of(table.device())?, pool.dims_of_bags(indices)?);
    let shape = [lines::product(&bag_dims), lines::product(row_dims)];
    // Before the wait for the indices, at which the driver unmaps candle's free memory.
    let mut pooled = Output::<T>::new(&queue, &shape)?;
    let lookup = Lookup {
        indices: queue.indices(indices)?,
        bags: match pool.offsets {
            Some(offsets) => queue.bags(offsets)?,
            None => Bags::uniform(&queue.stream, shape[0], indices.dims()[bag_dims.len()])?,
        },
        is_mean: pool.is_mean,
        weights: pool.weights.map(|weights| queue.copy_row(weights)).transpose()?,
    };
    queue.read::<T, _>(table, 0, |table| {
        let (Lookup { indices, bags, .. }, dst) = (&lookup, &mut *pooled.lines(1)?);
        Ok(table.t().gather_rows_pooled_into(indices, bags, lookup.pool(), dst)?)
    })?;

    let lookup = Arc::new(queue.keep(lookup));
    let of_weights = pool.weights.map(|input| {
        let (lookup, table, weights) = (lookup.clone(), table.clone(), input.clone());
        Partial::new(input, move |gradient| {
            weights_gradient(&lookup, &table, &weights, &as_rows(gradient, shape)?)
        })
    });
    let (dims, weights) = (table.dims().to_vec(), pool.weights.cloned());
    let of_table = Partial::new(table, move |gradient| {
        table_gradient::<T>(&lookup, &dims, weights.as_ref(), &as_rows(gradient, shape)?)
    });
    let pooled = pooled.finish().reshape(&[&bag_dims, row_dims].concat());
    pooled.function_of(METHOD, of_table, of_weights)
}

fn as_rows(gradient: &Tensor, shape: [usize; 2]) -> Result<Tensor> {
    Ok(lines::contiguous(gradient)?.reshape(&shape)?)
}

fn table_gradient<T: Number>(
    lookup: &Lookup<T::Accumulator>,
    dims: &[usize],
    weights: Option<&Tensor>,
    of_bags: &Tensor,
) -> Result<Tensor> {
    let queue = Queue::of(of_bags.device())?;
    let mut sums = Output::<T>::new(&queue, dims)?;
    queue.read::<T, _>(of_bags, 1, |of_bags| {
        let mut sums = sums.lines(0)?;
        sums.fill(T::zeroed())?;
        let gradient = Gradient::of_pooled(of_bags, &lookup.bags, lookup.pool());
        Ok(sums.t_mut().add_gradient(&lookup.indices, gradient, WithDType::from_f64(1.0))?)
    })?;
    let (first, second) = (Partial::unsupported(of_bags), weights.map(Partial::unsupported));
    sums.finish().function_of(METHOD, first, second)
}

/// For each index, the dot product of its row of the table and its share of its bag's gradient.
fn weights_gradient<W: Element>(
    lookup: &Lookup<W>,
    table: &Tensor,
    weights: &Tensor,
    of_bags: &Tensor,
) -> Result<Tensor> {
    let shape = [lookup.indices.len(), of_bags.dim(1)?];
    if shape.contains(&0) {
        return Ok(weights.zeros_like()?);
    }
    lines::check_candle_can_count(table.device(), lines::product(&shape))?;
    let rows = gather(METHOD, table, &lookup.indices, 0)?.reshape(&shape)?.to_dtype(W::DTYPE)?;
    let (queue, of_bags) = (Queue::of(table.device())?, of_bags.to_dtype(W::DTYPE)?);
    let shares = for_dtype!(A = W::DTYPE, [f32, f64], {
        let mut shares = Output::<A>::new(&queue, &shape)?;
        let places = Matrix::<i64>::arange(&queue.stream, 0..shape[0] as i64)?;
        queue.read::<A, _>(&of_bags, 1, |of_bags| {
            let mut shares = shares.lines(1)?;
            shares.fill(0.0)?;
            let gradient = Gradient::of_pooled(of_bags, &lookup.bags, unweighted(lookup.is_mean));
            Ok(shares.add_gradient(&Lenient::new(&places)?, gradient, 1.0)?)
        })?;
        shares.finish().function_of(METHOD, Partial::unsupported(&of_bags), None)
    })?;
    Ok(rows.mul(&shares)?.sum(1)?.reshape(weights.shape())?.to_dtype(weights.dtype())?)
}
