//! Gather and scatter of columns, which are the rows of the transposes.

pub(crate) mod plan;

use bytemuck::Pod;

use super::gather::Table;
use super::hot_rows::TableMut;
use super::scatter::scatter;
use crate::base::{Error, Result};
use crate::indices::{AsIndices, IndexSource};
use crate::matrix::storage::{Storage, StorageMut};
use crate::matrix::{AsView, AsViewMut, Matrix, MatrixBase, input, output};
use crate::runtime::{Destination, Input};

impl<T: Pod, S: Storage> MatrixBase<T, S> {
    /// A row-major matrix whose column `j` is column `indices[j]` of this one.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let table = Matrix::from_slice(&Device::cuda_or_cpu()?, (2, 3), &[1, 2, 3, 4, 5, 6])?;
    /// assert_eq!(table.gather_cols(&[2, 0])?.to_vec()?, [3, 1, 6, 4]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an index is out of range or on another device, or the result does not fit in memory.
    #[doc(alias("index_select", "take"))]
    pub fn gather_cols(&self, indices: &(impl AsIndices + ?Sized)) -> Result<Matrix<T>> {
        const OPERATION: &str = "gather_cols";
        let indices = IndexSource::of(indices);
        let write = &mut |dst: Destination| gather(OPERATION, self.input(), indices, dst);
        // SAFETY: a gather writes every element.
        unsafe {
            Matrix::build_late(OPERATION, self.stream(), (self.nrows(), indices.len()), write)
        }
    }

    /// Like [`gather_cols`](Self::gather_cols), into `dst`.
    ///
    /// # Errors
    /// If an index is out of range, `dst` has the wrong shape, or devices differ.
    pub fn gather_cols_into(
        &self,
        indices: &(impl AsIndices + ?Sized),
        dst: &mut impl AsViewMut<T>,
    ) -> Result<()> {
        gather("gather_cols_into", self.input(), IndexSource::of(indices), output(dst).into())
    }
}

impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
    /// Overwrites column `indices[j]` with column `j` of `src`, by the rules of
    /// [`scatter_rows`](Self::scatter_rows).
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let mut table = Matrix::zeros(&device, (2, 2))?;
    /// table.scatter_cols(&[1], &Matrix::from_slice(&device, (2, 1), &[7, 8])?)?;
    /// assert_eq!(table.to_vec()?, [0, 7, 0, 8]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an index is out of range, `src` has the wrong shape, or devices differ.
    #[doc(alias = "index_copy_")]
    pub fn scatter_cols(
        &mut self,
        indices: &(impl AsIndices + ?Sized),
        src: &impl AsView<T>,
    ) -> Result<()> {
        let (src, dst) = (input(src).t_if(true), self.output().t_if(true));
        scatter(
            "scatter_cols",
            IndexSource::of(indices).selecting("columns"),
            src,
            TableMut::plain(dst),
        )
        .map_err(transposed)
    }
}

fn gather(
    operation: &'static str,
    src: Input,
    indices: IndexSource,
    dst: Destination,
) -> Result<()> {
    let table = Table { rows: src.t_if(true), cast: None, hot: None };
    table.gather(operation, indices.selecting("columns"), dst.t()).map_err(transposed)
}

/// An error about transposes, in terms of the matrices that the caller passed.
fn transposed(mut error: Error) -> Error {
    if let Error::ShapeMismatch { expected, found, .. } = &mut error {
        (*expected, *found) = ((expected.1, expected.0), (found.1, found.0));
    }
    error
}
