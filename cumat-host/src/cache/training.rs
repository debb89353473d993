//! What a training step asks of a cached table: pooled rows, and changes by index.

use bytemuck::Pod;

use super::CachedTable;
use crate::base::{Error, Result};
use crate::indices::{AsIndices, Bags, IndexSource};
use crate::matrix::{AsView, AsViewMut, Matrix, input, output};
use crate::ops::rows::hot_rows::{HotRows, TableMut};
use crate::ops::rows::scatter::scatter;
use crate::ops::scan::Summable;
use crate::ops::sums::gradient::Gradient;
use crate::ops::sums::pool::{Pool, Pooling};

impl<T: Pod> CachedTable<T> {
    /// As [`scatter_rows`](crate::MatrixBase::scatter_rows) of the table.
    ///
    /// # Errors
    /// As for that, or if a CUDA graph is recording the table's stream. No change of a cached table can
    /// be recorded, since a replay would not follow [`set_hot_rows`](Self::set_hot_rows).
    pub fn scatter_rows(
        &mut self,
        indices: &(impl AsIndices + ?Sized),
        src: &impl AsView<T>,
    ) -> Result<()> {
        const OPERATION: &str = "CachedTable::scatter_rows";
        self.change(OPERATION, |table| {
            scatter(OPERATION, IndexSource::of(indices), input(src), table)
        })
    }

    /// As [`add_gradient`](crate::MatrixBase::add_gradient) of the table.
    ///
    /// ```
    /// # use cumat::{Bags, CachedTable, Device, Gradient, HostMatrix, Pool};
    /// # let device = Device::cuda_or_cpu()?;
    /// let mut table = CachedTable::new(HostMatrix::from_vec(&device, (3, 1), vec![1.0f32, 2.0, 4.0])?);
    /// table.set_hot_rows(&[2])?;
    /// let (indices, bags) = ([0, 2], Bags::uniform(&device, 1, 2)?);
    /// let sums = table.gather_rows_pooled(&indices, &bags, Pool::sum())?;
    /// table.add_gradient(&indices, Gradient::of_pooled(&sums, &bags, Pool::sum()), -0.1)?;
    /// assert_eq!(table.gather_rows(&[0, 1, 2])?.to_vec()?, [0.5, 2.0, 3.5]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for that, or if a CUDA graph is recording the table's stream.
    pub fn add_gradient<G: Summable + Summable<T>>(
        &mut self,
        indices: &(impl AsIndices + ?Sized),
        gradient: Gradient<'_, G>,
        scale: <G as Summable>::Accumulator,
    ) -> Result<()> {
        const OPERATION: &str = "CachedTable::add_gradient";
        let terms = gradient.terms();
        self.change(OPERATION, |table| {
            terms.add_to(OPERATION, table, IndexSource::of(indices), scale)
        })
    }

    /// Runs an operation that changes the table and then its copies.
    fn change(
        &mut self,
        operation: &'static str,
        run: impl FnOnce(TableMut) -> Result<()>,
    ) -> Result<()> {
        self.check_not_recorded(operation)?;
        let rows = self.table.output();
        let hot = self
            .copies
            .as_mut()
            .map(|it| HotRows { copies: it.rows.output(), places: it.places.input() });
        let result = run(TableMut { rows, hot });
        // The driver may have refused the launch between the two.
        if matches!(result, Err(Error::Device { .. })) {
            self.copies = None;
        }
        result
    }
}

impl<T: Summable> CachedTable<T> {
    /// As [`scatter_add_rows`](crate::MatrixBase::scatter_add_rows) of the table.
    ///
    /// # Errors
    /// As for that, or if a CUDA graph is recording the table's stream.
    pub fn scatter_add_rows(
        &mut self,
        indices: &(impl AsIndices + ?Sized),
        src: &impl AsView<T>,
        scale: T::Accumulator,
    ) -> Result<()> {
        const OPERATION: &str = "CachedTable::scatter_add_rows";
        let terms = Gradient::of_gather(src.as_view()).terms();
        self.change(OPERATION, |table| {
            terms.add_to(OPERATION, table, IndexSource::of(indices), scale)
        })
    }

    /// As [`gather_rows_pooled`](crate::MatrixBase::gather_rows_pooled) of the table.
    ///
    /// # Errors
    /// As for that.
    pub fn gather_rows_pooled(
        &self,
        indices: &(impl AsIndices + ?Sized),
        bags: &Bags,
        pool: Pool<'_, T::Accumulator>,
    ) -> Result<Matrix<T>> {
        let (pooling, indices) = (Pooling::new(bags, pool), IndexSource::of(indices));
        pooling.gather_new("CachedTable::gather_rows_pooled", T::TYPE, self.source(), indices)
    }

    /// Like [`gather_rows_pooled`](Self::gather_rows_pooled), into `dst`. The copies serve only if the table is
    /// row-major, and never in a CUDA graph.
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
        let (pooling, indices) = (Pooling::new(bags, pool), IndexSource::of(indices));
        pooling.gather(
            "CachedTable::gather_rows_pooled_into",
            T::TYPE,
            self.source(),
            indices,
            output(dst),
        )
    }

    /// As [`gather_rows_pooled_as`](crate::MatrixBase::gather_rows_pooled_as) of the table.
    ///
    /// # Errors
    /// As for that.
    pub fn gather_rows_pooled_as<U: Pod>(
        &self,
        indices: &(impl AsIndices + ?Sized),
        bags: &Bags,
        pool: Pool<'_, <T as Summable>::Accumulator>,
    ) -> Result<Matrix<U>>
    where
        T: Summable<U>,
    {
        let (pooling, indices) = (Pooling::new(bags, pool), IndexSource::of(indices));
        pooling.gather_new("CachedTable::gather_rows_pooled_as", T::TYPE, self.source(), indices)
    }

    /// Like [`gather_rows_pooled_as`](Self::gather_rows_pooled_as), into `dst`.
    ///
    /// # Errors
    /// If `dst` has the wrong shape, or as for `gather_rows_pooled`.
    pub fn gather_rows_pooled_as_into<U: Pod>(
        &self,
        indices: &(impl AsIndices + ?Sized),
        bags: &Bags,
        pool: Pool<'_, <T as Summable>::Accumulator>,
        dst: &mut impl AsViewMut<U>,
    ) -> Result<()>
    where
        T: Summable<U>,
    {
        let (pooling, indices) = (Pooling::new(bags, pool), IndexSource::of(indices));
        pooling.gather(
            "CachedTable::gather_rows_pooled_as_into",
            T::TYPE,
            self.source(),
            indices,
            output(dst),
        )
    }
}
