//! Creating matrices in device memory.

use std::cell::OnceCell;

use bytemuck::Pod;

use super::Matrix;
use super::storage::Owned;
use crate::base::{Error, Layout, Order, Result, Shape, check_len};
use crate::runtime::gpu::recorder::Switch;
use crate::runtime::host::copy_bytes;
use crate::runtime::{Allocate, Buffer, Destination, Output, Stream, transfer};

impl<T: Pod> Matrix<T> {
    /// A row-major matrix with a copy of `values`, which are read before the call returns. `home`
    /// is a device or one of its streams.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let matrix = Matrix::from_slice(&Device::cuda_or_cpu()?, (2, 3), &[1, 2, 3, 4, 5, 6])?;
    /// assert_eq!(matrix.col(1)?.to_vec()?, [2, 5]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `values` has another length than `shape`, or the matrix does not fit in memory.
    #[doc(alias("tensor", "from_numpy", "asarray", "upload"))]
    pub fn from_slice(home: &impl AsRef<Stream>, shape: Shape, values: &[T]) -> Result<Self> {
        Self::uploaded("Matrix::from_slice", home.as_ref(), shape, values)
    }

    pub(crate) fn uploaded(
        operation: &'static str,
        home: &Stream,
        shape: Shape,
        values: &[T],
    ) -> Result<Self> {
        check_values(operation, shape, values.len())?;
        let upload = &mut |dst: Output| {
            transfer::upload_dense(operation, dst, |start, chunk| {
                let bytes = &bytemuck::cast_slice(values)[start..][..chunk.len()];
                copy_bytes(bytes, chunk, home.gpu().is_some());
            })
        };
        // SAFETY: the upload writes every element.
        unsafe { Self::build(operation, home, shape, upload) }
    }

    /// One row of values that a call on `stream` reads, and that may outlive it.
    pub(crate) fn constant(operation: &'static str, stream: &Stream, values: &[T]) -> Result<Self> {
        // The upload must run now, even if the call is being captured into a graph.
        let _now = Switch::off();
        let is_running = stream.gpu().is_none_or(|gpu| gpu.check_running(stream.id()).is_ok());
        let device = stream.device();
        let home = if is_running { stream } else { device.stream() };
        let mut matrix = Self::uploaded(operation, home, (1, values.len()), values)?;
        // Whatever keeps it must not keep an adopted stream with it.
        matrix.set_stream(&device).map(|()| matrix)
    }

    /// A row-major matrix whose elements `write` makes.
    ///
    /// # Safety
    /// `write` writes every element, or fails.
    pub(crate) unsafe fn build(
        operation: &'static str,
        home: &Stream,
        shape: Shape,
        write: &mut dyn FnMut(Output) -> Result<()>,
    ) -> Result<Self> {
        // SAFETY: the matrix is returned only if all of it has been written.
        let mut matrix = unsafe { Self::unwritten(operation, home, Order::RowMajor, shape) }?;
        write(matrix.output()).map(|()| matrix)
    }

    /// Like [`build`](Self::build), but with no allocation until `write` has checked its operands.
    ///
    /// # Safety
    /// `write` writes every element, or fails.
    pub(crate) unsafe fn build_late(
        operation: &'static str,
        home: &Stream,
        shape: Shape,
        write: &mut dyn FnMut(Destination) -> Result<()>,
    ) -> Result<Self> {
        let late = Late { operation, home, shape, matrix: OnceCell::new() };
        write(Destination::new(home, shape, &late))?;
        Ok(late.matrix.into_inner().expect("an operation that succeeds opens its destination"))
    }

    /// A matrix with no gaps, whose elements are whatever the memory held before.
    ///
    /// # Safety
    /// Every element must be written before the matrix reaches the user.
    pub(crate) unsafe fn unwritten(
        operation: &'static str,
        home: &Stream,
        order: Order,
        shape: Shape,
    ) -> Result<Self> {
        let layout = Layout::dense(operation, order, shape)?;
        let bytes = byte_len::<T>(operation, layout, "device memory")?;
        let buffer =
            Buffer::new(home, bytes, align_of::<T>()).map_err(|fault| fault.during(operation))?;
        Ok(Self::new(Owned { buffer, stream: home.clone() }, layout))
    }
}

/// The matrix of [`Matrix::build_late`].
struct Late<'a, T: Pod> {
    operation: &'static str,
    home: &'a Stream,
    shape: Shape,
    matrix: OnceCell<Matrix<T>>,
}

impl<T: Pod> Allocate for Late<'_, T> {
    fn output(&self) -> Result<Output<'_>> {
        let matrix = match self.matrix.get() {
            Some(matrix) => matrix,
            None => {
                let Self { operation, home, shape, .. } = *self;
                // SAFETY: the matrix is returned only if all of it has been written.
                let new = unsafe { Matrix::unwritten(operation, home, Order::RowMajor, shape) }?;
                self.matrix.get_or_init(|| new)
            }
        };
        // SAFETY: the matrix is new, and only the operation that writes it can reach it.
        Ok(unsafe { Output::new(matrix.input()) })
    }
}

/// Checks that `len` values fill a matrix of `shape`, and returns its row-major layout.
pub(crate) fn check_values(operation: &'static str, shape: Shape, len: usize) -> Result<Layout> {
    let layout = Layout::dense(operation, Order::RowMajor, shape)?;
    let what = format_args!("values for a {} x {} matrix", shape.0, shape.1);
    check_len(operation, what, layout.len(), len)?;
    Ok(layout)
}

pub(super) fn byte_len<T>(
    operation: &'static str,
    layout: Layout,
    memory: &'static str,
) -> Result<usize> {
    let bytes = layout.len() as u128 * size_of::<T>() as u128;
    usize::try_from(bytes).map_err(|_| Error::OutOfMemory { operation, bytes, memory })
}
