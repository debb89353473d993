//! Giving a matrix away.

use std::ffi::c_void;
use std::ptr::null_mut;

use dlpark::DlpackFlags;
use dlpark::ffi::{DLManagedTensorVersioned, DLPackVersion, DLTensor};

use super::{DlpackElement, data_type, device_of};
use crate::base::{Error, Result, pointer};
use crate::matrix::Matrix;
use crate::runtime::Stream;
use crate::runtime::gpu::Consumer;
use crate::runtime::gpu::recorder;

/// What a tensor's `manager_ctx` points to. The matrix's home is the consumer's stream.
struct Export<T> {
    matrix: Matrix<T>,
    /// `None` on the CPU.
    consumer: Option<Consumer>,
    shape: [i64; 2],
    strides: [i64; 2],
}

impl<T: DlpackElement> Matrix<T> {
    /// Gives the matrix away with no copy, as a pointer to a two-dimensional, writable
    /// `DLManagedTensorVersioned`. In Python that goes in a capsule named `dltensor_versioned`.
    ///
    /// `consumer` is the stream that `__dlpack__` was given, [adopted](Stream::adopt). Work that is
    /// queued on it from now on follows every use of the matrix. The tensor's deleter frees the
    /// memory after the work that is then on `consumer`, so a consumer that moves on to other
    /// streams must first make `consumer` wait for them. Neither this call nor the deleter blocks,
    /// unless the matrix is the last thing on its device. Any thread may call the deleter, once. If
    /// `consumer` is another thread's default stream, the memory is freed when that thread next
    /// allocates, exports or [releases memory](crate::Device::release_unused_memory), or has ended.
    ///
    /// A consumer that passes the stream -1 wants no synchronisation. Give it the matrix's own
    /// [`stream`](crate::MatrixBase::stream).
    ///
    /// ```
    /// # use cumat::{Device, ForeignView, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let tensor = Matrix::from_slice(&device, (2, 2), &[1, 2, 3, 4])?.into_dlpack(&device)?;
    /// // SAFETY: the tensor is live, ours alone, and ready on the device's stream.
    /// let view = unsafe { ForeignView::<i32>::from_dlpack(&device, tensor) }?;
    /// assert_eq!(view.row(1)?.to_vec()?, [3, 4]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `consumer` is on another device, the device has failed, or the matrix is empty with an
    /// axis longer than `i64::MAX`. The matrix is then dropped.
    pub fn into_dlpack(mut self, consumer: &impl AsRef<Stream>) -> Result<*mut c_void> {
        const OPERATION: &str = "into_dlpack";
        let (consumer, (rows, cols)) = (consumer.as_ref(), self.shape());
        self.stream().check_same_device(OPERATION, consumer)?;
        let (Ok(height), Ok(width)) = (i64::try_from(rows), i64::try_from(cols)) else {
            let reason = format_args!("{rows} x {cols} is too large for DLPack");
            return Err(Error::layout(OPERATION, reason));
        };
        recorder::check_closed().map_err(|fault| fault.during(OPERATION))?;
        self.input().buffer.disable_graphs();
        self.set_stream(consumer)?;
        self.input().mark_use(OPERATION, true)?;

        let data = if self.is_empty() { null_mut() } else { pointer(self.input().region.address) };
        // An owned matrix has no gaps, so no stride is longer than an axis.
        let strides = <[usize; 2]>::from(self.layout().strides()).map(|stride| stride as i64);
        let export = Box::into_raw(Box::new(Export {
            matrix: self,
            consumer: consumer.gpu().map(|gpu| gpu.export_to(consumer.id())),
            shape: [height, width],
            strides,
        }));
        // SAFETY: the box is live until the deleter runs.
        let (shape, strides) = unsafe { (&raw mut (*export).shape, &raw mut (*export).strides) };
        let tensor = DLManagedTensorVersioned {
            version: DLPackVersion::CURRENT,
            manager_ctx: export.cast(),
            deleter: Some(delete::<T>),
            flags: DlpackFlags::empty(),
            dl_tensor: DLTensor {
                data,
                device: device_of(consumer),
                ndim: 2,
                dtype: data_type::<T>(),
                shape: shape.cast(),
                strides: strides.cast(),
                byte_offset: 0,
            },
        };
        Ok(Box::into_raw(Box::new(tensor)).cast())
    }
}

/// # Safety
/// `tensor` is null, or came from `Matrix::<T>::into_dlpack` and is never used again.
unsafe extern "C" fn delete<T: DlpackElement>(tensor: *mut DLManagedTensorVersioned) {
    if tensor.is_null() {
        return;
    }
    // SAFETY: the caller's contract; `into_dlpack` made both boxes.
    let export = unsafe { Box::from_raw(Box::from_raw(tensor).manager_ctx.cast::<Export<T>>()) };
    let Export { matrix, consumer, .. } = *export;
    // The matrix may be the last thing on its device, which must outlive the call below.
    let (device, access) = (matrix.device(), matrix.input().access(true));
    if let Some((gpu, consumer)) = device.stream().gpu().zip(consumer) {
        gpu.take_back(consumer, access, Box::new(matrix));
    }
}
