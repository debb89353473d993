//! Shared views.

use std::ops::RangeBounds;

use bytemuck::Pod;

use super::storage::{Shared, Storage};
use super::{MatrixBase, View};
use crate::base::{Layout, Result, Shape};
use crate::runtime::Stream;

/// Shared views. Each returns a [`View`], which for a view of a view lives as long as the owner.
/// A range outside the matrix is an [`Error::OutOfBounds`](crate::Error::OutOfBounds).
///
/// ```
/// # use cumat::{Device, Matrix};
/// let matrix = Matrix::from_slice(&Device::cuda_or_cpu()?, (2, 3), &[1, 2, 3, 4, 5, 6])?;
/// let corner = matrix.cols(1..)?.t();
/// assert_eq!(corner.to_vec()?, [2, 5, 3, 6]);
/// # Ok::<(), cumat::Error>(())
/// ```
impl<T: Pod, S: Storage> MatrixBase<T, S> {
    /// The whole matrix.
    #[must_use]
    pub fn view(&self) -> View<'_, T> {
        View::new(Shared::of(&self.storage), self.layout)
    }

    /// The transpose.
    #[must_use]
    #[doc(alias = "transpose")]
    pub fn t(&self) -> MatrixBase<T, S::Shared<'_>> {
        self.narrowed(self.layout.t())
    }

    /// A range of rows.
    #[doc(alias("narrow", "slice"))]
    pub fn rows(&self, rows: impl RangeBounds<usize>) -> Result<MatrixBase<T, S::Shared<'_>>> {
        Ok(self.narrowed(self.layout.block("rows", rows, ..)?))
    }

    /// A range of columns.
    #[doc(alias("narrow", "slice"))]
    pub fn cols(&self, cols: impl RangeBounds<usize>) -> Result<MatrixBase<T, S::Shared<'_>>> {
        Ok(self.narrowed(self.layout.block("cols", .., cols)?))
    }

    /// One row, as a 1 x n matrix.
    pub fn row(&self, row: usize) -> Result<MatrixBase<T, S::Shared<'_>>> {
        Ok(self.narrowed(self.layout.block("row", row..=row, ..)?))
    }

    /// One column, as an n x 1 matrix.
    pub fn col(&self, col: usize) -> Result<MatrixBase<T, S::Shared<'_>>> {
        Ok(self.narrowed(self.layout.block("col", .., col..=col)?))
    }

    /// A range of rows and of columns.
    pub fn block(
        &self,
        rows: impl RangeBounds<usize>,
        cols: impl RangeBounds<usize>,
    ) -> Result<MatrixBase<T, S::Shared<'_>>> {
        Ok(self.narrowed(self.layout.block("block", rows, cols)?))
    }

    /// The same elements, row after row, in another shape. It is a view, unlike
    /// [`into_shape`](Self::into_shape).
    ///
    /// # Errors
    /// If the sizes differ, or the rows do not follow each other in memory.
    pub fn reshape(&self, shape: Shape) -> Result<MatrixBase<T, S::Shared<'_>>> {
        Ok(self.narrowed(self.layout.reshape("reshape", shape)?))
    }

    /// The matrix that `layout` describes, with these elements as its flat buffer.
    ///
    /// # Errors
    /// If it ends past them, or the rows do not follow each other in memory.
    #[doc(alias = "as_strided")]
    pub fn with_layout(&self, layout: Layout) -> Result<MatrixBase<T, S::Shared<'_>>> {
        Ok(self.narrowed(self.layout.overlay("with_layout", layout)?))
    }

    /// `layout` holds only elements of `self`.
    fn narrowed(&self, layout: Layout) -> MatrixBase<T, S::Shared<'_>> {
        MatrixBase::new(self.storage.share(), layout)
    }
}

impl<'a, T: Pod> View<'a, T> {
    /// The same view with another home stream, on which results made from it will be.
    ///
    /// ```
    /// # use cumat::{Device, Matrix, Stream};
    /// # let device = Device::cuda_or_cpu()?;
    /// let (table, side) = (Matrix::<f32>::zeros(&device, (2, 2))?, Stream::new(&device)?);
    /// assert_eq!(table.view().on(&side)?.gather_rows(&[1])?.stream(), &side);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the stream is on another device.
    pub fn on(self, home: &'a impl AsRef<Stream>) -> Result<Self> {
        let stream = home.as_ref();
        self.stream().check_same_device("on", stream)?;
        Ok(Self::new(Shared { stream, ..self.storage }, self.layout))
    }

    /// The same view, marked so that an operation accepts what would be a
    /// [late error](crate::Error#late-errors) about it. Views of it are lenient too.
    ///
    /// | Marked | In place of the error |
    /// |---|---|
    /// | Indices | As for [`Lenient`](crate::Lenient): one out of range gathers zeros, and a scatter skips it. |
    /// | Keys, expert ids, the positions of a combine | Any that is out of range is padding, as -1 is. |
    /// | Offsets or lengths | They are [repaired](crate::Bags#lenient-bags), and the bags are cut at the end of each list. |
    /// | The rows that are padded or unpadded | A bag may be longer than the width. |
    /// | Either side of a [cast](MatrixBase::cast) to integers | Values saturate, and a NaN gives 0. |
    /// | A [destination](crate::ViewMut::lenient) | It gets the results that fit. The count is still the true one. |
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let keys = Matrix::from_slice(&Device::cuda_or_cpu()?, (1, 4), &[0, 1, 12, 1])?;
    /// assert!(keys.bincount::<i64>(2).and_then(|counts| counts.to_vec()).is_err());
    /// assert_eq!(keys.view().lenient().bincount::<i64>(2)?.to_vec()?, [1, 2]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    #[must_use]
    #[doc(alias("unchecked", "truncate", "clip", "drop_invalid"))]
    pub fn lenient(self) -> Self {
        Self::new(Shared { is_lenient: true, ..self.storage }, self.layout)
    }
}

impl<T> Clone for View<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for View<'_, T> {}

impl<'a, T: Pod, S: Storage> From<&'a MatrixBase<T, S>> for View<'a, T> {
    fn from(matrix: &'a MatrixBase<T, S>) -> Self {
        matrix.view()
    }
}
