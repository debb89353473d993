//! Locking the storage of several tensors at once, without their types.
//!
//! candle gives exclusive access only within a call of an in-place operation. So each storage is locked by a call, within
//! which the next is.

use std::cell::{Cell, RefCell};
use std::ptr;

use candle_core::{CpuStorage, DType, InplaceOp1, Storage, Tensor};
use cumat::Layout;

use crate::error::{Error, Result, refuse};

/// Memory that a call needs, and the matrix in it.
pub struct Request<'a> {
    pub(in crate::bridge) memory: Memory<'a>,
    pub(in crate::bridge) layout: Layout,
    pub(in crate::bridge) dtype: DType,
}

pub(in crate::bridge) enum Memory<'a> {
    Read(Tensor),
    Written(&'a Tensor),
    /// That of a result, which no tensor has yet.
    New(&'a RefCell<Storage>),
}

impl Memory<'_> {
    pub fn tensor(&self) -> Option<&Tensor> {
        match self {
            Self::Read(tensor) => Some(tensor),
            Self::Written(tensor) => Some(tensor),
            Self::New(_) => None,
        }
    }

    pub fn is_written(&self) -> bool {
        !matches!(self, Self::Read(_))
    }

    /// It is the same for tensors that share their storage.
    fn key(&self) -> usize {
        let of_tensor = |tensor: &Tensor| ptr::from_ref(&*tensor.storage_and_layout().0).addr();
        match self {
            Self::Read(tensor) => of_tensor(tensor),
            Self::Written(tensor) => of_tensor(tensor),
            Self::New(storage) => storage.as_ptr().addr(),
        }
    }
}

/// The elements of a storage that is locked.
#[derive(Clone, Copy)]
struct Buffer {
    address: usize,
    len: usize,
    dtype: DType,
}

type Work<'a, T> = &'a mut dyn FnMut(T) -> Result<()>;

thread_local! {
    static IS_LENDING: Cell<bool> = const { Cell::new(false) };
}

/// Marks this thread as one that holds locks, which it must not wait for again.
struct Lending;

impl Lending {
    fn begin() -> Result<Self> {
        if IS_LENDING.replace(true) {
            refuse!(
                "it was called within `lend`; call it before or after, or lend all tensors at once"
            );
        }
        Ok(Self)
    }
}

impl Drop for Lending {
    fn drop(&mut self) {
        IS_LENDING.set(false);
    }
}

/// Calls `work` once, with the address of each request's storage. Each layout lies in its storage, and one that is written
/// overlaps no other.
pub(super) fn with_addresses(
    requests: &[Request],
    work: &mut dyn FnMut(&[usize]) -> Result<()>,
) -> Result<()> {
    let _lending = Lending::begin()?;
    // Threads that lock in one order cannot wait for each other in a circle. Writers come first among their like.
    let mut order = Vec::from_iter(requests.iter().map(|it| it.memory.key()).zip(0..));
    order.sort_unstable_by_key(|&(key, number)| (key, !requests[number].memory.is_written()));
    lock_from(requests, &order, &mut vec![0; requests.len()], work)
}

fn lock_from(
    requests: &[Request],
    order: &[(usize, usize)],
    addresses: &mut [usize],
    work: &mut dyn FnMut(&[usize]) -> Result<()>,
) -> Result<()> {
    let Some(&(key, first)) = order.first() else { return work(addresses) };
    let (sharing, rest) = order.split_at(order.partition_point(|it| it.0 == key));
    with_buffer(&requests[first].memory, &mut |buffer| {
        for (earlier, &(_, number)) in sharing.iter().enumerate() {
            let others = sharing[..earlier].iter().map(|it| &requests[it.1]);
            requests[number].check(buffer, others)?;
            addresses[number] = buffer.address;
        }
        lock_from(requests, rest, addresses, work)
    })
}

impl Request<'_> {
    fn is_empty(&self) -> bool {
        matches!(self.layout.shape(), (0, _) | (_, 0))
    }

    /// `earlier` are in the same storage, and include all that are written unless this one is.
    fn check<'a>(
        &self,
        buffer: Buffer,
        earlier: impl Iterator<Item = &'a Request<'a>>,
    ) -> Result<()> {
        let (start, end) = (self.layout.offset(), self.layout.end());
        if self.is_empty() {
            return Ok(());
        }
        if buffer.dtype != self.dtype {
            refuse!("a tensor is {:?}, but its storage is {:?}", self.dtype, buffer.dtype);
        }
        if end > buffer.len {
            refuse!("a tensor needs {end} elements, but its storage has {}", buffer.len);
        }
        let mut written = earlier.filter(|it| it.memory.is_written() && !it.is_empty());
        if written.any(|it| it.layout.offset() < end && start < it.layout.end()) {
            refuse!(
                "a tensor that is written overlaps another, or lies among its rows; lend the one that holds \
                 both and split its view, or `copy` the other"
            );
        }
        Ok(())
    }
}

/// Evaluates `$body` for the `$elements` of a storage whose dtype cumat can view, with that as `$dtype`.
macro_rules! for_storage {
    ($storage:expr, $Kind:ident, |$elements:ident, $dtype:ident| $body:expr) => {
        for_storage!(@ $storage, $Kind, $elements, $dtype, $body, U8 U32 I16 I32 I64 BF16 F16 F32 F64 F8E4M3)
    };
    (@ $storage:expr, $Kind:ident, $elements:ident, $dtype:ident, $body:expr, $($variant:ident)+) => {
        match $storage {
            $($Kind::$variant($elements) => {
                let $dtype = DType::$variant;
                $body
            })+
            _ => refuse!("cumat cannot view a storage of floats narrower than a byte, or of scales"),
        }
    };
}

fn with_buffer(memory: &Memory, work: Work<Buffer>) -> Result<()> {
    match memory {
        Memory::Read(tensor) => match &*tensor.storage_and_layout().0 {
            Storage::Cpu(storage) => for_storage!(storage, CpuStorage, |elements, dtype| {
                work(Buffer {
                    address: elements.as_ptr().expose_provenance(),
                    len: elements.len(),
                    dtype,
                })
            }),
            #[cfg(feature = "cuda")]
            Storage::Cuda(storage) => on_gpu::read(storage, work),
            _ => unreachable!("there is no queue for this kind of device"),
        },
        Memory::Written(tensor) => {
            let (work, failure) = (RefCell::new(work), Cell::new(None));
            tensor.inplace_op1(&InPlace { work, failure: &failure })?;
            failure.take().map_or(Ok(()), Err)
        }
        Memory::New(storage) => match &mut *storage.borrow_mut() {
            Storage::Cpu(storage) => write_on_cpu(storage, work),
            #[cfg(feature = "cuda")]
            Storage::Cuda(storage) => on_gpu::write(storage, work),
            _ => unreachable!("there is no queue for this kind of device"),
        },
    }
}

fn write_on_cpu(storage: &mut CpuStorage, work: Work<Buffer>) -> Result<()> {
    for_storage!(storage, CpuStorage, |elements, dtype| {
        work(Buffer {
            address: elements.as_mut_ptr().expose_provenance(),
            len: elements.len(),
            dtype,
        })
    })
}

/// Each guard records the use for cudarc as it drops, which is after the work is queued.
#[cfg(feature = "cuda")]
mod on_gpu {
    use candle_core::CudaStorage;
    use candle_core::cuda::CudaStorageSlice;
    use candle_core::cuda::cudarc::driver::{DevicePtr, DevicePtrMut};

    use super::{Buffer, DType, Result, Work, refuse};

    pub fn read(storage: &CudaStorage, work: Work<Buffer>) -> Result<()> {
        let stream = storage.device.cuda_stream();
        for_storage!(&storage.slice, CudaStorageSlice, |elements, dtype| {
            let (address, _guard) = elements.device_ptr(&stream);
            work(Buffer { address: address as usize, len: elements.len(), dtype })
        })
    }

    pub fn write(storage: &mut CudaStorage, work: Work<Buffer>) -> Result<()> {
        let stream = storage.device.cuda_stream();
        for_storage!(&mut storage.slice, CudaStorageSlice, |elements, dtype| {
            let len = elements.len();
            let (address, _guard) = elements.device_ptr_mut(&stream);
            work(Buffer { address: address as usize, len, dtype })
        })
    }
}

struct InPlace<'a> {
    work: RefCell<Work<'a, Buffer>>,
    /// The work's, which candle's error could not hold.
    failure: &'a Cell<Option<Error>>,
}

impl InplaceOp1 for InPlace<'_> {
    fn name(&self) -> &'static str {
        "lend"
    }

    fn cpu_fwd(
        &self,
        storage: &mut CpuStorage,
        _: &candle_core::Layout,
    ) -> candle_core::Result<()> {
        self.failure.set(write_on_cpu(storage, *self.work.borrow_mut()).err());
        Ok(())
    }

    #[cfg(feature = "cuda")]
    fn cuda_fwd(
        &self,
        storage: &mut candle_core::CudaStorage,
        _: &candle_core::Layout,
    ) -> candle_core::Result<()> {
        self.failure.set(on_gpu::write(storage, *self.work.borrow_mut()).err());
        Ok(())
    }
}
