//! Opening a GPU and adopting candle's stream, once.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};

use candle_core::CudaDevice;
use candle_core::cuda::cudarc::driver::{CudaSlice, CudaStream, DevicePtrMut};
use cumat::{Device, Imports, Stream};

use crate::error::Result;

/// One for each GPU of a large machine. A thread that goes through more devices forgets the oldest.
const STREAMS_KEPT: usize = 16;

struct Adopted {
    stream: (Stream, Imports),
    owner: Arc<CudaStream>,
}

thread_local! {
    /// For each thread, because the handle of `Device::new_cuda` names another stream on each.
    static ADOPTED: RefCell<VecDeque<Adopted>> = const { RefCell::new(VecDeque::new()) };
}

pub(super) fn adopted_stream(device: &CudaDevice) -> Result<(Stream, Imports)> {
    let owner = device.cuda_stream();
    let known = ADOPTED.try_with(|adopted| {
        let adopted = adopted.borrow();
        adopted.iter().find(|it| Arc::ptr_eq(&it.owner, &owner)).map(|it| it.stream.clone())
    });
    if let Ok(Some(known)) = known {
        return Ok(known);
    }
    let gpu = open(owner.context().ordinal())?;
    // SAFETY: cudarc destroys the stream only with its last owner. A graph that is captured on it must be replayed in order
    // with other uses of its operands, which cudarc leaves to the caller for candle's own kernels too.
    let stream = unsafe { Stream::adopt_owned(&gpu, owner.cu_stream().cast(), owner.clone()) }?;
    let new = (stream.clone(), Imports::new(&stream)?);
    // Windows drops the list under its loader lock, where a call of the driver may deadlock.
    if cfg!(windows) {
        return Ok(new);
    }
    // A thread that is ending has no list left, and adopts at each call.
    let _ = ADOPTED.try_with(|adopted| {
        let mut adopted = adopted.borrow_mut();
        adopted.truncate(STREAMS_KEPT - 1);
        adopted.push_front(Adopted { stream: new.clone(), owner });
    });
    Ok(new)
}

/// A GPU stays open, or its kernels would be loaded again for each new thread.
fn open(ordinal: usize) -> Result<Device> {
    static OPEN: Mutex<BTreeMap<usize, Device>> = Mutex::new(BTreeMap::new());
    let device = Device::cuda(ordinal)?;
    OPEN.lock().unwrap_or_else(PoisonError::into_inner).insert(ordinal, device.clone());
    Ok(device)
}

/// Cuts elements that were allocated on `stream` to at most their present number.
pub(super) fn truncate<T>(
    stream: &Arc<CudaStream>,
    elements: CudaSlice<T>,
    len: usize,
) -> CudaSlice<T> {
    assert!(len <= elements.len());
    // SAFETY: the allocation has room for so many, and its old owner has given it up.
    let mut elements = unsafe { stream.upgrade_device_ptr(elements.leak(), len) };
    // Its new events must stand for the writes so far.
    drop(elements.device_ptr_mut(stream));
    elements
}
