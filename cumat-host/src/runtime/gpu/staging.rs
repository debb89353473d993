//! Page-locked buffers through which plain slices travel.
//!
//! The driver could copy from a slice itself, but whether it has finished with it on return depends
//! on whether someone page-locked it. It would also block during its stream's turn.

use std::collections::VecDeque;
use std::sync::Mutex;

use super::{Access, Allocation, Gpu, HostOwner};
use crate::base::{Error, Fault, HostMemory, Result, lock, lock_briefly, pointer};
use crate::driver::Card;

/// The largest chunk of a plain slice that is staged at once. It takes far longer to copy than to
/// queue, and a pool of them stays small.
pub(crate) fn staging_bytes(card: &Card) -> u64 {
    card.batched(4 << 20, 64 << 10, 2 << 10)
}

/// For each size of buffer: how many times smaller than a chunk it is, and how many may be in
/// flight before a caller waits. Buffers are made only as a backlog needs them. There can be as many
/// small ones as a stream's queue has room for, so that index lists queue up behind a busy stream.
const SIZES: [(u64, usize); 3] = [(256, 1024), (16, 256), (1, 8)];

/// Buffers that no thread holds, least recently used first.
#[derive(Default)]
pub(super) struct Pools([Mutex<VecDeque<(Allocation, HostMemory)>>; SIZES.len()]);

/// A staging buffer, held by one thread.
pub(crate) struct Stage<'a> {
    gpu: &'a Gpu,
    /// The name in its errors.
    operation: &'static str,
    /// `None` for a buffer too large to keep.
    pool: Option<usize>,
    len: u64,
    allocation: Allocation,
    memory: Option<HostMemory>,
}

impl Gpu {
    /// A buffer of `len` bytes. It is reused if `len` is at most [`staging_bytes`].
    pub fn stage(&self, operation: &'static str, len: usize) -> Result<Stage<'_>> {
        self.try_stage(operation, len as u64).map_err(|fault| fault.during(operation))
    }

    fn try_stage(&self, operation: &'static str, len: u64) -> Result<Stage<'_>, Fault> {
        let capacity = |pool: usize| staging_bytes(&self.card) / SIZES[pool].0;
        let pool = (0..SIZES.len()).find(|&pool| len <= capacity(pool));
        let (allocation, memory) = match pool.map(|pool| self.reuse(pool)).transpose()?.flatten() {
            Some(buffer) => buffer,
            None => {
                let bytes = pool.map_or(len, capacity) as usize;
                let memory = HostMemory::for_locking(bytes, 1)?;
                // SAFETY: the stage or its pool owns the memory, and passes it on to be freed.
                (unsafe { self.lock_pages(memory.address(), bytes) }?, memory)
            }
        };
        Ok(Stage { gpu: self, operation, pool, len, allocation, memory: Some(memory) })
    }

    fn reuse(&self, pool: usize) -> Result<Option<(Allocation, HostMemory)>, Fault> {
        let mut buffers = lock(&self.staging.0[pool]);
        if buffers.is_empty() {
            return Ok(None);
        }
        // The oldest may be behind a stream that is held up, while other streams go on.
        for position in [0, buffers.len() / 2] {
            if self.is_unused(buffers[position].0)? {
                return Ok(buffers.remove(position));
            }
        }
        let is_full = buffers.len() >= SIZES[pool].1;
        Ok(buffers.pop_front_if(|_| is_full))
    }

    pub(super) fn free_staging(&self) {
        for pool in &self.staging.0 {
            let buffers = std::mem::take(&mut *lock(pool));
            for (allocation, memory) in buffers {
                // SAFETY: the pool owned the buffer.
                unsafe { self.free(allocation, Some(HostOwner::Own(memory))) };
            }
        }
    }
}

impl Stage<'_> {
    /// Where the device finds the buffer.
    pub fn address(&self) -> u64 {
        self.allocation.address
    }

    pub fn access(&self, write: bool) -> Access {
        self.allocation.access(self.address()..self.address() + self.len, write)
    }

    /// Trades the buffer for another, so that the host need not wait for the device to finish with
    /// it. With no memory for that it stays, and so a transfer that has begun can always end.
    pub fn renew(&mut self) -> Result<()> {
        match self.gpu.stage(self.operation, self.len as usize) {
            Ok(stage) => *self = stage,
            Err(Error::OutOfMemory { .. }) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// What a call has written, unless that rests on a late error.
    pub fn results(&mut self) -> Result<&[u8]> {
        self.gpu.wait(&self.access(false)).map_err(|fault| fault.during(self.operation))?;
        self.bytes().map(|bytes| &*bytes)
    }

    /// The bytes, once the device has finished with them.
    pub fn bytes(&mut self) -> Result<&mut [u8]> {
        let waited = self.gpu.wait_for_queued(&self.allocation.exclusive());
        waited.map_err(|fault| fault.during(self.operation))?;
        let address = self.memory.as_ref().map_or(0, HostMemory::address);
        // SAFETY: the memory is there until `drop`, initialised and this long. Its uses are done,
        // and another would have to borrow `self`.
        Ok(unsafe { std::slice::from_raw_parts_mut(pointer(address), self.len as usize) })
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        let Some(memory) = self.memory.take() else { return };
        lock_briefly(&self.gpu.state).abandon(self.allocation);
        match self.pool {
            Some(pool) => lock(&self.gpu.staging.0[pool]).push_back((self.allocation, memory)),
            // SAFETY: the stage owned the buffer.
            None => unsafe { self.gpu.free(self.allocation, Some(HostOwner::Own(memory))) },
        }
    }
}
