//! The matrix type, in all its kinds.

mod host;
mod operand;
mod owned;
mod shared;
pub(crate) mod storage;
mod view;
mod view_mut;

use std::marker::PhantomData;

use bytemuck::Pod;
pub use operand::{AsView, AsViewMut};
pub(crate) use operand::{input, output};
pub(crate) use owned::check_values;
use storage::{Exclusive, Mapped, Owned, Owner, PageLocked, Shared, Storage};

use crate::base::{IntoShapeError, Layout, Order, Result, Shape};
use crate::runtime::{Completion, Device, Stream};

/// A matrix that owns device memory. Dropping it frees the memory once queued work is done with it,
/// without blocking.
pub type Matrix<T> = MatrixBase<T, Owned>;

/// A matrix that owns page-locked host memory.
///
/// The device reads and writes it directly, so it is an operand like any other, and the calls return
/// at once. Its host accessors wait for that work, and so does dropping it.
///
/// ```
/// use cumat::{Device, HostMatrix};
///
/// let mut table = HostMatrix::from_vec(&Device::cuda_or_cpu()?, (3, 2), vec![1, 2, 3, 4, 5, 6])?;
/// let batch = table.gather_rows(&[2, 0])?; // returns at once
/// table.as_mut_slice()?[0] = 9; // waits until the rows have been read
/// assert_eq!(batch.to_vec()?, [5, 6, 1, 2]);
/// # Ok::<(), cumat::Error>(())
/// ```
pub type HostMatrix<T> = MatrixBase<T, PageLocked>;

/// A read-only view, from any device, of a [`HostMatrix`] that it keeps alive: see
/// [`HostMatrix::share`].
pub type SharedHostMatrix<T> = MatrixBase<T, Mapped>;

/// A shared borrow of all or part of a matrix. It cannot outlive the matrix.
pub type View<'a, T> = MatrixBase<T, Shared<'a>>;

/// An exclusive borrow of all or part of a matrix.
///
/// Methods that narrow it consume it, so that they chain. Call [`view_mut`](MatrixBase::view_mut)
/// first to keep it. While it lives, nothing else can reach the matrix.
pub type ViewMut<'a, T> = MatrixBase<T, Exclusive<'a>>;

/// What [`Matrix`], [`HostMatrix`], [`View`], [`ViewMut`] and the
/// [foreign views](crate::ForeignView) have in common: every operation.
///
/// Copies work for any [`Pod`] element and keep every bit. Views cost nothing, may have either
/// [`Order`], and are accepted wherever a matrix is.
pub struct MatrixBase<T, S> {
    storage: S,
    /// Invariant: it lies within the buffer. For a mutable kind, nothing else reaches its elements.
    layout: Layout,
    element: PhantomData<fn() -> T>,
}

impl<T: Pod, S: Storage> MatrixBase<T, S> {
    pub(crate) fn new(storage: S, layout: Layout) -> Self {
        Self { storage, layout, element: PhantomData }
    }

    /// Rows and columns.
    pub fn shape(&self) -> Shape {
        self.layout.shape()
    }

    /// The number of rows.
    pub fn nrows(&self) -> usize {
        self.shape().0
    }

    /// The number of columns.
    pub fn ncols(&self) -> usize {
        self.shape().1
    }

    /// The number of elements.
    #[doc(alias("numel", "size"))]
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.layout.is_empty()
    }

    /// The storage order.
    pub fn order(&self) -> Order {
        self.layout.order()
    }

    /// Where the elements lie in the owner's buffer.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The device that works on this matrix.
    pub fn device(&self) -> Device {
        self.stream().device()
    }

    /// The home stream.
    pub fn stream(&self) -> &Stream {
        self.storage.parts().1
    }

    /// Swaps rows and columns without moving an element, and so changes the storage order.
    ///
    /// This is how to own a column-major matrix: create its transpose, and call this.
    #[must_use]
    pub fn into_transposed(self) -> Self {
        Self::new(self.storage, self.layout.t())
    }

    /// Waits until all queued writes to these elements are done.
    ///
    /// Operations need no such call. It serves to pace a pipeline, or to see a failure early.
    ///
    /// # Errors
    /// If that work failed.
    pub fn wait(&self) -> Result<()> {
        self.input().wait("wait", false)
    }

    /// Like [`wait`](Self::wait), as a future. Work that is queued after this call does not delay it.
    ///
    /// ```
    /// use cumat::{HostMatrix, Matrix, Result};
    ///
    /// async fn first_token(tokens: &Matrix<i64>, host: &mut HostMatrix<i64>) -> Result<i64> {
    ///     host.copy_from(tokens)?;
    ///     host.completion().await?;
    ///     Ok(host.as_slice()?[0]) // does not block
    /// }
    /// ```
    pub fn completion(&self) -> Completion {
        Completion::of_writes(self.input())
    }

    /// Whether [`wait`](Self::wait) would return at once.
    ///
    /// # Errors
    /// If queued work failed.
    pub fn is_ready(&self) -> Result<bool> {
        self.input().is_ready("is_ready")
    }
}

impl<T: Pod, S: Owner> MatrixBase<T, S> {
    /// Like [`reshape`](Self::reshape), but the result owns the elements. None of them moves.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let row = Matrix::<i32>::arange(&Device::cuda_or_cpu()?, 0..6)?;
    /// let row = row.into_shape((4, 2)).unwrap_err().matrix;
    /// assert_eq!(row.into_shape((3, 2))?.col(0)?.to_vec()?, [0, 2, 4]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `reshape`. The error holds the matrix, unchanged.
    #[doc(alias("into_reshaped", "flatten"))]
    #[allow(clippy::result_large_err, reason = "it is about as large as the matrix")]
    pub fn into_shape(self, shape: Shape) -> Result<Self, IntoShapeError<Self>> {
        match self.layout.reshape("into_shape", shape) {
            Ok(layout) => Ok(Self::new(self.storage, layout)),
            Err(error) => Err(IntoShapeError { error, matrix: self }),
        }
    }

    /// Moves the matrix's home to another stream. Work already queued stays ordered.
    ///
    /// # Errors
    /// If the stream is on another device.
    pub fn set_stream(&mut self, home: &impl AsRef<Stream>) -> Result<()> {
        let stream = home.as_ref();
        self.stream().check_same_device("set_stream", stream)?;
        self.storage.set_home(stream.clone());
        Ok(())
    }
}
