//! Running cumat's work on another library's stream.

use std::ffi::c_void;

use crate::base::{Error, Result};
use crate::driver::RawStream;
use crate::runtime::gpu::drain_when_this_thread_ends;
use crate::runtime::{Device, Owner, Stream};

impl Stream {
    /// A handle to another library's `CUstream` or `cudaStream_t`, which cumat never destroys and
    /// never hands out as a [new](Self::new) stream. Null and `cudaStreamLegacy` are the legacy
    /// default stream, which PyTorch uses unless told otherwise. The CPU takes only null.
    ///
    /// `cudaStreamPerThread`, which candle uses, is the calling thread's own default stream. A call on
    /// it from another thread gives [`Error::InvalidStream`]; moving a matrix off it, and dropping
    /// one, work on any thread. The thread waits for its stream as it ends, except on Windows.
    ///
    /// [`synchronize`](Self::synchronize) and [`is_idle`](Self::is_idle) cover the stream up to
    /// cumat's last work on it. The first also covers the replays of a graph that can have a
    /// [late error](Error#late-errors). Adopting a stream again is cheap.
    ///
    /// ```
    /// # use cumat::{Device, Matrix, Stream};
    /// let device = Device::cuda_or_cpu()?;
    /// // SAFETY: the default stream is never destroyed.
    /// let default = unsafe { Stream::adopt(&device, std::ptr::null_mut()) }?;
    /// let table = Matrix::from_slice(&default, (2, 1), &[1, 2])?;
    /// assert_eq!(table.gather_rows(&[1])?.to_vec()?, [2]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # CUDA graphs
    /// While the stream's owner captures it, each `_into` or in-place operation on it, with
    /// indices that are already on the device, is recorded into the graph, and
    /// so is a loan. An operand may be a [`HostMatrix`](crate::HostMatrix). The host first waits for
    /// queued work that conflicts with the call. A call that allocates, as it does to copy a
    /// [flattened](crate::Lenient::flattened) matrix with gaps, or in which the CPU reads or writes
    /// elements, gives [`Error::InvalidStream`], and leaves the capture valid. So does a
    /// call on another stream that would have to follow a recorded one, as long as cumat can see the
    /// capture: while the stream has a handle and, if it is a per-thread one, on its own thread.
    ///
    /// All memory of cumat's that a recorded call touches stays allocated until the graph has been
    /// destroyed, even if its owner is dropped.
    ///
    /// # Safety
    /// cumat does not see a graph's replays. Each one is foreign work on every operand of the recorded
    /// calls, which you must order with their other uses. Launching it on the stream that all of those
    /// run on does that for the GPU. Before any use on another stream or by the host, launch it within
    /// [`lend_mut`](crate::MatrixBase::lend_mut) of that operand, or wait for it. Imported memory must
    /// outlive the replays. No capture may begin or end on the stream during a call of cumat's on it,
    /// or the drop of a matrix that it has used last.
    ///
    /// `handle` is a live stream, which is not destroyed until the
    /// result and all its clones have been dropped. These hold one: whatever has it as its home,
    /// results made from such a matrix included; a foreign view made on it, whatever its home; a
    /// DLPack export to it; and a loader, if a batch was dropped with it as its home. After the last
    /// drop cumat never touches the stream. If a clone is leaked, the stream must outlive the device.
    ///
    /// # Errors
    /// If the stream belongs to another GPU or context, or is -1, which DLPack uses for no stream.
    pub unsafe fn adopt(device: &Device, handle: *mut c_void) -> Result<Self> {
        // SAFETY: the caller vouches for the stream.
        unsafe { Self::adopt_with(device, handle, None) }
    }

    /// Like [`adopt`](Self::adopt), and holds `owner` until the last handle is dropped. So a safe wrapper can give out
    /// the stream, and matrices that have it as their home.
    ///
    /// # Safety
    /// As for `adopt`, but the stream need only live as long as `owner` does.
    ///
    /// # Errors
    /// As for `adopt`.
    pub unsafe fn adopt_owned(
        device: &Device,
        handle: *mut c_void,
        owner: impl Send + Sync + 'static,
    ) -> Result<Self> {
        // SAFETY: the caller vouches for the stream while the owner lives, which the handle sees to.
        unsafe { Self::adopt_with(device, handle, Some(Box::new(owner))) }
    }

    unsafe fn adopt_with(
        device: &Device,
        handle: *mut c_void,
        owner: Option<Owner>,
    ) -> Result<Self> {
        const OPERATION: &str = "Stream::adopt";
        let (own, raw) = (device.stream(), RawStream(handle.expose_provenance()));
        let Some(gpu) = own.gpu() else {
            let reason = format_args!("got stream {handle:p}, but the CPU has none; pass null");
            return handle.is_null().then(|| own.clone()).ok_or(Error::import(OPERATION, reason));
        };
        if raw.0 == usize::MAX {
            let reason =
                "-1 is no stream; where DLPack passes it, use the matrix's own home stream";
            return Err(Error::import(OPERATION, reason));
        }
        // SAFETY: the caller keeps the stream live until the last handle closes it.
        let id = unsafe {
            gpu.driver.check_stream(raw).map_err(|reason| Error::import(OPERATION, reason))?;
            gpu.adopt_stream(raw).map_err(|fault| fault.during(OPERATION))?
        };
        if raw == RawStream::PER_THREAD {
            drain_when_this_thread_ends(own.context());
        }
        Ok(own.sibling(id, owner))
    }
}
