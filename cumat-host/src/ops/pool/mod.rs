//! Pooled gather: the sum or the mean of each bag of rows.

use bytemuck::Pod;
use cumat_kernels::index::Index;

use super::scan::Summable;
use super::segment::{self, Finish, GroupSum, Groups};
use crate::base::number::ElementType;
use crate::base::{Error, Result, check_len, counted};
use crate::indices::{AsIndices, Bags, IndexSource};
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, View, output};
use crate::runtime::{Call, Input, Output};

/// How the rows of a bag become one. `W` is the [accumulator](Summable::Accumulator) of the table.
#[derive(Clone, Copy, Debug)]
pub struct Pool<'a, W: Pod> {
    mean: bool,
    skips_padding: bool,
    weights: Option<View<'a, W>>,
}

impl<'a, W: Pod> Pool<'a, W> {
    /// Their sum.
    pub const fn sum() -> Self {
        Self { mean: false, skips_padding: false, weights: None }
    }

    /// Their sum, divided by the number of indices in the bag. It is for floats only.
    pub const fn mean() -> Self {
        Self { mean: true, ..Self::sum() }
    }

    /// Leaves [`Lenient`](crate::Lenient) indices that are out of range out of a mean's count, as
    /// PyTorch's `padding_idx` does. A bag of nothing but those gives zeros. Sums never include them.
    ///
    /// ```
    /// # use cumat::{Bags, Device, Lenient, Matrix, Pool};
    /// # let device = Device::cuda_or_cpu()?;
    /// let table = Matrix::from_slice(&device, (2, 1), &[2.0f32, 4.0])?;
    /// let tokens = Matrix::from_slice(&device, (1, 4), &[0, 1, -1, -1])?;
    /// let (tokens, bags) = (Lenient::new(&tokens)?, Bags::from_slice(&device, &[0, 4])?);
    /// let mean = |pool| table.gather_rows_pooled(&tokens, &bags, pool)?.to_vec();
    /// assert_eq!(mean(Pool::mean())?, [1.5]);
    /// assert_eq!(mean(Pool::mean().skip_padding())?, [3.0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    #[must_use]
    pub const fn skip_padding(self) -> Self {
        Self { skips_padding: true, ..self }
    }

    /// Multiplies each row by a weight first. They are a row or a column, with one for each index.
    #[must_use]
    pub fn weighted(self, weights: impl Into<View<'a, W>>) -> Self {
        Self { weights: Some(weights.into()), ..self }
    }
}

impl<T: Summable, S: Storage> MatrixBase<T, S> {
    /// A row-major matrix whose row `i` pools the rows that the indices in bag `i` name: an
    /// *embedding bag*. An empty bag gives zeros, and a [`Lenient`](crate::Lenient) index that is out
    /// of range stands for a row of zeros, unless the pool [skips padding](Pool::skip_padding).
    /// [Lenient bags](Bags#checked-and-lenient-bags) need not cover the indices.
    ///
    /// Rows are summed in a fixed order, so the same input gives the same bits on the same kind of
    /// device. `f16` and `bf16` are summed in `f32` and rounded once.
    ///
    /// ```
    /// # use cumat::{Bags, Device, Matrix, Pool};
    /// # let device = Device::cuda_or_cpu()?;
    /// let table = Matrix::from_slice(&device, (3, 1), &[1.0f32, 2.0, 4.0])?;
    /// let (indices, bags) = ([0, 2, 1], Bags::from_slice(&device, &[0, 2, 2, 3])?);
    /// assert_eq!(table.gather_rows_pooled(&indices, &bags, Pool::mean())?.to_vec()?, [2.5, 0.0, 2.0]);
    ///
    /// let weights = Matrix::from_slice(&device, (1, 3), &[10.0, 1.0, -1.0])?;
    /// let sums = table.gather_rows_pooled(&indices, &bags, Pool::sum().weighted(&weights))?;
    /// assert_eq!(sums.to_vec()?, [14.0, 0.0, -2.0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an index is out of range, the last offset of checked bags or the number of weights is not
    /// the number of indices, devices differ, a mean is of integers, or the result does not fit in
    /// memory.
    pub fn gather_rows_pooled(
        &self,
        indices: &(impl AsIndices + ?Sized),
        bags: &Bags,
        pool: Pool<'_, T::Accumulator>,
    ) -> Result<Matrix<T>> {
        const OPERATION: &str = "gather_rows_pooled";
        let write = &mut |dst: Output| {
            self.pooling(bags, pool).run(OPERATION, IndexSource::of(indices), dst)
        };
        // SAFETY: pooling writes every element.
        unsafe { Matrix::build(OPERATION, self.stream(), (bags.len(), self.ncols()), write) }
    }

    /// Like [`gather_rows_pooled`](Self::gather_rows_pooled), into `dst`.
    ///
    /// # Errors
    /// If `dst` has the wrong shape, or as for `gather_rows_pooled`.
    pub fn gather_rows_pooled_into(
        &self,
        indices: &(impl AsIndices + ?Sized),
        bags: &Bags,
        pool: Pool<'_, T::Accumulator>,
        dst: &mut impl AsViewMut<T>,
    ) -> Result<()> {
        self.pooling(bags, pool).run(
            "gather_rows_pooled_into",
            IndexSource::of(indices),
            output(dst),
        )
    }

    fn pooling<'a>(&'a self, bags: &'a Bags, pool: Pool<'a, T::Accumulator>) -> Pooling<'a> {
        let Pool { mean, skips_padding, weights } = pool;
        let weights = weights.map(View::into_input);
        Pooling { items: T::TYPE, table: self.input(), bags, mean, skips_padding, weights }
    }
}

/// A pooled gather without its element type, which `items` names.
#[derive(Clone, Copy)]
struct Pooling<'a> {
    items: ElementType,
    table: Input<'a>,
    bags: &'a Bags,
    mean: bool,
    skips_padding: bool,
    weights: Option<Input<'a>>,
}

impl Pooling<'_> {
    fn run(self, operation: &'static str, indices: IndexSource, dst: Output) -> Result<()> {
        let (Self { items, table, bags, .. }, len) = (self, indices.len());
        if self.mean && !items.is_float() {
            let reason = "a mean needs floats; use `Pool::sum` for integers".into();
            return Err(Error::InvalidOption { operation, reason });
        }
        let (mut call, dst) = Call::writing(operation, dst);
        let src = call.read(table)?;
        call.check_shape("the destination", (bags.len(), table.ncols()), dst)?;
        let offsets = bags.read_in(&mut call, len)?.address;
        bags.check_end(operation, counted::BAG_INDICES, len)?;
        let weights =
            self.weights.map(|it| call.read(it.into_row(operation, "weights")?)).transpose()?;
        weights
            .map_or(Ok(()), |weights| check_len(operation, "weights", len, weights.shape().1))?;
        // Checked indices have no padding to count.
        let skips_padding = self.skips_padding && matches!(indices, IndexSource::Lenient(_));
        let indices = indices.check(&call, table.nrows())?;

        let begins = Index { address: offsets, stride: 8, limit: u64::MAX, width: 8 };
        let groups = Groups {
            members: indices.read_in(&mut call)?,
            len: len as u64,
            begins,
            ends: Index { address: begins.address + begins.stride, ..begins },
            targets: Index::IDENTITY,
            count: dst.rows,
            counter: None,
            longest: bags.known().map_or(len as u64, |known| known.longest),
        };
        let finish = if self.mean { Finish::Mean { skips_padding } } else { Finish::Sum };
        let sum = GroupSum { items, finish, src, weights, dst };
        // SAFETY: sums cut the bags at the end of the indices, each of which has a weight, and each bag
        // has a row of `dst`.
        unsafe {
            call.run(
                |steps| segment::plan::sum(steps, &sum, &groups),
                || segment::cpu::sum(&sum, &groups),
            )
        }
    }
}
