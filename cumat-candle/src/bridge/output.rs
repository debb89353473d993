//! New memory of candle's, for cumat to write.

use std::cell::RefCell;
use std::marker::PhantomData;

use candle_core::{Layout, Shape, Storage};
use cumat::{ForeignViewMut, View, ViewMut};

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
    /// Elements that take less time to download, as candle does with a whole storage, than a copy takes to launch.
    pub const SMALL: usize = 8192;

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
        if self.shape.elem_count() <= Self::SMALL.max(2 * len) {
            return Ok(self.finish().first(&[len]));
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
