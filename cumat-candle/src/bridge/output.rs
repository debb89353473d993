//! New memory of candle's, for cumat to write.

use std::cell::RefCell;
use std::marker::PhantomData;

#[cfg(feature = "cuda")]
use candle_core::{CudaStorage, cuda::CudaStorageSlice};
use candle_core::{Layout, Shape, Storage};
use cumat::{ForeignViewMut, View, ViewMut};

#[cfg(feature = "cuda")]
use super::cuda::truncate;
use super::lend::sealed::{Lendable, Places};
use super::lend::{Memory, Request};
use super::{Computed, Native, Queue, lines};
use crate::error::{Result, refuse};

/// A contiguous result that nothing else can reach yet.
pub(crate) struct Output<T> {
    storage: RefCell<Storage>,
    shape: Shape,
    element: PhantomData<T>,
}

impl<T: Native> Output<T> {
    /// So many spare elements are not worth a copy.
    pub const SMALL: usize = 1 << 16;

    /// On a GPU its elements are arbitrary, so the caller writes all of them.
    pub fn new(queue: &Queue, dims: &[usize]) -> Result<Self> {
        let len = lines::product(dims);
        let storage = match &queue.device {
            _ if len > isize::MAX as usize / size_of::<T>() => None,
            #[cfg(feature = "cuda")]
            candle_core::Device::Cuda(device) => {
                // SAFETY: any bytes are a valid `T`, and the size does not overflow.
                let elements = unsafe { device.alloc(len) }?;
                Some(Storage::Cuda(T::wrap_cuda_slice(elements, device.clone())))
            }
            _ => bytemuck::try_zeroed_vec(len).ok().map(T::to_cpu_storage_owned).map(Storage::Cpu),
        };
        let Some(storage) = storage else {
            refuse!("a result of {dims:?} does not fit in memory");
        };
        Ok(Self { storage: storage.into(), shape: dims.into(), element: PhantomData })
    }

    /// A copy of one of cumat's own matrices.
    pub fn copy_of(queue: &Queue, matrix: View<T>) -> Result<Computed> {
        let mut copy = Self::new(queue, &[matrix.nrows(), matrix.ncols()])?;
        queue.lend(copy.along(1), |mut copy| copy.copy_from(&matrix))?;
        Ok(copy.finish())
    }

    /// Its lines along `dim`, which is not [in the middle](lines::is_in_the_middle), to be lent.
    pub fn along(&mut self, dim: usize) -> Lines<'_, T> {
        Lines { output: self, dim }
    }

    /// Its first `len` elements. They are copied, unless little of the room is left over.
    pub fn trimmed(mut self, queue: &Queue, len: usize) -> Result<Computed> {
        if self.shape.elem_count() - len <= Self::SMALL.max(len) {
            return Ok(Computed::new(truncated::<T>(self.storage.into_inner(), len)?, len.into()));
        }
        let mut part = Self::new(queue, &[len])?;
        queue.lend((self.along(0), part.along(0)), |(room, mut part)| {
            part.copy_from(&room.cols(..len)?)
        })?;
        Ok(part.finish())
    }

    pub fn finish(self) -> Computed {
        Computed::new(self.storage.into_inner(), self.shape)
    }
}

/// The same memory, with a length of `len`, which is no more than it had. candle 0.11.0 copies whole storages.
fn truncated<T: Native>(storage: Storage, len: usize) -> Result<Storage> {
    Ok(match storage {
        Storage::Cpu(storage) => {
            let mut elements = T::cpu_storage_data(storage)?;
            elements.truncate(len);
            Storage::Cpu(T::to_cpu_storage_owned(elements))
        }
        #[cfg(feature = "cuda")]
        Storage::Cuda(CudaStorage { slice, device }) => {
            macro_rules! cut {
                ($($variant:ident)+) => {
                    match slice {
                        $(CudaStorageSlice::$variant(it) => CudaStorageSlice::$variant(truncate(&device.cuda_stream(), it, len)),)+
                        _ => unreachable!("no result has narrower floats"),
                    }
                };
            }
            Storage::Cuda(CudaStorage {
                slice: cut!(U8 U32 I16 I32 I64 BF16 F16 F32 F64 F8E4M3),
                device,
            })
        }
        _ => unreachable!("there is no queue for this kind of device"),
    })
}

pub(crate) struct Lines<'a, T> {
    output: &'a Output<T>,
    dim: usize,
}

impl<T: Native> Lendable for Lines<'_, T> {
    type Imported = ForeignViewMut<T>;
    type Views<'v> = ViewMut<'v, T>;

    fn request<'a>(&'a self, requests: &mut Vec<Request<'a>>) -> Result<()> {
        let Output { storage, shape, .. } = self.output;
        let layout = lines::fold(&Layout::contiguous(shape), self.dim)
            .expect("a contiguous tensor folds along its first and its last dimension");
        requests.push(Request { memory: Memory::New(storage), layout, dtype: T::DTYPE });
        Ok(())
    }

    fn import(&self, places: &mut Places) -> Result<Self::Imported> {
        places.view_mut()
    }

    fn views(imported: &mut Self::Imported) -> ViewMut<'_, T> {
        imported.view_mut()
    }
}
