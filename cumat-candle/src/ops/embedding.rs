//! Embedding bags.

use std::sync::Arc;

use candle_core::{DType, Tensor, WithDType};
use cumat::{Bags, Gradient, Lenient, Matrix, View};

use super::gather::gather;
use crate::bridge::{
    Computed, Indices, Lent, Native, Number, Output, Partial, Queue, for_dtype, lines,
};
use crate::error::{Result, refuse};

const METHOD: &str = "embedding_bag";

/// What the bags of an [`embedding_bag`](crate::CumatOps::embedding_bag) are, and how the rows of one
/// become a single row. An empty bag gives zeros.
#[derive(Clone, Copy, Debug)]
pub struct Pool<'a> {
    is_mean: bool,
    cuts: Cuts<'a>,
    weights: Option<&'a Tensor>,
}

/// Where the indices are cut into bags.
#[derive(Clone, Copy, Debug)]
enum Cuts<'a> {
    LastDimension,
    Offsets(&'a Tensor),
    Bags(&'a Bags),
}

impl<'a> Pool<'a> {
    /// Their sum.
    pub const fn sum() -> Self {
        Self { is_mean: false, cuts: Cuts::LastDimension, weights: None }
    }

    /// Their sum, divided by the number of indices in the bag.
    pub const fn mean() -> Self {
        Self { is_mean: true, ..Self::sum() }
    }

    /// Makes bag `i` the indices from `offsets[i]` up to `offsets[i + 1]`, so that bags can differ in
    /// length. Both tensors have one dimension. The offsets run from 0 to the number of indices. To check
    /// that, the call waits for the GPU, unless they are on the CPU.
    #[must_use]
    pub const fn offsets(self, offsets: &'a Tensor) -> Self {
        Self { cuts: Cuts::Offsets(offsets), ..self }
    }

    /// Cuts the indices, in row-major order, into these bags. The call then makes none of its own, does not wait, and
    /// can be captured.
    #[must_use]
    pub const fn bags(self, bags: &'a Bags) -> Self {
        Self { cuts: Cuts::Bags(bags), ..self }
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
        let offsets = match self.cuts {
            Cuts::Bags(bags) => return Ok(vec![bags.len()]),
            Cuts::Offsets(offsets) => Some(offsets.dims()),
            Cuts::LastDimension => None,
        };
        match (dims, offsets) {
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

/// The operands other than the table, which both passes use.
pub(super) struct Lookup {
    pub indices: Indices,
    pub bags: Bags,
    pub is_mean: bool,
    pub weights: Option<Tensor>,
}

pub(crate) fn embedding_bag(table: &Tensor, indices: &Tensor, pool: Pool) -> Result<Tensor> {
    let Some((_, row_dims)) = table.dims().split_first() else {
        refuse!("the table is a scalar; put its rows along the first dimension");
    };
    let (queue, bag_dims) = (Queue::checked(table.device())?, pool.dims_of_bags(indices)?);
    let shape = [lines::product(&bag_dims), lines::product(row_dims)];
    let lookup = Lookup {
        indices: Indices::new(&queue, indices)?,
        bags: match pool.cuts {
            Cuts::Bags(bags) => bags.clone(),
            Cuts::Offsets(offsets) => queue.bags(offsets)?,
            Cuts::LastDimension => {
                Bags::uniform(&queue.stream, shape[0], indices.dims()[bag_dims.len()])?
            }
        },
        is_mean: pool.is_mean,
        weights: pool.weights.cloned(),
    };
    let pooled = for_dtype!(T = table.dtype(), floats, lookup.pooled::<T>(&queue, table, shape))?;
    lookup.attach(METHOD, pooled.reshape(&[&bag_dims, row_dims].concat()), table)
}

impl Lookup {
    /// `W` is the type of a sum.
    fn lent_weights<W: Native>(&self) -> Result<Option<Lent<W>>> {
        let lend =
            |weights: &Tensor| Ok(Lent::column(&lines::converted(&weights.detach(), W::DTYPE)?));
        self.weights.as_ref().map(lend).transpose()
    }

    fn pool<'a, W: Native>(&self, weights: Option<View<'a, W>>) -> cumat::Pool<'a, W> {
        let pool = if self.is_mean { cumat::Pool::mean() } else { cumat::Pool::sum() };
        weights.map_or(pool, |weights| pool.weighted(weights))
    }

    fn pooled<T: Number>(
        &self,
        queue: &Queue,
        table: &Tensor,
        shape: [usize; 2],
    ) -> Result<Computed> {
        let mut pooled = Output::<T>::new(queue, &shape)?;
        let operands = (
            Lent::<T>::along(table, 0),
            self.indices.lent()?,
            self.lent_weights()?,
            pooled.along(1),
        );
        queue.lend(operands, |(table, indices, weights, mut dst)| {
            table.t().gather_rows_pooled_into(&*indices, &self.bags, self.pool(weights), &mut dst)
        })?;
        Ok(pooled.finish())
    }

    /// Gives what was `pooled` from `table` its gradients.
    pub fn attach(self, method: &'static str, pooled: Computed, table: &Tensor) -> Result<Tensor> {
        let weights = self.weights.clone();
        if !table.track_op() && !weights.as_ref().is_some_and(Tensor::track_op) {
            return Ok(pooled.constant());
        }
        let lookup =
            Arc::new(Self { indices: self.indices.kept(&Queue::of(table.device())?)?, ..self });
        let shape = [lookup.bags.len(), lines::around(table.dims(), 0).1];
        let of_weights = weights.as_ref().map(|input| {
            let (lookup, table, weights) = (lookup.clone(), table.clone(), input.clone());
            Partial::new(input, move |gradient| {
                lookup.weights_gradient(method, &table, &weights, &as_rows(gradient, shape)?)
            })
        });
        let dims = table.dims().to_vec();
        let of_table = Partial::new(table, move |gradient| {
            let of_bags = &as_rows(gradient, shape)?;
            let sums = for_dtype!(
                T = of_bags.dtype(),
                floats,
                lookup.table_gradient::<T>(&dims, of_bags)
            )?;
            sums.function_of(
                method,
                Partial::unsupported(of_bags),
                lookup.weights.as_ref().map(Partial::unsupported),
            )
        });
        pooled.function_of(method, of_table, of_weights)
    }

    fn table_gradient<T: Number>(&self, dims: &[usize], of_bags: &Tensor) -> Result<Computed> {
        let queue = Queue::of(of_bags.device())?;
        let mut sums = Output::<T>::new(&queue, dims)?;
        let operands =
            (Lent::<T>::rows(of_bags), self.indices.lent()?, self.lent_weights()?, sums.along(0));
        queue.lend(operands, |(of_bags, indices, weights, mut sums)| {
            sums.fill(T::zeroed())?;
            let gradient = Gradient::of_pooled(of_bags, &self.bags, self.pool(weights));
            sums.t_mut().add_gradient(&*indices, gradient, WithDType::from_f64(1.0))
        })?;
        Ok(sums.finish())
    }

    /// For each index, the dot product of its row of the table and its share of its bag's gradient.
    fn weights_gradient(
        &self,
        method: &'static str,
        table: &Tensor,
        weights: &Tensor,
        of_bags: &Tensor,
    ) -> Result<Tensor> {
        let shape = [self.indices.len(), of_bags.dim(1)?];
        if shape.contains(&0) {
            return Ok(weights.zeros_like()?);
        }
        lines::check_candle_can_count(table.device(), lines::product(&shape))?;
        let wide = if table.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
        let rows = gather(method, table, &self.indices, 0)?.reshape(&shape)?.to_dtype(wide)?;
        let (queue, of_bags) = (Queue::of(table.device())?, of_bags.to_dtype(wide)?);
        let shares = for_dtype!(A = wide, [f32, f64], {
            let mut shares = Output::<A>::new(&queue, &shape)?;
            let places = Matrix::<i64>::arange(&queue.stream, 0..shape[0] as i64)?;
            queue.lend((Lent::<A>::rows(&of_bags), shares.along(1)), |(of_bags, mut shares)| {
                shares.fill(0.0)?;
                let gradient = Gradient::of_pooled(of_bags, &self.bags, self.pool(None));
                shares.add_gradient(&Lenient::new(&places)?, gradient, 1.0)
            })?;
            shares.finish().function_of(method, Partial::unsupported(&of_bags), None)
        })?;
        Ok(rows.mul(&shares)?.sum(1)?.reshape(weights.shape())?.to_dtype(weights.dtype())?)
    }
}

fn as_rows(gradient: &Tensor, shape: [usize; 2]) -> Result<Tensor> {
    Ok(lines::contiguous(gradient)?.reshape(&shape)?)
}
