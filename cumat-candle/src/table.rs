//! Tables that stay in host memory.

use std::fmt;
use std::sync::Arc;

use candle_core::{CpuStorage, DType, Device, Shape, Tensor, WithDType};
use cumat::{HostMatrix, LoaderOptions};

use crate::bridge::{Computed, Indices, Native, Output, Queue, for_dtype, lines};
use crate::error::{Result, named, refuse};
use crate::loader::{Batches, batches_of};

/// A table in page-locked host memory, from which a GPU fetches rows with no help from the CPU. Its rows
/// lie along the first dimension. It never changes, and clones share it.
///
/// It holds any dtype but those of 8-bit floats and narrower.
///
/// ```
/// use candle_core::{Device, Tensor};
/// use cumat_candle::HostTable;
///
/// let device = Device::cuda_if_available(0)?;
/// let table = HostTable::from_vec(vec![1f32, 2.0, 3.0, 4.0], (2, 2), &device)?;
/// let rows = table.fetch(&Tensor::new(&[1u32, 1], &Device::Cpu)?)?;
/// assert_eq!(rows.to_vec2::<f32>()?, [[3.0, 4.0], [3.0, 4.0]]);
/// # Ok::<(), candle_core::Error>(())
/// ```
#[derive(Clone)]
pub struct HostTable {
    pub(crate) rows: Arc<dyn Rows>,
    shape: Shape,
    dtype: DType,
    device: Device,
}

impl HostTable {
    /// A copy of `tensor`, for fetches to `device`.
    ///
    /// # Errors
    /// If `tensor` takes part in gradients, which cannot reach a copy, or as for
    /// [`from_vec`](Self::from_vec).
    pub fn new(tensor: &Tensor, device: &Device) -> candle_core::Result<Self> {
        named("HostTable::new", || {
            if tensor.track_op() {
                refuse!("no gradient can reach the tensor through a host table; `detach` it");
            }
            let flat = lines::flat(tensor)?;
            for_dtype!(T = tensor.dtype(), numbers and u8 and i16, {
                Self::lock(flat.to_vec1::<T>()?, tensor.shape().clone(), device)
            })
        })
    }

    /// Page-locks `values` where they are, with no copy, except on the systems that
    /// [`cumat::HostMatrix::from_vec`] names.
    ///
    /// # Errors
    /// If `shape` is that of a scalar or does not fit `values`, or they cannot be page-locked.
    pub fn from_vec<T: WithDType>(
        values: Vec<T>,
        shape: impl Into<Shape>,
        device: &Device,
    ) -> candle_core::Result<Self> {
        let (storage, shape): (CpuStorage, _) = (T::to_cpu_storage_owned(values), shape.into());
        named("HostTable::from_vec", || {
            for_dtype!(E = T::DTYPE, numbers and u8 and i16, {
                Self::lock(E::cpu_storage_data(storage)?, shape, device)
            })
        })
    }

    fn lock<T: Native>(values: Vec<T>, shape: Shape, device: &Device) -> Result<Self> {
        let Some((&rows, row_dims)) = shape.dims().split_first() else {
            refuse!("the table is a scalar; put its rows along the first dimension");
        };
        // Its home is the device's own stream, so that any thread may fetch from it.
        let home = Queue::of(device)?.stream.device();
        let matrix = HostMatrix::from_vec(&home, (rows, lines::product(row_dims)), values);
        let rows = Arc::new(matrix.map_err(cumat::Error::from)?);
        Ok(Self { rows, shape, dtype: T::DTYPE, device: device.clone() })
    }

    /// The rows at `indices`, on the table's device. The result has the dimensions of `indices`, and then
    /// the table's after its first. It does not wait.
    ///
    /// # Errors
    /// If the result does not fit in memory, or an index is out of range. For indices on a GPU, that error is
    /// [late](crate::check).
    #[doc(alias("index_select", "embedding", "gather"))]
    pub fn fetch(&self, indices: &Tensor) -> candle_core::Result<Tensor> {
        named("HostTable::fetch", || {
            let rows = self.rows.fetch(&Queue::checked(&self.device)?, indices)?;
            Ok(self.arrange(rows, indices.dims()))
        })
    }

    /// Gives fetched rows their dimensions.
    pub(crate) fn arrange(&self, rows: Computed, dims: &[usize]) -> Tensor {
        rows.reshape(&[dims, &self.shape.dims()[1..]].concat()).constant()
    }

    /// That of the whole table.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// That of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where its rows are fetched to.
    pub fn device(&self) -> &Device {
        &self.device
    }
}

impl fmt::Debug for HostTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostTable")
            .field("shape", &self.shape)
            .field("dtype", &self.dtype)
            .field("device", &self.device)
            .finish()
    }
}

/// A host matrix without its type.
pub(crate) trait Rows: Send + Sync {
    fn fetch(&self, queue: &Queue, indices: &Tensor) -> Result<Computed>;

    fn batches(self: Arc<Self>, options: LoaderOptions) -> Result<Box<dyn Batches>>;
}

impl<T: Native> Rows for HostMatrix<T> {
    fn fetch(&self, queue: &Queue, indices: &Tensor) -> Result<Computed> {
        let mut rows = Output::<T>::new(queue, &[lines::product(indices.dims()), self.ncols()])?;
        let operands = (Indices::new(queue, indices)?.lent()?, rows.along(1));
        queue.lend(operands, |(indices, mut rows)| self.gather_rows_into(&*indices, &mut rows))?;
        Ok(rows.finish())
    }

    fn batches(self: Arc<Self>, options: LoaderOptions) -> Result<Box<dyn Batches>> {
        batches_of(self, options)
    }
}
