//! [`Driver`] on the CUDA driver API.

use std::sync::Mutex;
use std::time::Duration;

use cumat_kernels::{Entry, Module};

use super::api::{self, CopyAttributes};
use super::context::Context;
use super::launch::{Launch, queue_user};
use super::modules::Modules;
use super::pool::MemoryPool;
use super::{Properties, Status, code};
use crate::base::{Fault, lock, pointer};
use crate::driver::{Driver, EventKind, RawEvent, RawGraph, RawStream, Step, UserKernel};

/// `CU_STREAM_NON_BLOCKING`. Without it a stream takes turns with the legacy default stream.
const NON_BLOCKING: u32 = 1;
/// `CU_EVENT_BLOCKING_SYNC` and `CU_EVENT_DISABLE_TIMING`.
const BLOCKING_SYNC: u32 = 1;
const DISABLE_TIMING: u32 = 2;
/// `CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP`: every GPU can map the pages.
const PORTABLE_AND_MAPPED: u32 = 1 | 2;
/// A batch's sources are read in stream order, and by a copy engine if there is a choice.
const BATCH: CopyAttributes =
    CopyAttributes { src_access_order: 1, location_hints: [0; 4], flags: 1 };

/// A GPU's primary context, and all that cumat has created in it.
pub(crate) struct Cuda {
    pool: MemoryPool,
    modules: Modules,
    launch: Launch,
    batches_copies: bool,
    streams: Mutex<Vec<RawStream>>,
    events: Mutex<Vec<RawEvent>>,
    pub(super) context: Context,
}

impl Cuda {
    pub(super) fn new(device: i32, visible: i32, properties: &Properties) -> Result<Self, Status> {
        let context = Context::retain(device)?;
        let _bound = context.bind_beside_captures()?;
        let modules = Modules::new(properties.capability, properties.card.shared_bytes_per_block)?;
        let pool = MemoryPool::new(device, visible, properties.card.memory_bytes);
        // SAFETY: no kernel has been launched, and the modules are dropped.
        let pool = pool.inspect_err(|_| unsafe { modules.unload() })?;
        let launch = Launch::on(properties.capability);
        Ok(Self {
            pool,
            modules,
            launch,
            batches_copies: properties.can_batch_copies()
                && api::get().cuMemcpyBatchAsync.is_some(),
            streams: Mutex::default(),
            events: Mutex::default(),
            context,
        })
    }
}

// Handles live as long as `self`, but for an adopted stream, which its adopter keeps live while it
// is named.
impl Driver for Cuda {
    fn create_stream(&self, urgent: bool) -> Result<RawStream, Fault> {
        let (_bound, mut stream) = (self.context.bind_beside_captures()?, RawStream(0));
        // The driver clamps this to its highest priority.
        let priority = if urgent { -100 } else { 0 };
        // SAFETY: the pointer is to a live variable.
        unsafe { call!(cuStreamCreateWithPriority(&raw mut stream, NON_BLOCKING, priority)) }
            .map_err(|status| status.needing(0, "device memory for a stream"))?;
        lock(&self.streams).push(stream);
        Ok(stream)
    }

    fn create_event(&self, kind: EventKind) -> Result<RawEvent, Fault> {
        let (_bound, mut event) = (self.context.bind_beside_captures()?, RawEvent(0));
        let flags = match kind {
            EventKind::Plain => DISABLE_TIMING,
            EventKind::Timed => 0,
            EventKind::Sleeping => DISABLE_TIMING | BLOCKING_SYNC,
        };
        // SAFETY: the pointer is to a live variable.
        unsafe { call!(cuEventCreate(&raw mut event, flags)) }
            .map_err(|status| status.needing(0, "device memory for an event"))?;
        lock(&self.events).push(event);
        Ok(event)
    }

    fn record(&self, event: RawEvent, stream: RawStream) -> Result<(), Fault> {
        // SAFETY: the handles are live.
        Ok(self.context.on_stream(stream, || unsafe { call!(cuEventRecord(event, stream)) })?)
    }

    fn wait(&self, stream: RawStream, event: RawEvent) -> Result<(), Fault> {
        let _bound = self.context.bind()?;
        // SAFETY: the handles are live.
        Ok(unsafe { call!(cuStreamWaitEvent(stream, event, 0)) }?)
    }

    fn synchronize(&self, event: RawEvent) -> Result<(), Fault> {
        let _bound = self.context.bind_beside_captures()?;
        // SAFETY: the handle is live.
        Ok(unsafe { call!(cuEventSynchronize(event)) }?)
    }

    fn is_done(&self, event: RawEvent) -> Result<bool, Fault> {
        let _bound = self.context.bind_beside_captures()?;
        // SAFETY: the handle is live.
        match unsafe { call!(cuEventQuery(event)) } {
            Ok(()) => Ok(true),
            Err(Status { code: code::NOT_READY, .. }) => Ok(false),
            Err(status) => Err(status.into()),
        }
    }

    fn elapsed(&self, start: RawEvent, end: RawEvent) -> Result<Duration, Fault> {
        let (_bound, mut milliseconds) = (self.context.bind_beside_captures()?, 0f32);
        // SAFETY: the handles are live, and the pointer is to a live variable.
        unsafe { call!(cuEventElapsedTime(&raw mut milliseconds, start, end)) }?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }

    fn allocate(&self, stream: RawStream, bytes: usize) -> Result<u64, Fault> {
        let _bound = self.context.bind_beside_captures()?;
        self.pool.allocate(stream, bytes)
    }

    unsafe fn free(&self, stream: RawStream, address: u64, bytes: usize) -> Result<(), Fault> {
        let _bound = self.context.bind_beside_captures()?;
        // SAFETY: the caller has ordered the stream after every use of the memory.
        Ok(unsafe { self.pool.free(stream, address, bytes) }?)
    }

    fn trim(&self) -> Result<(), Fault> {
        let _bound = self.context.bind_beside_captures()?;
        Ok(self.pool.trim()?)
    }

    unsafe fn lock_pages(&self, host_address: u64, bytes: usize) -> Result<u64, Fault> {
        let _bound = self.context.bind_beside_captures()?;
        let (host, mut address) = (pointer(host_address), 0);
        // SAFETY: the caller keeps the memory live, and the other pointer is to a live variable.
        unsafe {
            call!(cuMemHostRegister_v2(host, bytes, PORTABLE_AND_MAPPED))
                .map_err(|status| status.needing(bytes, "page-locked host memory"))?;
            call!(cuMemHostGetDevicePointer_v2(&raw mut address, host, 0))
                .inspect_err(|_| _ = call!(cuMemHostUnregister(host)))?;
        }
        Ok(address)
    }

    unsafe fn unlock_pages(&self, host_address: u64) -> Result<(), Fault> {
        let _bound = self.context.bind_beside_captures()?;
        // SAFETY: this driver locked the memory, and no queued work uses it.
        let unlock = || unsafe { call!(cuMemHostUnregister(pointer(host_address))) };
        Ok(self.modules.when_idle(unlock)?)
    }

    fn load(&self, module: Module, _: u32) -> Result<(), Fault> {
        if self.modules.function(module).is_some() {
            return Ok(());
        }
        let _bound = self.context.bind_beside_captures()?;
        self.modules.load(module)
    }

    fn load_user(&self, name: &str, ptx: &str, _: Option<Entry>) -> Result<UserKernel, Fault> {
        let _bound = self.context.bind_beside_captures()?;
        self.modules.load_user(name, ptx)
    }

    fn has_batched_copies(&self, stream: RawStream) -> bool {
        self.batches_copies && !stream.is_legacy_default()
    }

    unsafe fn enqueue(&self, stream: RawStream, step: Step) -> Result<(), Fault> {
        // A launch binds the context only if it must.
        let is_launch = matches!(step, Step::Launch { .. } | Step::LaunchUser(_));
        let _bound = (!is_launch).then(|| self.context.bind()).transpose()?;
        // SAFETY: the caller vouches for the memory. Addresses are unified, so the driver finds a
        // copy's direction, and it reads parameters and lists before it returns.
        Ok(unsafe {
            match step {
                Step::Launch { module, grid, params, .. } => {
                    let function = self.modules.function(module).expect("it has been loaded");
                    self.context
                        .on_stream(stream, || self.launch.queue(function, grid, stream, params))
                }
                Step::LaunchUser(launch) => {
                    self.context.on_stream(stream, || queue_user(launch, stream))
                }
                Step::Replay(graph) => call!(optional cuGraphLaunch(graph, stream)),
                // A plain copy of pool memory fails between cards that cannot reach each other.
                Step::CopyFromPeer { src, dst, bytes } => {
                    Context::of_memory(src).and_then(|peer| {
                        call!(cuMemcpyPeerAsync(
                            dst,
                            self.context.handle,
                            src,
                            peer.handle,
                            bytes as usize,
                            stream
                        ))
                    })
                }
                Step::Copy { src, dst, bytes } => {
                    call!(cuMemcpyAsync(dst, src, bytes as usize, stream))
                }
                Step::CopyBatch { src, dst, bytes } => {
                    let sizes = vec![bytes as usize; src.len().min(dst.len())];
                    let (dst, src, count) = (dst.as_ptr(), src.as_ptr(), sizes.len());
                    call!(optional cuMemcpyBatchAsync(
                        dst, src, sizes.as_ptr(), count, &BATCH, &0, 1, &mut 0, stream
                    ))
                }
            }
        }?)
    }

    fn begin_capture(&self, stream: RawStream) -> Result<(), Fault> {
        let _bound = self.context.bind_beside_captures()?;
        Ok(super::graph::begin(stream)?)
    }

    fn end_capture(&self, stream: RawStream) -> Result<RawGraph, Fault> {
        let _bound = self.context.bind_beside_captures()?;
        super::graph::end(stream).map_err(|status| status.needing(0, "memory for a graph"))
    }

    unsafe fn destroy_graph(&self, graph: RawGraph) {
        if let Ok(_bound) = self.context.bind_beside_captures() {
            // SAFETY: the graph is live, and is not named again. A failure leaks it.
            let _ = unsafe { call!(optional cuGraphExecDestroy(graph)) };
        }
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        let Ok(_bound) = self.context.bind_beside_captures() else { return };
        // SAFETY: each stream has finished or failed before its kernels are unloaded, and no handle
        // is used again. A failure here leaks, and there is nobody to tell.
        unsafe {
            // The runtime cannot wait for work whose event it failed to record.
            for &stream in lock(&self.streams).iter() {
                let _ = call!(cuStreamSynchronize(stream));
            }
            self.modules.unload();
            for &event in lock(&self.events).iter() {
                let _ = call!(cuEventDestroy_v2(event));
            }
            for &stream in lock(&self.streams).iter() {
                let _ = call!(cuStreamDestroy_v2(stream));
            }
            self.pool.destroy();
        }
    }
}
