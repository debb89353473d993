//! The driver's functions. Their signatures are stated here, once, for both ways of finding them:
//! linked through `cust` with the `cuda` feature, and otherwise loaded at run time.
//!
//! Each returns a `CUresult`, as a plain `int` because newer drivers add codes. Handles are opaque
//! pointers, which are held as integers.

use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;
use std::ptr::null_mut;
use std::sync::OnceLock;

use super::Unavailable;
use crate::driver::{RawEvent, RawGraph, RawStream};

/// A context, pool, module, library, function, graph, node or user object.
pub(super) type Handle = usize;

/// `CUmemLocation`, for a GPU.
#[repr(C)]
pub(super) struct Location {
    kind: u32,
    device: i32,
}

impl Location {
    pub fn of(device: i32) -> Self {
        Self { kind: 1, device }
    }
}

/// `CUmemPoolProps`.
#[repr(C)]
pub(super) struct PoolProperties {
    pub allocation_type: u32,
    pub handle_types: u32,
    pub location: Location,
    pub reserved: [u64; 9],
}

/// `CUmemAccessDesc`.
#[repr(C)]
pub(super) struct PoolAccess {
    pub location: Location,
    pub flags: u32,
}

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[repr(C)]
#[derive(Default)]
pub(super) struct AllocationNode {
    /// A [`PoolProperties`], and a list of [`PoolAccess`]es with its length.
    settings: [u64; 13],
    pub bytes: u64,
    pub address: u64,
}

/// `CUmemcpyAttributes`.
#[repr(C)]
pub(super) struct CopyAttributes {
    pub src_access_order: u32,
    pub location_hints: [u32; 4],
    pub flags: u32,
}

/// `CUlaunchAttribute`. Its value is a union of 64 bytes.
#[repr(C, align(8))]
pub(super) struct LaunchAttribute {
    pub id: u32,
    pub padding: u32,
    pub value: [i32; 16],
}

/// `CUlaunchConfig`.
#[repr(C)]
pub(super) struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: RawStream,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: u32,
}

macro_rules! functions {
    (
        required { $($name:ident($($type:ty),*);)+ }
        optional { $($version:literal: $extra:ident($($extra_type:ty),*);)+ }
    ) => {
        #[allow(non_snake_case, clippy::type_complexity)]
        pub(super) struct Api {
            $(pub $name: unsafe extern "system" fn($($type),*) -> i32,)+
            $(pub $extra: Option<unsafe extern "system" fn($($extra_type),*) -> i32>,)+
        }

        #[allow(clippy::missing_transmute_annotations, reason = "the fields have the types")]
        fn find_all() -> Result<Api, Unavailable> {
            // SAFETY: each address is that of the driver's function of this name and version, whose
            // signature the list below states, or is null for an optional one that it lacks.
            unsafe {
                let mut api = Api {
                    $($name: transmute::<*const c_void, _>(address!($name($($type),*))),)+
                    $($extra: None,)+
                };
                $(api.$extra = transmute(api.find(c_name!($extra), $version));)+
                Ok(api)
            }
        }
    };
}

macro_rules! c_name {
    ($name:ident) => {
        CStr::from_bytes_until_nul(concat!(stringify!($name), "\0").as_bytes()).unwrap_or_default()
    };
}

/// The cast to a pointer checks the number of parameters against cust's.
#[cfg(feature = "cuda")]
macro_rules! address {
    ($name:ident($($type:ty),*)) => {
        cust::sys::$name as unsafe extern "C" fn($(address!(@any $type)),*) -> _ as *const c_void
    };
    (@any $type:ty) => { _ };
}

#[cfg(not(feature = "cuda"))]
macro_rules! address {
    ($name:ident($($type:ty),*)) => {
        super::library::symbol(stringify!($name))?
    };
}

functions! {
    required {
        cuInit(u32);
        cuDriverGetVersion(*mut i32);
        cuGetErrorName(i32, *mut *const c_char);
        cuGetProcAddress(*const c_char, *mut *mut c_void, i32, u64);

        cuDeviceGetCount(*mut i32);
        cuDeviceGet(*mut i32, i32);
        cuDeviceGetName(*mut c_char, i32, i32);
        cuDeviceGetAttribute(*mut i32, u32, i32);
        cuDeviceTotalMem_v2(*mut usize, i32);
        cuDeviceCanAccessPeer(*mut i32, i32, i32);
        cuDevicePrimaryCtxRetain(*mut Handle, i32);
        cuDevicePrimaryCtxRelease_v2(i32);
        cuCtxGetCurrent(*mut Handle);
        cuCtxPushCurrent_v2(Handle);
        cuCtxPopCurrent_v2(*mut Handle);
        cuThreadExchangeStreamCaptureMode(*mut u32);

        cuStreamCreateWithPriority(*mut RawStream, u32, i32);
        cuStreamDestroy_v2(RawStream);
        cuStreamGetCtx(RawStream, *mut Handle);
        cuStreamIsCapturing(RawStream, *mut u32);
        cuStreamSynchronize(RawStream);
        cuStreamWaitEvent(RawStream, RawEvent, u32);
        cuEventCreate(*mut RawEvent, u32);
        cuEventDestroy_v2(RawEvent);
        cuEventRecord(RawEvent, RawStream);
        cuEventQuery(RawEvent);
        cuEventSynchronize(RawEvent);
        cuEventElapsedTime(*mut f32, RawEvent, RawEvent);

        cuMemPoolCreate(*mut Handle, *const PoolProperties);
        cuMemPoolDestroy(Handle);
        cuMemPoolSetAccess(Handle, *const PoolAccess, usize);
        cuMemPoolSetAttribute(Handle, u32, *mut u64);
        cuMemPoolTrimTo(Handle, usize);
        cuMemAllocFromPoolAsync(*mut u64, usize, Handle, RawStream);
        cuMemFreeAsync(u64, RawStream);
        cuMemHostRegister_v2(*mut c_void, usize, u32);
        cuMemHostUnregister(*mut c_void);
        cuMemHostGetDevicePointer_v2(*mut u64, *mut c_void, u32);
        cuPointerGetAttribute(*mut u64, u32, u64);
        cuMemcpyAsync(u64, u64, usize, RawStream);
        cuMemcpyPeerAsync(u64, Handle, u64, Handle, usize, RawStream);

        cuLinkCreate_v2(u32, *const u32, *mut usize, *mut Handle);
        cuLinkAddData_v2(Handle, u32, *const u8, usize, *const c_char, u32, *const u32, *const usize);
        cuLinkComplete(Handle, *mut *const u8, *mut usize);
        cuLinkDestroy(Handle);
        cuModuleLoadData(*mut Handle, *const u8);
        cuFuncGetAttribute(*mut i32, u32, Handle);
        cuFuncSetAttribute(Handle, u32, i32);
        cuModuleGetFunction(*mut Handle, Handle, *const c_char);
        cuModuleUnload(Handle);
        cuLaunchKernel(Handle, u32, u32, u32, u32, u32, u32, u32, RawStream, *const *const u8, usize);
    }

    // Each is asked for as it was in this version of CUDA, since signatures change.
    optional {
        11_030: cuStreamGetCaptureInfo(RawStream, *mut u32, *mut u64, *mut Handle, usize, usize);
        11_030: cuUserObjectCreate(*mut Handle, *mut c_void, unsafe extern "system" fn(*mut c_void), u32, u32);
        11_030: cuUserObjectRelease(Handle, u32);
        11_030: cuGraphRetainUserObject(Handle, Handle, u32, u32);
        11_040: cuGraphGetNodes(Handle, *mut Handle, *mut usize);
        11_040: cuGraphNodeGetType(Handle, *mut u32);
        11_040: cuGraphMemAllocNodeGetParams(Handle, *mut AllocationNode);
        11_040: cuStreamBeginCapture(RawStream, u32);
        11_040: cuStreamEndCapture(RawStream, *mut Handle);
        11_040: cuGraphInstantiateWithFlags(*mut RawGraph, Handle, u64);
        11_040: cuGraphDestroy(Handle);
        11_040: cuGraphLaunch(RawGraph, RawStream);
        11_040: cuGraphExecDestroy(RawGraph);
        12_000: cuLibraryLoadData(*mut Handle, *const u8, usize, usize, u32, usize, usize, u32);
        12_000: cuLibraryGetKernel(*mut Handle, Handle, *const c_char);
        12_000: cuKernelGetFunction(*mut Handle, Handle);
        12_000: cuLibraryUnload(Handle);
        // It is older, but only from this version on can a graph capture a dependent launch.
        12_030: cuLaunchKernelEx(*const LaunchConfig, Handle, *const *const u8, usize);
        12_080: cuMemcpyBatchAsync(
            *const u64, *const u64, *const usize, usize,
            *const CopyAttributes, *const usize, usize, *mut usize, RawStream
        );
    }
}

impl Api {
    /// The address of a function, or null.
    fn find(&self, name: &CStr, version: i32) -> *mut c_void {
        let mut function = null_mut();
        // SAFETY: the name ends in NUL, and the other pointer is to a live variable.
        let status =
            unsafe { (self.cuGetProcAddress)(name.as_ptr(), &raw mut function, version, 0) };
        if status == 0 { function } else { null_mut() }
    }
}

static API: OnceLock<Api> = OnceLock::new();

/// Finds the functions, unless that has been done.
pub(super) fn load() -> Result<(), Unavailable> {
    if API.get().is_none() {
        let _ = API.set(find_all()?);
    }
    Ok(())
}

#[inline]
pub(super) fn get() -> &'static Api {
    API.get().expect("the driver is loaded before a GPU is opened")
}
