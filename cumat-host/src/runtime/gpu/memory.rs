//! Allocating and freeing, in stream order.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use super::turn::Turn;
use super::uses::{Use, Uses};
use super::{Access, Gpu, State, StreamId, Ticket};
use crate::base::{Fault, HostMemory, lock, lock_briefly};
use crate::runtime::MemoryUsage;

const ALL_BYTES: Range<u64> = 0..u64::MAX;

/// Device memory or mapped host memory, whose uses the GPU tracks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Allocation {
    pub address: u64,
    pub(super) bytes: usize,
    pub(super) slot: usize,
}

/// What keeps the host memory of an allocation alive.
pub(crate) enum HostOwner {
    Own(HostMemory),
    /// The pages at this address are a peer's, and stay locked while the reference lives.
    Peer(u64, #[expect(dead_code, reason = "it is only dropped")] Arc<dyn Any + Send + Sync>),
}

impl HostOwner {
    #[inline]
    pub fn address(&self) -> u64 {
        match self {
            Self::Own(memory) => memory.address(),
            Self::Peer(address, _) => *address,
        }
    }
}

impl Allocation {
    #[inline]
    pub fn access(&self, bytes: Range<u64>, write: bool) -> Access {
        Access { slot: self.slot, bytes, write, is_on_host: false }
    }

    #[inline]
    pub fn is_target_of(&self, access: &Access) -> bool {
        self.slot == access.slot
    }

    /// An access that conflicts with every other.
    pub(super) fn exclusive(&self) -> Access {
        self.access(ALL_BYTES, true)
    }
}

impl State {
    pub(super) fn track(&mut self, address: u64, bytes: usize) -> Allocation {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.uses.push(Uses::new());
            self.uses.len() - 1
        });
        Allocation { address, bytes, slot }
    }

    /// The memory is not there until `ticket` is done, so other streams must wait for that.
    pub(super) fn note_arrival(&mut self, allocation: Allocation, ticket: Ticket) {
        let bytes = allocation.exclusive().bytes;
        self.uses[allocation.slot].add(Use { bytes, write: true, ticket }, |_, _| false);
    }

    pub(super) fn untrack(&mut self, allocation: Allocation) {
        self.uses[allocation.slot].clear();
        self.ledger.forget_allocation(allocation.slot);
        self.free_slots.push(allocation.slot);
    }
}

impl Turn<'_> {
    /// New memory from the driver. The stream is [running](Gpu::check_running).
    pub(super) fn allocate(&mut self, bytes: usize) -> Result<Allocation, Fault> {
        let gpu = self.gpu;
        let address = self.submit(gpu.state()?, [], |raw| gpu.driver.allocate(raw, bytes))?;
        let mut state = gpu.state()?;
        let allocation = state.track(address, bytes);
        state.held.device_bytes += bytes;
        state.note_arrival(allocation, self.last_ticket());
        Ok(allocation)
    }

    /// Gives device memory back to the driver, after its uses. A failure leaks it.
    ///
    /// # Safety
    /// It is never named again. Any use of it that is not noted was on this stream.
    pub(super) unsafe fn free(&mut self, allocation: Allocation) -> Result<(), Fault> {
        let (gpu, Allocation { address, bytes, .. }) = (self.gpu, allocation);
        // SAFETY: the access follows every use, and the caller promises no more.
        let free = |raw| unsafe { gpu.driver.free(raw, address, bytes) };
        let result = self.submit(gpu.state()?, [allocation.exclusive()], free);
        let mut state = lock_briefly(&gpu.state);
        state.held.device_bytes -= bytes;
        state.untrack(allocation);
        result
    }
}

impl Gpu {
    /// Device memory with arbitrary contents. `bytes` is not zero.
    pub fn allocate(&self, stream: StreamId, bytes: usize) -> Result<Allocation, Fault> {
        self.check_running(stream)?;
        self.free_returned_exports();
        let new = || self.with_room_for(bytes, || self.running_turn(stream)?.allocate(bytes));
        self.take_spare(stream, bytes).map_or_else(new, Ok)
    }

    /// Runs `attempt`, which may need `bytes` of device memory or, for the driver's own use, some
    /// unknown amount. If memory is lacking, it makes room and tries once more.
    pub(super) fn with_room_for<R>(
        &self,
        bytes: usize,
        attempt: impl Fn() -> Result<R, Fault>,
    ) -> Result<R, Fault> {
        if bytes > self.card.memory_bytes {
            return Err(Fault::OutOfMemory { bytes, memory: "device memory" });
        }
        match attempt() {
            // Frees that are still queued may make room, and so may other streams' scratch.
            Err(Fault::OutOfMemory { .. }) => self.release_unused_memory().and_then(|()| attempt()),
            result => result,
        }
    }

    /// Frees memory after every use of it, and once no graph needs it. For device memory the host
    /// does not wait. A failure leaks it, because the GPU might still reach it.
    ///
    /// # Safety
    /// It came from [`Gpu::allocate`], or from mapping `host`, and is never named again.
    pub unsafe fn free(&self, allocation: Allocation, host: Option<HostOwner>) {
        let mut state = lock_briefly(&self.state);
        if state.graphs.need(allocation) {
            return state.graphs.keep(allocation, host);
        }
        if let Some(host) = host {
            drop(state);
            // SAFETY: the allocation maps this memory, and nothing will use it again.
            return unsafe { self.unmap(allocation, host) };
        }
        state.abandon(allocation);
        // The stream that used it last has the least to wait for.
        let stream = state.uses[allocation.slot].latest().map_or(StreamId::OWN, |it| it.stream);
        drop(state);
        if let Some(unwanted) = self.keep_spare(stream, allocation) {
            let mut turn = self.running_turn(stream).unwrap_or_else(|_| self.turn(StreamId::OWN));
            // SAFETY: it is the caller's, who promises no more uses, or a spare that has no owner.
            let _ = unsafe { turn.free(unwanted) };
        }
    }

    /// # Safety
    /// As for [`Gpu::free`].
    unsafe fn unmap(&self, allocation: Allocation, host: HostOwner) {
        // SAFETY: every use is done, and the caller promises no more.
        let unmapped = self.wait_for_queued(&allocation.exclusive()).and_then(|()| unsafe {
            match host {
                HostOwner::Own(_) => self.driver.unlock_pages(host.address()),
                HostOwner::Peer(..) => self.driver.unmap_peer_pages(host.address()),
            }
        });
        let mut state = lock(&self.state);
        if let HostOwner::Own(_) = host {
            state.held.page_locked_bytes -= allocation.bytes;
        }
        state.untrack(allocation);
        drop(state);
        if unmapped.is_err() {
            std::mem::forget(host);
        }
    }

    pub fn memory_usage(&self) -> MemoryUsage {
        // While the lock is held, every spare that is counted is among the allocations.
        let state = lock(&self.state);
        MemoryUsage { device_bytes: state.held.device_bytes - self.spare_bytes.get(), ..state.held }
    }

    /// Frees what is kept only for reuse: idle staging buffers, notes, scratch, spares, what graphs that are
    /// gone have left, exports that have come back, and the driver's pool.
    pub fn release_unused_memory(&self) -> Result<(), Fault> {
        self.free_staging();
        self.free_returned_exports();
        self.free_after_graphs();
        self.streams()?.try_for_each(|stream| self.free_kept(stream))?;
        self.drain()?;
        self.free_notes()?;
        self.driver.trim()
    }

    /// Page-locks host memory and maps it. `bytes` is not zero.
    ///
    /// # Safety
    /// The memory stays live unless it is passed to [`Gpu::free`].
    pub unsafe fn lock_pages(&self, host_address: u64, bytes: usize) -> Result<Allocation, Fault> {
        // SAFETY: the caller keeps the memory live.
        let address =
            self.with_room_for(0, || unsafe { self.driver.lock_pages(host_address, bytes) })?;
        let mut state = lock(&self.state);
        state.held.page_locked_bytes += bytes;
        Ok(state.track(address, bytes))
    }

    /// Maps host memory that a peer has locked, and that nothing writes. `bytes` is not zero.
    ///
    /// # Safety
    /// The memory stays locked unless its owner is passed to [`Gpu::free`].
    pub unsafe fn map_peer_pages(
        &self,
        host_address: u64,
        bytes: usize,
    ) -> Result<Allocation, Fault> {
        // SAFETY: the caller keeps the memory locked.
        let address = unsafe { self.driver.map_peer_pages(host_address, bytes) }?;
        Ok(lock(&self.state).track(address, bytes))
    }
}
