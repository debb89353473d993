//! Taking a tensor over.

use std::ffi::c_void;
use std::slice;

use dlpark::DlpackFlags;
use dlpark::ffi::{
    DLDataType, DLDataTypeCode, DLDevice, DLDeviceType, DLManagedTensorVersioned, DLPackVersion,
    DLTensor,
};

use super::{DlpackElement, data_type, device_of, strides};
use crate::base::{Error, Layout, Result};
use crate::interop::kinds::{Foreign, ForeignMut};
use crate::interop::lease::Lease;
use crate::interop::{ForeignView, ForeignViewMut};
use crate::runtime::Stream;

impl<T: DlpackElement> ForeignView<T> {
    /// Takes over a `DLManagedTensorVersioned`, with no copy. A tensor of one dimension becomes one
    /// row, and of more than two, a row for each entry of all but the last. It may be in the device's
    /// own memory, or in page-locked or managed memory that the device can reach. `stream` is the one
    /// that the producer's `__dlpack__` was given.
    ///
    /// Dropping the view blocks until cumat's work on it is done, and then calls the tensor's
    /// deleter: DLPack does not say on which stream a producer frees. To avoid that wait, keep the
    /// view, or use [`from_raw_parts`](Self::from_raw_parts).
    ///
    /// ```
    /// # use cumat::{Device, ForeignView, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let tensor = Matrix::from_slice(&device, (1, 2), &[1.0f32, 2.0])?.into_dlpack(&device)?;
    /// // SAFETY: the tensor is live and ready on the device's stream, and a refusal leaves it ours.
    /// unsafe {
    ///     assert!(ForeignView::<i32>::from_dlpack(&device, tensor).is_err());
    ///     assert_eq!(ForeignView::<f32>::from_dlpack(&device, tensor)?.to_vec()?, [1.0, 2.0]);
    /// }
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Safety
    /// - `tensor` is null, or a live versioned tensor that the caller owns and gives up on success.
    ///   It is not the older `DLManagedTensor`, which a capsule named `dltensor` holds.
    /// - Any thread may call its deleter.
    /// - Its elements meet the terms of [`from_raw_parts`](Self::from_raw_parts), with `stream` as
    ///   the owner's. In particular, the producer does not write them while the view lives.
    ///
    /// # Errors
    /// If the tensor is null, is not of DLPack 1.x, is on another device, has elements other than
    /// `T`, or has no dimension. If its strides are not those of a [`Layout`], as when they are
    /// negative or broadcast, or its rows are not evenly spaced. And as for `from_raw_parts`. The tensor is then
    /// untouched, and still the caller's to delete.
    pub unsafe fn from_dlpack(stream: &impl AsRef<Stream>, tensor: *mut c_void) -> Result<Self> {
        const OPERATION: &str = "ForeignView::from_dlpack";
        // SAFETY: the tensor is valid and ours, and its producer does not write it meanwhile.
        let (lease, layout) = unsafe { import::<T>(OPERATION, stream.as_ref(), tensor, false) }?;
        Ok(Self::new(Foreign::new(lease), layout))
    }
}

impl<T: DlpackElement> ForeignViewMut<T> {
    /// Like [`ForeignView::from_dlpack`], for a view that can be written.
    ///
    /// ```
    /// # use cumat::{Device, ForeignViewMut, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let tensor = Matrix::<i32>::zeros(&device, (2, 1))?.into_dlpack(&device)?;
    /// // SAFETY: the tensor is live, ours alone, and ready on the device's stream.
    /// let mut view = unsafe { ForeignViewMut::<i32>::from_dlpack(&device, tensor) }?;
    /// view.row_mut(1)?.fill(7)?;
    /// assert_eq!(view.to_vec()?, [0, 7]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Safety
    /// As for [`ForeignView::from_dlpack`], on the terms of [`ForeignViewMut::from_raw_parts`].
    ///
    /// # Errors
    /// As for [`ForeignView::from_dlpack`], and if the tensor is marked read-only.
    pub unsafe fn from_dlpack(stream: &impl AsRef<Stream>, tensor: *mut c_void) -> Result<Self> {
        const OPERATION: &str = "ForeignViewMut::from_dlpack";
        // SAFETY: the tensor is valid and ours, and nothing else uses its elements meanwhile.
        let (lease, layout) = unsafe { import::<T>(OPERATION, stream.as_ref(), tensor, true) }?;
        Ok(Self::new(ForeignMut::new(lease), layout))
    }
}

/// A live tensor that cumat owns.
struct Managed(*mut DLManagedTensorVersioned);

// SAFETY: the importer has promised that any thread may call the deleter.
unsafe impl Send for Managed {}
// SAFETY: a shared reference can do nothing with it.
unsafe impl Sync for Managed {}

impl Managed {
    fn delete(self) {
        // SAFETY: the tensor is live, and this consumes its only owner.
        unsafe {
            if let Some(deleter) = (*self.0).deleter {
                deleter(self.0);
            }
        }
    }
}

/// # Safety
/// As for [`ForeignView::from_dlpack`], or for [`ForeignViewMut::from_dlpack`] if it may `write`.
unsafe fn import<T: DlpackElement>(
    operation: &'static str,
    stream: &Stream,
    tensor: *mut c_void,
    write: bool,
) -> Result<(Lease, Layout)> {
    let refuse = |reason: String| Err(Error::import(operation, reason));
    let managed = tensor.cast::<DLManagedTensorVersioned>();
    if managed.is_null() {
        return refuse("the tensor is null".into());
    }
    // SAFETY: the tensor is live, and every version starts with this field.
    let version @ DLPackVersion { major, minor } = unsafe { (*managed).version };
    if !version.is_compatible_with(DLPackVersion::CURRENT) {
        return refuse(format!(
            "the tensor is of DLPack {major}.{minor}, but must be of 1.x; \
             ask its producer for `max_version=(1, 0)`"
        ));
    }
    // SAFETY: the tensor is live, and of a version with this layout.
    let DLManagedTensorVersioned { flags, dl_tensor: tensor, .. } = unsafe { *managed };
    if write && flags.contains(DlpackFlags::READ_ONLY) {
        return refuse("the tensor is read-only; import it as a `ForeignView`".into());
    }
    if !may_reach(stream, &tensor) {
        let (found, expected) = (device_name(tensor.device), stream.device());
        return refuse(format!("the tensor is on {found}, but the stream on {expected}; move it"));
    }
    if tensor.dtype != data_type::<T>() {
        let [found, expected] = [tensor.dtype, data_type::<T>()].map(type_name);
        return refuse(format!("the tensor's elements are {found}, but must be {expected}"));
    }
    // SAFETY: a valid tensor's lists have an entry for each dimension.
    let layout = unsafe { layout_of(operation, &tensor) }?;
    let (data, offset) = (tensor.data, tensor.byte_offset);
    let offset =
        match usize::try_from(offset).ok().filter(|&it| data.addr().checked_add(it).is_some()) {
            // A null pointer stays null, to be refused unless the tensor is empty.
            Some(_) if data.is_null() => 0,
            Some(offset) => offset,
            None => return refuse(format!("{offset} bytes after {data:p} is not an address")),
        };
    let first = data.wrapping_byte_add(offset).cast::<T>();
    // SAFETY: a valid tensor has these elements at this address, until its deleter is called.
    let lease = unsafe { Lease::new(operation, stream, first, layout) }?;
    let managed = Managed(managed);
    Ok((lease.with_release(move || managed.delete()), layout))
}

/// Whether the tensor's label allows that the device can use its memory.
fn may_reach(stream: &Stream, tensor: &DLTensor) -> bool {
    match tensor.device.device_type {
        _ if tensor.device == device_of(stream) => true,
        DLDeviceType::CUDAHOST | DLDeviceType::CUDAMANAGED => true,
        // PyTorch labels its page-locked tensors so.
        DLDeviceType::CPU => stream.gpu().is_some_and(|gpu| {
            let first = (tensor.data.addr() as u64).wrapping_add(tensor.byte_offset);
            tensor.data.is_null() || gpu.locate(stream.id(), first) != Ok(None)
        }),
        _ => false,
    }
}

/// # Safety
/// The tensor's shape and strides are null, or have an entry for each dimension.
unsafe fn layout_of(operation: &'static str, tensor: &DLTensor) -> Result<Layout> {
    let DLTensor { ndim, shape, strides, .. } = *tensor;
    if ndim < 1 {
        let reason =
            format_args!("the tensor has {ndim} dimensions, but needs 1 or more; reshape it");
        return Err(Error::layout(operation, reason));
    }
    // SAFETY: each list is null, or has `ndim` entries.
    let entries = |list: *mut i64| unsafe {
        (!list.is_null()).then(|| slice::from_raw_parts(list, ndim as usize))
    };
    let shape = entries(shape).ok_or_else(|| Error::import(operation, "the shape is null"))?;
    strides::to_layout(operation, shape, entries(strides))
}

fn device_name(DLDevice { device_type, device_id }: DLDevice) -> String {
    match device_type {
        DLDeviceType::CPU => format!("cpu:{device_id}"),
        DLDeviceType::CUDA => format!("cuda:{device_id}"),
        DLDeviceType(other) => format!("device {device_id} of DLPack type {other}"),
    }
}

fn type_name(DLDataType { code, bits, lanes }: DLDataType) -> String {
    let scalar = match code {
        DLDataTypeCode::INT => format!("i{bits}"),
        DLDataTypeCode::UINT => format!("u{bits}"),
        DLDataTypeCode::FLOAT => format!("f{bits}"),
        DLDataTypeCode::BFLOAT => format!("bf{bits}"),
        DLDataTypeCode(other) => format!("{bits} bits of DLPack type {other}"),
    };
    if lanes == 1 { scalar } else { format!("vectors of {lanes} x {scalar}") }
}
