//! A gather that scales and casts each element on its way.

use super::gather::Table;
use crate::base::Result;
use crate::indices::{AsIndices, IndexSource};
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, output};
use crate::ops::copy::scaled::{Cast, Castable};

impl<T: Castable, S: Storage> MatrixBase<T, S> {
    /// Like [`gather_rows`](Self::gather_rows), with each element [scaled and cast](Castable).
    ///
    /// From a [`HostMatrix`](crate::HostMatrix), rows cross PCIe in their own type.
    ///
    /// ```
    /// # use cumat::{Device, HostMatrix, bf16};
    /// let values = [1.0, 2.0, 3.0].map(bf16::from_f32).to_vec();
    /// let table = HostMatrix::from_vec(&Device::cuda_or_cpu()?, (3, 1), values)?;
    /// assert_eq!(table.gather_rows_scaled::<f32>(&[2, 0], 8.0)?.to_vec()?, [24.0, 8.0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an index is out of range or on another device, or the result does not fit in memory.
    pub fn gather_rows_scaled<U: Castable>(
        &self,
        indices: &(impl AsIndices + ?Sized),
        scale: f32,
    ) -> Result<Matrix<U>> {
        let table = Table { cast: Some(Cast::new::<T, U>(scale)), ..Table::of(self) };
        table.gather_new("gather_rows_scaled", IndexSource::of(indices))
    }

    /// Like [`gather_rows_scaled`](Self::gather_rows_scaled), into `dst`.
    ///
    /// # Errors
    /// If an index is out of range, `dst` has the wrong shape, or devices differ.
    pub fn gather_rows_scaled_into<U: Castable>(
        &self,
        indices: &(impl AsIndices + ?Sized),
        scale: f32,
        dst: &mut impl AsViewMut<U>,
    ) -> Result<()> {
        let table = Table { cast: Some(Cast::new::<T, U>(scale)), ..Table::of(self) };
        table.gather("gather_rows_scaled_into", IndexSource::of(indices), output(dst).into())
    }
}
