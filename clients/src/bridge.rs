//! The C interface that `python/bridge.py` loads. A null result means that `cumat_error` has the
//! cause.
//!
//! An import moves to cumat's own stream unless it `stays`, so that each exchange crosses between two
//! streams.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

use anyhow::Result;
use cumat::{Device, ForeignViewMut, Layout, Order, Pod, Stream, bf16, f16};

use crate::handle::{Handle, Held, first_fit, is_named};
use crate::operations::{self, Options};

/// DLPack's stream -1, which is no stream.
const NO_SYNCHRONISATION: usize = usize::MAX;

static DEVICE: LazyLock<cumat::Result<Device>> = LazyLock::new(Device::cuda_or_cpu);

thread_local! {
    static ERROR: RefCell<CString> = RefCell::default();
}

fn or_null<T>(body: impl FnOnce(&Device) -> Result<*mut T>) -> *mut T {
    let device = DEVICE.as_ref().map_err(|error| error.clone().into());
    device.and_then(body).unwrap_or_else(|error| {
        ERROR.set(CString::new(format!("{error:#}")).unwrap_or_default());
        null_mut()
    })
}

fn imported<T: Pod>(
    device: &Device,
    mut view: ForeignViewMut<T>,
    stays: bool,
) -> Result<*mut Handle> {
    if !stays {
        view.set_stream(device.stream())?;
    }
    Ok(Box::into_raw(Box::new(Handle::new(Held::Imported(view)))))
}

/// Whether the machine has a GPU. If that cannot be opened, every call says why.
#[unsafe(no_mangle)]
extern "C" fn cumat_is_cuda() -> bool {
    !DEVICE.as_ref().is_ok_and(|device| *device == Device::cpu())
}

/// Whether work is pending on cumat's own stream.
#[unsafe(no_mangle)]
extern "C" fn cumat_is_busy() -> bool {
    DEVICE.as_ref().is_ok_and(|device| device.stream().is_idle().is_ok_and(|is_idle| !is_idle))
}

#[unsafe(no_mangle)]
extern "C" fn cumat_device_bytes() -> usize {
    DEVICE.as_ref().map_or(0, |device| device.memory_usage().device_bytes)
}

/// The cause of this thread's last failure, until its next.
#[unsafe(no_mangle)]
extern "C" fn cumat_error() -> *const c_char {
    ERROR.with_borrow(|error| error.as_ptr())
}

/// # Safety
/// As for `Stream::adopt` and `ForeignViewMut::from_dlpack`. `element` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn cumat_import(
    tensor: *mut c_void,
    element: *const c_char,
    stream: *mut c_void,
    stays: bool,
) -> *mut Handle {
    // SAFETY: the stream and the string are live, and the tensor is ours and ready on that stream.
    or_null(|device| unsafe {
        let (stream, element) = (Stream::adopt(device, stream)?, CStr::from_ptr(element).to_str()?);
        first_fit!(T in [f32, f16, bf16, i64, i8, u8, cumat::F8E4M3], is_named::<T>(element) => {
            imported(device, ForeignViewMut::<T>::from_dlpack(&stream, tensor)?, stays)
        })
    })
}

/// Borrows a dense, row-major matrix.
///
/// # Safety
/// As for `Stream::adopt` and `ForeignViewMut::from_raw_parts`.
#[unsafe(no_mangle)]
unsafe extern "C" fn cumat_borrow(
    pointer: *mut f32,
    rows: usize,
    cols: usize,
    stream: *mut c_void,
) -> *mut Handle {
    // SAFETY: the stream is live, and the caller leaves the elements alone until it drops the handle.
    or_null(|device| unsafe {
        let (stream, layout) =
            (Stream::adopt(device, stream)?, Layout::new(Order::RowMajor, 0, (rows, cols), cols)?);
        imported(device, ForeignViewMut::from_raw_parts(&stream, pointer, layout)?, false)
    })
}

/// # Safety
/// `name` and `element` are C strings. `operands` is not null, and has `count` distinct live
/// handles.
#[unsafe(no_mangle)]
unsafe extern "C" fn cumat_call(
    name: *const c_char,
    operands: *mut &mut Handle,
    count: usize,
    scale: f32,
    element: *const c_char,
) -> *mut Handle {
    // SAFETY: the strings and the array outlive this call, and no handle is there twice.
    let (name, element, operands) = unsafe {
        (
            CStr::from_ptr(name),
            CStr::from_ptr(element),
            std::slice::from_raw_parts_mut(operands, count),
        )
    };
    or_null(|device| {
        let options = Options { scale, element: element.to_str()? };
        Ok(Box::into_raw(Box::new(operations::call(device, name.to_str()?, operands, &options)?)))
    })
}

/// Turns a result into a `DLManagedTensorVersioned`, for the `stream` that `__dlpack__` was given.
///
/// # Safety
/// `stream` is -1, or as for `Stream::adopt`.
#[unsafe(no_mangle)]
unsafe extern "C" fn cumat_export(handle: Box<Handle>, stream: *mut c_void) -> *mut c_void {
    or_null(|device| {
        first_fit!(T in [f32, f16, bf16, i64], handle.holds::<T>() => {
            let matrix = handle.into_matrix::<T>()?;
            let consumer = match stream.addr() {
                NO_SYNCHRONISATION => matrix.stream().clone(),
                // SAFETY: a consumer's stream outlives the tensors that it was given for.
                _ => unsafe { Stream::adopt(device, stream) }?,
            };
            Ok(matrix.into_dlpack(&consumer)?)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cumat_drop(handle: Option<Box<Handle>>) {
    drop(handle);
}
