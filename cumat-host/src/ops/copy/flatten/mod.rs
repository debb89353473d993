//! A matrix of indices as a list.

use crate::indices::{AsIndices, Entries, IntegerIndex, Integers, Lenient, sealed};
use crate::matrix::storage::Storage;
use crate::matrix::{MatrixBase, View};
use crate::ops::copy::copy;
use crate::runtime::{Input, Output};

impl<'a> Lenient<'a> {
    /// Borrows a matrix of integers of any shape, to be read row after row.
    ///
    /// A row, a column or a row-major matrix with no gaps is used where it lies, and so is any matrix
    /// in [`take_along_rows`](crate::MatrixBase::take_along_rows). Otherwise each operation first
    /// copies the indices on the device. That does not wait, but it allocates, so a CUDA graph cannot
    /// capture it.
    ///
    /// ```
    /// # use cumat::{Device, Lenient, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let table = Matrix::from_slice(&device, (3, 1), &[10, 11, 12])?;
    /// let tokens = Matrix::from_slice(&device, (2, 2), &[2, 0, 1, -1])?;
    /// assert_eq!(table.gather_rows(&Lenient::flattened(&tokens))?.to_vec()?, [12, 10, 11, 0]);
    /// assert_eq!(table.gather_rows(&Lenient::flattened(tokens.t()))?.to_vec()?, [12, 11, 10, 0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    #[doc(alias("flatten", "ravel"))]
    pub fn flattened<I: IntegerIndex>(values: impl Into<View<'a, I>>) -> Self {
        Self(integers(values.into().lenient()))
    }
}

impl<I: IntegerIndex, S: Storage> AsIndices for MatrixBase<I, S> {}

impl<I: IntegerIndex, S: Storage> sealed::Sealed for MatrixBase<I, S> {
    fn entries(&self) -> Entries<'_> {
        Entries::Matrix(integers(self.view()))
    }
}

fn integers<I: IntegerIndex>(values: View<I>) -> Integers {
    let copy = |operation, src: Input, dst: Output| copy(operation, None, src, dst);
    Integers { input: values.into_input(), signed: I::SIGNED, copy: Some(copy) }
}
