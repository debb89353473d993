//! Lending a tensor's elements to cumat.

use candle_core::{Storage, Tensor};
use cumat::{ForeignView, Layout, Matrix, View};

use super::{Element, Queue, lines};
use crate::error::{Result, refuse};

impl Queue {
    /// Calls `work` with the lines of `tensor` along `dim`, which is not
    /// [in the middle](lines::is_in_the_middle). They are copied only if the strides demand it.
    ///
    /// `work` must not read another tensor. The two could share their storage, whose lock is not
    /// recursive, so a waiting writer would block both for ever.
    pub fn read<T: Element, R>(
        &self,
        tensor: &Tensor,
        dim: usize,
        work: impl FnOnce(View<T>) -> Result<R>,
    ) -> Result<R> {
        self.check_device(tensor)?;
        let (tensor, layout) = foldable(tensor, dim)?;
        let (storage, _) = tensor.storage_and_layout();
        let lend = |pointer: *const T, len: usize| {
            if layout.end() > len {
                refuse!("a tensor needs {} elements, but its storage has {len}", layout.end());
            }
            // SAFETY: the layout lies in the storage, which the lock keeps from being written or
            // freed until the view is gone. On a GPU candle queues its writes and its free on this
            // stream, or orders them by the guard's event, just as it does for its own kernels.
            let view = unsafe { ForeignView::from_raw_parts(&self.stream, pointer, layout) }?;
            work(view.view())
        };
        match &*storage {
            Storage::Cpu(storage) => {
                let elements = T::cpu_storage_as_slice(storage)?;
                lend(elements.as_ptr(), elements.len())
            }
            #[cfg(feature = "cuda")]
            Storage::Cuda(storage) => {
                use candle_core::cuda::cudarc::driver::DevicePtr;

                let (elements, stream) = (T::as_cuda_slice(storage)?, storage.device.cuda_stream());
                // The guard records the read as it drops, which must be after the work is queued.
                let (address, _guard) = elements.device_ptr(&stream);
                lend(std::ptr::with_exposed_provenance(address as usize), elements.len())
            }
            _ => unreachable!("there is no queue for this kind of device"),
        }
    }

    /// A copy of all elements as one row of `T`s, for a small operand beside the one that is read.
    pub fn copy_row<T: Element>(&self, tensor: &Tensor) -> Result<Matrix<T>> {
        self.check_device(tensor)?;
        if tensor.elem_count() == 0 {
            return Ok(Matrix::zeros(&self.stream, (1, 0))?);
        }
        let row = lines::converted(&lines::flat(&tensor.detach())?, T::DTYPE)?;
        self.read(&row, 0, |row| Ok(row.to_matrix()?))
    }
}

fn foldable(tensor: &Tensor, dim: usize) -> Result<(Tensor, Layout)> {
    if let Some(layout) = lines::fold(tensor.layout(), dim) {
        return Ok((tensor.clone(), layout));
    }
    let copy = lines::contiguous(&tensor.detach())?;
    let Some(layout) = lines::fold(copy.layout(), dim) else {
        refuse!("a tensor of {:?} is too large to address", copy.dims());
    };
    Ok((copy, layout))
}
