use std::ffi::CStr;
use std::ptr::null_mut;

use cust::sys::CUresult::CUDA_SUCCESS;
use cust::sys::{self, CUresult};

const TRAP: &CStr = c".version 7.8
.target sm_75
.address_size 64
.visible .entry fail()
{
    trap;
    ret;
}
";

#[track_caller]
fn check(result: CUresult) {
    assert_eq!(result, CUDA_SUCCESS);
}

/// Gives `work` a stream, with the context current. cumat has started the driver.
fn with_stream<R>(work: impl FnOnce(sys::CUstream) -> R) -> R {
    let (mut device, mut context, mut stream) = (0, null_mut(), null_mut());
    let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
    // SAFETY: the pointers are to live variables, and the context is retained while it is current.
    unsafe {
        check(sys::cuDeviceGet(&raw mut device, 0));
        check(sys::cuDevicePrimaryCtxRetain(&raw mut context, device));
        check(sys::cuCtxSetCurrent(context));
        check(sys::cuStreamCreate(&raw mut stream, flags));
        let result = work(stream);
        // These may fail if the context has died.
        sys::cuStreamDestroy_v2(stream);
        sys::cuCtxSetCurrent(null_mut());
        sys::cuDevicePrimaryCtxRelease_v2(device);
        result
    }
}

pub fn run_a_kernel_that_traps() {
    let (mut module, mut kernel) = (null_mut(), null_mut());
    // SAFETY: the strings end in NUL, and the kernel has no parameters and touches no memory.
    with_stream(|stream| unsafe {
        check(sys::cuModuleLoadData(&raw mut module, TRAP.as_ptr().cast()));
        check(sys::cuModuleGetFunction(&raw mut kernel, module, c"fail".as_ptr()));
        check(sys::cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, null_mut(), null_mut()));
        assert_ne!(sys::cuStreamSynchronize(stream), CUDA_SUCCESS);
    });
}

/// Captures in the global mode, as PyTorch does by default. Panics if that was invalidated.
pub fn capture_a_graph_during<R>(work: impl FnOnce() -> R) -> R {
    let (mode, mut graph) = (sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL, null_mut());
    // SAFETY: the stream is live, and the pointer is to a live variable.
    with_stream(|stream| unsafe {
        check(sys::cuStreamBeginCapture_v2(stream, mode));
        let result = work();
        check(sys::cuStreamEndCapture(stream, &raw mut graph));
        check(sys::cuGraphDestroy(graph));
        result
    })
}
