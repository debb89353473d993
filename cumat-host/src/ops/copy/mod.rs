//! Copies between any two views, and the other operations that take elements one by one: casts, fills
//! and transfers.

pub(crate) mod cpu;
pub(crate) mod map;
pub(crate) mod method;
pub(crate) mod plan;
pub(crate) mod tiling;
pub(crate) mod transpose;

pub(crate) mod arange;
pub(crate) mod cast;
pub(crate) mod fill;
mod flatten;
mod format;
pub(crate) mod scaled;
mod snapshot;
mod to_device;
pub(crate) mod transfer;

use bytemuck::Pod;

use self::scaled::Cast;
use crate::base::{Result, Shape};
use crate::matrix::storage::{Storage, StorageMut};
use crate::matrix::{AsView, Matrix, MatrixBase, input};
use crate::runtime::{Call, Input, Output};

impl<T: Pod, S: Storage> MatrixBase<T, S> {
    /// A row-major copy in device memory, with no gaps.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let matrix = Matrix::from_slice(&Device::cuda_or_cpu()?, (2, 2), &[1, 2, 3, 4])?;
    /// let transposed = matrix.t().to_matrix()?;
    /// assert_eq!(transposed.reshape((1, 4))?.to_vec()?, [1, 3, 2, 4]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If it does not fit in memory.
    #[doc(alias("contiguous", "ascontiguousarray", "to_owned"))]
    pub fn to_matrix(&self) -> Result<Matrix<T>> {
        const OPERATION: &str = "to_matrix";
        let write = &mut |dst: Output| copy(OPERATION, None, self.input(), dst);
        // SAFETY: a copy writes every element.
        unsafe { Matrix::build(OPERATION, self.stream(), self.shape(), write) }
    }
}

impl<T: Pod> Matrix<T> {
    /// A copy with the same storage order and home stream. There is no `Clone`, since a copy can fail.
    ///
    /// ```
    /// # use cumat::{Device, Matrix, Order};
    /// let matrix = Matrix::from_slice(&Device::cuda_or_cpu()?, (2, 2), &[1, 2, 3, 4])?.into_transposed();
    /// let copy = matrix.try_clone()?;
    /// assert_eq!((copy.order(), copy.to_vec()?), (Order::ColMajor, matrix.to_vec()?));
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If it does not fit in memory.
    #[doc(alias("clone", "copy"))]
    pub fn try_clone(&self) -> Result<Self> {
        const OPERATION: &str = "try_clone";
        // SAFETY: the matrix is returned only after a copy, which writes every element.
        let mut clone =
            unsafe { Self::unwritten(OPERATION, self.stream(), self.order(), self.shape()) }?;
        copy(OPERATION, None, self.input(), clone.output()).map(|()| clone)
    }
}

impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
    /// Overwrites each element with that of `src`, whatever their layouts. Either may be page-locked
    /// host memory, which makes this an upload or a download that returns at once.
    ///
    /// ```
    /// # use cumat::{Device, HostMatrix, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let mut host = HostMatrix::zeros(&device, (2, 1))?;
    /// host.copy_from(&Matrix::from_slice(&device, (1, 2), &[1, 2])?.t())?;
    /// assert_eq!(host.as_slice()?, [1, 2]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes or the devices differ. [`to_device_into`](Self::to_device_into) copies between
    /// devices.
    #[doc(alias("copy_", "copyto", "assign"))]
    pub fn copy_from(&mut self, src: &impl AsView<T>) -> Result<()> {
        copy("copy_from", None, input(src), self.output())
    }
}

/// Copies items that are alike, or casts them.
pub(super) fn copy(
    operation: &'static str,
    cast: Option<Cast>,
    src: Input,
    dst: Output,
) -> Result<()> {
    let (mut call, dst) = Call::writing(operation, dst);
    let src = call.read(src)?;
    call.check_shape("the source", dst.shape(), src)?;
    assert!(cast.map_or(src.item_bytes == dst.item_bytes, |cast| cast.suits(src, dst)));
    // SAFETY: the regions have one shape, and the items that the cast names.
    unsafe {
        call.run(
            |steps| plan::copy_or_cast(steps, cast, src, dst),
            || cpu::copy_or_cast(cast, src, dst),
        )
    }
}

/// A copy of the first rows and columns of a result whose size was not known when it was made, so that the rest
/// can be freed.
pub(crate) fn trimmed<T: Pod>(
    operation: &'static str,
    result: &Matrix<T>,
    shape: Shape,
) -> Result<Matrix<T>> {
    let corner = result.input().block((0..shape.0 as u64, 0..shape.1 as u64));
    // SAFETY: a copy writes every element.
    unsafe {
        Matrix::build(operation, result.stream(), shape, &mut |dst| {
            copy(operation, None, corner, dst)
        })
    }
}
