//! Copies to and from ndarray's arrays.

use bytemuck::{Pod, bytes_of};
use ndarray::{Array2, ArrayView2};

use crate::base::{Error, Result};
use crate::matrix::storage::Storage;
use crate::matrix::{Matrix, MatrixBase};
use crate::ops::copy::transfer;
use crate::runtime::transfer::upload_dense;
use crate::runtime::{Output, Stream};

impl<T: Pod> Matrix<T> {
    /// A copy of an array with any strides, which is read before the call returns. `home` is a
    /// device or one of its streams. The copy is row-major, unless the array is contiguous in
    /// column-major order only, which it keeps.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// use ndarray::{array, s};
    ///
    /// let array = array![[1, 2, 3], [4, 5, 6]];
    /// let matrix = Matrix::from_ndarray(&Device::cuda_or_cpu()?, array.slice(s![..;-1, ..;2]))?;
    /// assert_eq!(matrix.to_vec()?, [4, 6, 1, 3]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If it does not fit in memory.
    pub fn from_ndarray<'a>(
        home: &impl AsRef<Stream>,
        array: impl Into<ArrayView2<'a, T>>,
    ) -> Result<Self> {
        const OPERATION: &str = "Matrix::from_ndarray";
        let (home, array) = (home.as_ref(), array.into());
        if let Some(values) = array.as_slice() {
            return Self::uploaded(OPERATION, home, array.dim(), values);
        }
        if let Some(values) = array.t().as_slice() {
            return Ok(Self::uploaded(OPERATION, home, array.t().dim(), values)?.into_transposed());
        }
        let mut values = array.iter();
        let upload = &mut |dst: Output| {
            upload_dense(OPERATION, dst, |_, chunk| {
                for (slot, value) in chunk.chunks_exact_mut(size_of::<T>()).zip(&mut values) {
                    slot.copy_from_slice(bytes_of(value));
                }
            })
        };
        // SAFETY: the upload writes every element. Its chunks are whole elements, and come in order.
        unsafe { Self::build(OPERATION, home, array.dim(), upload) }
    }
}

impl<T: Pod, S: Storage> MatrixBase<T, S> {
    /// A row-major array with a copy of the elements. It waits for them.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let matrix = Matrix::from_slice(&Device::cuda_or_cpu()?, (2, 2), &[1, 2, 3, 4])?;
    /// assert_eq!(matrix.t().to_ndarray()?, ndarray::array![[1, 3], [2, 4]]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If they do not fit in host memory, the work that made them failed, or ndarray refuses the
    /// shape because an axis is longer than `isize::MAX`.
    pub fn to_ndarray(&self) -> Result<Array2<T>> {
        const OPERATION: &str = "to_ndarray";
        let ((rows, cols), values) = (self.shape(), transfer::to_vec(OPERATION, self.input())?);
        Array2::from_shape_vec((rows, cols), values).map_err(|_| {
            Error::layout(OPERATION, format_args!("{rows} x {cols} is too large for ndarray"))
        })
    }
}
