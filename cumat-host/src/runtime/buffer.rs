//! An allocation on a device, which frees itself once the work that uses it is done.

use std::any::Any;
use std::sync::Arc;

use bytemuck::Pod;

use super::gpu::{Access, Allocation, HostOwner, Ticket};
use super::{Context, Stream};
use crate::base::{ALLOCATION_ALIGN, Fault, HostMemory, Region};

/// Bytes that a device can reach.
pub struct Buffer {
    context: Arc<Context>,
    /// Where the device finds the first byte.
    address: u64,
    /// The GPU's record of the bytes. There is none on the CPU, or if there are no bytes.
    allocation: Option<Allocation>,
    /// The bytes themselves, if they are in host memory. The box keeps a long list of matrices small.
    host: Option<Box<HostOwner>>,
}

impl Buffer {
    fn with(stream: &Stream, allocation: Option<Allocation>, host: Option<HostOwner>) -> Self {
        let address = allocation.map(|it| it.address).or(host.as_ref().map(HostOwner::address));
        Self {
            context: stream.context().clone(),
            address: address.unwrap_or(0),
            allocation,
            host: host.map(Box::new),
        }
    }

    fn on_host(stream: &Stream, allocation: Option<Allocation>, memory: HostMemory) -> Self {
        Self::with(stream, allocation, Some(HostOwner::Own(memory)))
    }

    /// Device memory. On a GPU its contents are arbitrary, and on the CPU zeros.
    pub(crate) fn new(stream: &Stream, bytes: usize, align: usize) -> Result<Self, Fault> {
        let align = align.max(ALLOCATION_ALIGN);
        let Some(gpu) = stream.gpu() else {
            return Ok(Self::on_host(stream, None, HostMemory::zeroed(bytes, align)?));
        };
        let padded = bytes.saturating_add(align - ALLOCATION_ALIGN);
        let allocation = (bytes > 0).then(|| gpu.allocate(stream.id(), padded)).transpose()?;
        let mut buffer = Self::with(stream, allocation, None);
        buffer.address = buffer.address.next_multiple_of(align as u64);
        Ok(buffer)
    }

    /// Page-locked host memory, full of zeros.
    pub(crate) fn page_locked(stream: &Stream, bytes: usize, align: usize) -> Result<Self, Fault> {
        let Some(gpu) = stream.gpu().filter(|_| bytes > 0) else {
            return Ok(Self::on_host(
                stream,
                None,
                HostMemory::zeroed(bytes, align.max(ALLOCATION_ALIGN))?,
            ));
        };
        let memory = HostMemory::for_locking(bytes, align)?;
        // SAFETY: the buffer owns the memory, and unlocks it before freeing it.
        let allocation = unsafe { gpu.lock_pages(memory.address(), bytes) }?;
        Ok(Self::on_host(stream, Some(allocation), memory))
    }

    /// Page-locks a vector in place. It is taken only on success.
    pub(crate) fn from_vec<T: Pod>(stream: &Stream, values: &mut Vec<T>) -> Result<Self, Fault> {
        let (address, bytes) = (values.as_mut_ptr().expose_provenance(), size_of_val(&values[..]));
        let gpu = stream.gpu().filter(|_| bytes > 0);
        // SAFETY: the buffer owns the memory from here on, and unlocks it before freeing it.
        let allocation =
            gpu.map(|gpu| unsafe { gpu.lock_pages(address as u64, bytes) }).transpose()?;
        Ok(Self::on_host(stream, allocation, HostMemory::from_vec(std::mem::take(values))))
    }

    /// Host memory that belongs to another device.
    ///
    /// # Safety
    /// While `owner` lives, the bytes are live and unchanged and, if `stream` is on a GPU, locked by
    /// a peer of it. The buffer is never written.
    pub(crate) unsafe fn shared(
        stream: &Stream,
        (address, bytes): (u64, usize),
        owner: Arc<dyn Any + Send + Sync>,
    ) -> Result<Self, Fault> {
        let gpu = stream.gpu().filter(|_| bytes > 0);
        // SAFETY: the buffer holds the owner until it has unmapped the pages.
        let allocation =
            gpu.map(|gpu| unsafe { gpu.map_peer_pages(address, bytes) }).transpose()?;
        Ok(Self::with(stream, allocation, Some(HostOwner::Peer(address, owner))))
    }

    /// Another library's memory, whose record the caller must [`disown`](Self::disown). `host` is its
    /// address on the host, if it is page-locked. `ready` is as for [`Gpu::borrow`](super::gpu::Gpu::borrow).
    pub(crate) fn foreign(
        (owner, ready): (&Stream, Option<Ticket>),
        address: u64,
        bytes: usize,
        host: Option<u64>,
    ) -> Result<Self, Fault> {
        let Some(gpu) = owner.gpu() else {
            return Ok(Self::on_host(owner, None, HostMemory::borrowed(address)));
        };
        let allocation =
            (bytes > 0).then(|| gpu.borrow((owner.id(), ready), address, bytes)).transpose()?;
        Ok(Self::with(owner, allocation, host.map(HostMemory::borrowed).map(HostOwner::Own)))
    }

    /// Takes the GPU's record, so that dropping the buffer leaves the GPU alone.
    pub(crate) fn disown(&mut self) -> Option<Allocation> {
        self.allocation.take()
    }

    /// Where the device finds the first byte.
    #[inline]
    pub(crate) fn address(&self) -> u64 {
        self.address
    }

    #[inline]
    pub(crate) fn is_target_of(&self, access: &Access) -> bool {
        self.allocation.is_some_and(|allocation| allocation.is_target_of(access))
    }

    /// Whether the replay of some graph may touch it.
    pub(crate) fn is_in_a_graph(&self) -> bool {
        self.context.gpu().zip(self.allocation).is_some_and(|(gpu, it)| gpu.is_in_a_graph(it))
    }

    /// No graph of cumat's own that touches it can be replayed after this.
    #[cfg(feature = "dlpack")]
    pub(crate) fn disable_graphs(&self) {
        self.context
            .gpu()
            .zip(self.allocation)
            .into_iter()
            .for_each(|(gpu, it)| gpu.disable_graphs(it));
    }

    /// Where the host finds the first byte, if it can.
    #[inline]
    pub(crate) fn host_address(&self) -> Option<u64> {
        self.host.as_deref().map(HostOwner::address)
    }

    /// Declares a use of `region`, which lies in this buffer.
    #[inline]
    pub(super) fn access(&self, region: &Region, write: bool) -> Option<Access> {
        let mut access =
            self.allocation.filter(|_| !region.is_empty())?.access(region.span(), write);
        access.is_on_host = self.host.is_some();
        Some(access)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let (Some(gpu), Some(allocation)) = (self.context.gpu(), self.allocation) {
            // SAFETY: the allocation is this buffer's own, and nothing can use it from here on.
            unsafe { gpu.free(allocation, self.host.take().map(|host| *host)) };
        }
    }
}
