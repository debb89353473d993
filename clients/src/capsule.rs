//! The destructor of an exported tensor's capsule. It is not written in Python, because it often runs
//! while an exception is pending, which a callback of ctypes would lose.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use dlpark::ffi::DLManagedTensorVersioned;

/// A consumer renames the capsule when it takes the tensor over.
const UNCONSUMED: &CStr = c"dltensor_versioned";

type IsValid = unsafe extern "C" fn(*mut c_void, *const c_char) -> c_int;
type GetPointer = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// They come from the caller, so that this library need not link to Python.
static PYTHON: OnceLock<(IsValid, GetPointer)> = OnceLock::new();

/// # Safety
/// The arguments are `PyCapsule_IsValid` and `PyCapsule_GetPointer`.
#[unsafe(no_mangle)]
unsafe extern "C" fn cumat_capsule_destructor(
    is_valid: IsValid,
    get_pointer: GetPointer,
) -> unsafe extern "C" fn(*mut c_void) {
    PYTHON.get_or_init(|| (is_valid, get_pointer));
    destroy
}

/// # Safety
/// Python is destroying `capsule`, which was made around a result of `cumat_export`.
unsafe extern "C" fn destroy(capsule: *mut c_void) {
    let (is_valid, get_pointer) = PYTHON.get().expect("set before this function was handed out");
    // SAFETY: a destructor runs with the interpreter's lock held. While the capsule has its first
    // name it owns a live tensor, which nobody can reach after this call.
    unsafe {
        if is_valid(capsule, UNCONSUMED.as_ptr()) == 0 {
            return;
        }
        let tensor = get_pointer(capsule, UNCONSUMED.as_ptr()).cast::<DLManagedTensorVersioned>();
        if let Some(deleter) = (*tensor).deleter {
            deleter(tensor);
        }
    }
}
