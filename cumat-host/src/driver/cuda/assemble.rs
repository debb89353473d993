//! Compiles PTX without loading it. The text ends in NUL, and the GPU's context must be current.

use std::ffi::CStr;
use std::ptr::null;

use super::Status;

/// `CU_JIT_INPUT_PTX`.
const INPUT_PTX: u32 = 1;

/// `CU_JIT_ERROR_LOG_BUFFER` and `CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES`.
const LOG_OPTIONS: [u32; 2] = [5, 6];

/// The first errors are the ones that matter.
const LOG_BYTES: usize = 4096;

/// A binary for the current GPU.
pub(super) fn assemble(ptx: &[u8]) -> Result<Vec<u8>, Status> {
    link(ptx, &mut [0; LOG_BYTES])
}

/// What the driver's compiler has against this PTX, if anything.
pub(super) fn error_log(ptx: &[u8]) -> Option<String> {
    let mut log = [0; LOG_BYTES];
    link(ptx, &mut log).err()?;
    let log = CStr::from_bytes_until_nul(&log).ok()?.to_string_lossy();
    (!log.is_empty()).then(|| log.trim_end().into())
}

fn link(ptx: &[u8], log: &mut [u8; LOG_BYTES]) -> Result<Vec<u8>, Status> {
    let (mut linker, mut binary, mut len) = (0, null(), 0);
    // The driver writes the log's length over its size. The last byte stays NUL.
    let mut values = [log.as_mut_ptr().expose_provenance(), LOG_BYTES - 1];
    // SAFETY: the pointers are to variables that outlive the linker, and the binary is copied while that
    // lives.
    unsafe {
        call!(cuLinkCreate_v2(2, LOG_OPTIONS.as_ptr(), values.as_mut_ptr(), &raw mut linker))?;
        let (text, name) = (ptx.as_ptr(), c"kernel".as_ptr());
        let copy =
            call!(cuLinkAddData_v2(linker, INPUT_PTX, text, ptx.len(), name, 0, null(), null()))
                .and_then(|()| call!(cuLinkComplete(linker, &raw mut binary, &raw mut len)))
                .map(|()| std::slice::from_raw_parts(binary, len).to_vec());
        call!(cuLinkDestroy(linker)).and(copy)
    }
}
