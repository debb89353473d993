//! A GPU's primary context, and the state that a thread needs while it calls the driver.

use super::Status;
use super::api::Handle;
use crate::driver::RawStream;

/// `CU_STREAM_CAPTURE_MODE_RELAXED`.
const RELAXED: u32 = 2;

/// `CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL`.
const DEVICE_ORDINAL: u32 = 9;

/// A reference to the primary context, which other libraries share.
pub(super) struct Context {
    pub device: i32,
    pub handle: Handle,
}

impl Context {
    pub fn retain(device: i32) -> Result<Self, Status> {
        let mut handle = 0;
        // SAFETY: the pointer is to a live variable.
        unsafe { call!(cuDevicePrimaryCtxRetain(&raw mut handle, device)) }?;
        Ok(Self { device, handle })
    }

    /// That of the GPU which has the memory at `address`.
    pub fn of_memory(address: u64) -> Result<Self, Status> {
        let (mut ordinal, mut device) = (0i32, 0);
        // SAFETY: the attribute is an `int`, and the pointers are to live variables.
        unsafe {
            call!(cuPointerGetAttribute((&raw mut ordinal).cast(), DEVICE_ORDINAL, address))?;
            call!(cuDeviceGet(&raw mut device, ordinal))?;
        }
        Self::retain(device)
    }

    /// Makes the context current on this thread, until the result is dropped.
    pub fn bind(&self) -> Result<Bound, Status> {
        let pushed = current()? != self.handle;
        if pushed {
            // SAFETY: `self` retains the context.
            unsafe { call!(cuCtxPushCurrent_v2(self.handle)) }?;
        }
        Ok(Bound { pushed, capture_mode: None })
    }

    /// Makes a call that queues something on `stream`, and that does nothing if it fails.
    ///
    /// Threads queue behind each other in the driver to bind a context. So a thread that has none first
    /// leaves it to the driver to find the stream's, which recent drivers do.
    pub fn on_stream(
        &self,
        stream: RawStream,
        call: impl Fn() -> Result<(), Status>,
    ) -> Result<(), Status> {
        let current = current()?;
        if current == self.handle {
            return call();
        }
        let has_own_context = !stream.is_legacy_default() && stream != RawStream::PER_THREAD;
        if current == 0 && has_own_context && call().is_ok() {
            return Ok(());
        }
        self.bind().and_then(|_bound| call())
    }

    /// Like [`Context::bind`], for calls that allocate or wait. While any thread captures a graph in
    /// CUDA's global mode, those would otherwise fail, and ruin the capture.
    pub fn bind_beside_captures(&self) -> Result<Bound, Status> {
        let (mut bound, mut mode) = (self.bind()?, RELAXED);
        // SAFETY: the pointer is to a live variable, which gets the previous mode.
        unsafe { call!(cuThreadExchangeStreamCaptureMode(&raw mut mode)) }?;
        bound.capture_mode = Some(mode);
        Ok(bound)
    }
}

/// This thread's context, or zero.
fn current() -> Result<Handle, Status> {
    let mut handle = 0;
    // SAFETY: the pointer is to a live variable.
    unsafe { call!(cuCtxGetCurrent(&raw mut handle)) }.map(|()| handle)
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this undoes the retain. A failure leaks, and there is nobody to tell.
        let _ = unsafe { call!(cuDevicePrimaryCtxRelease_v2(self.device)) };
    }
}

/// Restores the thread's context and capture mode.
pub(super) struct Bound {
    pushed: bool,
    capture_mode: Option<u32>,
}

impl Drop for Bound {
    fn drop(&mut self) {
        // SAFETY: each call undoes one that made this, and the pointers are to live variables.
        unsafe {
            if let Some(mode) = &mut self.capture_mode {
                let _ = call!(cuThreadExchangeStreamCaptureMode(mode));
            }
            if self.pushed {
                let _ = call!(cuCtxPopCurrent_v2(&mut 0));
            }
        }
    }
}
