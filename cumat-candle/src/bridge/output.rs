//! New memory of candle's, for cumat to write.

use std::ops::{Deref, DerefMut};
#[cfg(feature = "cuda")]
use std::sync::Arc;

#[cfg(feature = "cuda")]
use candle_core::cuda::cudarc::driver::{CudaSlice, CudaStream, DevicePtrMut, SyncOnDrop};
use candle_core::{CudaDevice, Device, Layout, Shape, Storage};
use cumat::{ForeignViewMut, View};

use super::{Computed, Element, Queue, lines};
use crate::error::{Result, refuse};

/// A contiguous result that nothing else can reach yet, so that it overlaps no operand.
pub(crate) struct Output<'a, T> {
    queue: &'a Queue,
    shape: Shape,
    memory: Memory<T>,
}

enum Memory<T> {
    Cpu(Vec<T>),
    #[cfg(feature = "cuda")]
    Cuda(CudaSlice<T>, Arc<CudaStream>, CudaDevice),
}

impl<'a, T: Element> Output<'a, T> {
    /// On a GPU its elements are arbitrary, so the caller writes all of them.
    pub fn new(queue: &'a Queue, dims: &[usize]) -> Result<Self> {
        let len = lines::product(dims);
        let memory = match &queue.device {
            _ if len > isize::MAX as usize / size_of::<T>() => None,
            Device::Cuda(device) => Some(allocate_on_gpu(device, len)?),
            _ => bytemuck::try_zeroed_vec(len).ok().map(Memory::Cpu),
        };
        let Some(memory) = memory else {
            refuse!("a result of {dims:?} does not fit in memory");
        };
        Ok(Self { queue, shape: dims.into(), memory })
    }

    /// A copy of one of cumat's own matrices.
    pub fn copy_of(queue: &'a Queue, matrix: View<T>) -> Result<Computed> {
        let mut copy = Self::new(queue, &[matrix.nrows(), matrix.ncols()])?;
        copy.lines(1)?.copy_from(&matrix)?;
        Ok(copy.finish())
    }

    /// Its lines along `dim`, which is not [in the middle](lines::is_in_the_middle).
    pub fn lines(&mut self, dim: usize) -> Result<Lines<'_, T>> {
        let layout = lines::fold(&Layout::contiguous(&self.shape), dim)
            .expect("a contiguous tensor folds along its first and its last dimension");
        let (pointer, _guard) = match &mut self.memory {
            Memory::Cpu(elements) => (elements.as_mut_ptr(), None),
            #[cfg(feature = "cuda")]
            Memory::Cuda(elements, stream, _) => {
                let (address, guard) = elements.device_ptr_mut(stream);
                (std::ptr::with_exposed_provenance_mut(address as usize), Some(guard))
            }
        };
        // SAFETY: the layout covers exactly the allocation, which the view borrows exclusively. Host
        // memory is zeroed, and a GPU's bytes are all valid `T`s. A GPU's memory was allocated on this
        // stream, and candle's later uses of it follow that stream or the guard's event.
        let view = unsafe { ForeignViewMut::from_raw_parts(&self.queue.stream, pointer, layout) }?;
        Ok(Lines { view, _guard })
    }

    pub fn finish(self) -> Computed {
        let storage = match self.memory {
            Memory::Cpu(elements) => Storage::Cpu(T::to_cpu_storage_owned(elements)),
            #[cfg(feature = "cuda")]
            Memory::Cuda(elements, _, device) => {
                Storage::Cuda(T::wrap_cuda_slice(elements, device))
            }
        };
        Computed::new(storage, self.shape)
    }
}

#[cfg(feature = "cuda")]
fn allocate_on_gpu<T: Element>(device: &CudaDevice, len: usize) -> Result<Memory<T>> {
    // SAFETY: any bytes are a valid `T`, and the caller has checked that the size does not overflow.
    let elements = unsafe { device.alloc(len) }?;
    Ok(Memory::Cuda(elements, device.cuda_stream(), device.clone()))
}

#[cfg(not(feature = "cuda"))]
fn allocate_on_gpu<T>(_: &CudaDevice, _: usize) -> Result<Memory<T>> {
    unreachable!("without the `cuda` feature there is no queue for a GPU")
}

#[cfg(feature = "cuda")]
type Guard<'a> = SyncOnDrop<'a>;
#[cfg(not(feature = "cuda"))]
type Guard<'a> = &'a ();

pub(crate) struct Lines<'a, T: Element> {
    view: ForeignViewMut<T>,
    /// It records the write for cudarc, so it is dropped after the view.
    _guard: Option<Guard<'a>>,
}

impl<T: Element> Deref for Lines<'_, T> {
    type Target = ForeignViewMut<T>;

    fn deref(&self) -> &Self::Target {
        &self.view
    }
}

impl<T: Element> DerefMut for Lines<'_, T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.view
    }
}

/// It makes the borrow last until the view is dropped, whatever the guard's type.
impl<T: Element> Drop for Lines<'_, T> {
    fn drop(&mut self) {}
}
