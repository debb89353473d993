//! [`Interop`] on the CUDA driver API.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::graph::{allocates, capture_info};
use super::{Cuda, Status, code};
use crate::base::{Fault, pointer};
use crate::driver::{Capture, Driver, Interop, Place, RawEvent, RawStream};

/// Values of `CUpointer_attribute`.
const MEMORY_TYPE: u32 = 2;
const DEVICE_POINTER: u32 = 3;
const HOST_POINTER: u32 = 4;
/// `CU_MEMORYTYPE_HOST`.
const HOST_MEMORY: u64 = 1;
/// `CU_STREAM_CAPTURE_STATUS_NONE` and `CU_STREAM_CAPTURE_STATUS_ACTIVE`.
const NOT_CAPTURING: u32 = 0;
const CAPTURING: u32 = 1;
/// `CU_USER_OBJECT_NO_DESTRUCTOR_SYNC`, which is the only kind.
const NO_DESTRUCTOR_SYNC: u32 = 1;

impl Interop for Cuda {
    /// A `CUdevice` is its ordinal.
    fn ordinal(&self) -> Option<i32> {
        Some(self.context.device)
    }

    fn with_context(&self, body: &mut dyn FnMut()) -> Result<(), Fault> {
        let _bound = self.context.bind()?;
        body();
        Ok(())
    }

    unsafe fn check_stream(&self, stream: RawStream) -> Result<(), String> {
        // These belong to whichever context is current. Asking could ruin another stream's capture.
        if stream.is_legacy_default() || stream == RawStream::PER_THREAD {
            return Ok(());
        }
        let (_bound, mut context) = (self.context.bind()?, 0);
        // SAFETY: the caller keeps the stream live, and the pointer is to a live variable.
        unsafe { call!(cuStreamGetCtx(stream, &raw mut context)) }?;
        if context != self.context.handle {
            return Err("the stream belongs to another GPU or context; \
                        create it in this GPU's primary context"
                .into());
        }
        Ok(())
    }

    fn locate(&self, address: u64, stream: RawStream) -> Result<Option<Place>, Fault> {
        let _bound = self.context.bind()?;
        Ok(match attribute(address, DEVICE_POINTER)? {
            // What a capture allocates has an address, but no memory until its graph is launched.
            None => {
                let is_recording = matches!(self.capture(stream)?, Capture::Recording(_));
                (is_recording && allocates(stream, address)?).then_some(Place::Device)
            }
            Some(mapped) if mapped != address => None,
            Some(_) if attribute(address, MEMORY_TYPE)? == Some(HOST_MEMORY) => {
                Some(attribute(address, HOST_POINTER)?.map_or(Place::Device, Place::Host))
            }
            Some(_) => Some(Place::Device),
        })
    }

    fn capture(&self, stream: RawStream) -> Result<Capture, Fault> {
        let (_bound, mut status) = (self.context.bind()?, NOT_CAPTURING);
        // SAFETY: the stream is live, and the pointer is to a live variable.
        match unsafe { call!(cuStreamIsCapturing(stream, &raw mut status)) }.map(|()| status) {
            Ok(NOT_CAPTURING) => Ok(Capture::None),
            Ok(CAPTURING) => Ok(Capture::Recording(capture_info(stream)?.0)),
            Ok(_) | Err(Status { code: code::STREAM_CAPTURE_IMPLICIT, .. }) => Ok(Capture::Blocked),
            Err(status) => Err(status.into()),
        }
    }

    fn watch_graph(&self, stream: RawStream) -> Result<Arc<AtomicBool>, Fault> {
        /// It runs on one of the driver's threads, which may not call the driver.
        unsafe extern "system" fn set(flag: *mut c_void) {
            // SAFETY: this is the reference that was given up below, and the driver calls once.
            unsafe { Arc::from_raw(flag.cast::<AtomicBool>()) }.store(true, Ordering::Release);
        }
        let _bound = self.context.bind_beside_captures()?;
        let ((_, graph), flag, mut object) = (capture_info(stream)?, Arc::default(), 0);
        let theirs = Arc::<AtomicBool>::into_raw(Arc::clone(&flag)).cast_mut().cast();
        // SAFETY: the graph is live while it is captured. The graph takes a reference to the object
        // before this call lets go of its own, and the object owns `theirs` once it exists.
        unsafe {
            call!(optional cuUserObjectCreate(&raw mut object, theirs, set, 1, NO_DESTRUCTOR_SYNC))
                .inspect_err(|_| set(theirs))?;
            let retained = call!(optional cuGraphRetainUserObject(graph, object, 1, 0));
            call!(optional cuUserObjectRelease(object, 1)).and(retained)?;
        }
        Ok(flag)
    }

    /// A stream can wait for an event of any context.
    fn wait_for_peer(
        &self,
        stream: RawStream,
        _: &dyn Driver,
        event: RawEvent,
    ) -> Result<(), Fault> {
        self.wait(stream, event)
    }

    unsafe fn map_peer_pages(&self, host_address: u64, _: usize) -> Result<u64, Fault> {
        let (_bound, mut address) = (self.context.bind_beside_captures()?, 0);
        // SAFETY: the pages are locked for every context, and the pointer is to a live variable.
        unsafe { call!(cuMemHostGetDevicePointer_v2(&raw mut address, pointer(host_address), 0)) }?;
        Ok(address)
    }

    /// The mapping ends when the pages are unlocked.
    unsafe fn unmap_peer_pages(&self, _: u64) -> Result<(), Fault> {
        Ok(())
    }
}

/// An attribute of the byte at `address`, if the driver knows it. The context is current.
fn attribute(address: u64, attribute: u32) -> Result<Option<u64>, Status> {
    let mut value = 0;
    // SAFETY: none of the attributes above is longer than `value`, and the driver only looks `address`
    // up. CUDA's hosts are little-endian, so a shorter one reads right too.
    match unsafe { call!(cuPointerGetAttribute(&raw mut value, attribute, address)) } {
        Ok(()) => Ok(Some(value)),
        Err(Status { code: code::INVALID_VALUE, .. }) => Ok(None),
        Err(status) => Err(status),
    }
}
