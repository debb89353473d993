//! Device memory, from a pool of cumat's own, so that its settings affect nobody else.
//!
//! The pool's context must be current for every call.

use std::sync::Mutex;

use super::Status;
use super::api::{Handle, Location, PoolAccess, PoolProperties};
use crate::base::{Fault, lock};
use crate::driver::RawStream;

/// `CU_MEM_ALLOCATION_TYPE_PINNED`, which is ordinary device memory.
const PINNED: u32 = 1;
/// `CU_MEMPOOL_ATTR_RELEASE_THRESHOLD`.
const RELEASE_THRESHOLD: u32 = 4;
/// `CU_MEM_ACCESS_FLAGS_PROT_READWRITE`.
const READ_WRITE: u32 = 3;

/// How much the pool may hold before a synchronisation unmaps its freed memory.
///
/// It keeps up to an eighth of the card for reuse. With none, each step of a loop would map its
/// memory anew; with all, other libraries would starve. The driver's threshold counts live memory
/// too, so it must follow that, which it does in steps to spare small calls a driver call.
pub(crate) struct Reserve {
    kept: u64,
    live: u64,
    pub threshold: u64,
}

impl Reserve {
    pub fn new(memory_bytes: usize) -> Self {
        let kept = memory_bytes as u64 / 8;
        Self { kept, live: 0, threshold: kept }
    }

    /// Notes an allocation or a free. Returns whether the threshold has moved.
    pub fn change(&mut self, bytes: i64) -> bool {
        self.live = self.live.saturating_add_signed(bytes);
        let (most, step) = (self.live + self.kept, self.kept / 16);
        let moves = !(most - 2 * step..=most).contains(&self.threshold);
        if moves {
            self.threshold = most - step;
        }
        moves
    }
}

pub(super) struct MemoryPool {
    handle: Handle,
    reserve: Mutex<Reserve>,
}

impl MemoryPool {
    /// Each of the `visible` GPUs that can reach `device` may use the memory, as NCCL needs.
    pub fn new(device: i32, visible: i32, memory_bytes: usize) -> Result<Self, Status> {
        let (mut handle, location) = (0, Location::of(device));
        let properties =
            PoolProperties { allocation_type: PINNED, handle_types: 0, location, reserved: [0; 9] };
        // SAFETY: the pointers are to live variables.
        unsafe { call!(cuMemPoolCreate(&raw mut handle, &raw const properties)) }?;
        let pool = Self { handle, reserve: Mutex::new(Reserve::new(memory_bytes)) };
        pool.apply(&lock(&pool.reserve));
        for peer in (0..visible).filter(|&peer| peer != device) {
            // A refusal, as past the hardware's limit on peers, leaves that one GPU without access.
            let _ = pool.grant(peer, device);
        }
        Ok(pool)
    }

    fn grant(&self, peer: i32, device: i32) -> Result<(), Status> {
        let (mut can, access) = (0, PoolAccess { location: Location::of(peer), flags: READ_WRITE });
        // SAFETY: the pool is live, and the pointers are to live variables.
        unsafe {
            call!(cuDeviceCanAccessPeer(&raw mut can, peer, device))?;
            if can != 0 {
                call!(cuMemPoolSetAccess(self.handle, &raw const access, 1))?;
            }
        }
        Ok(())
    }

    /// The threshold changes only speed, so a failure is left for the next call to report.
    fn apply(&self, reserve: &Reserve) {
        let mut bytes = reserve.threshold;
        // SAFETY: the pool is live, and the attribute is a 64-bit integer.
        let _ =
            unsafe { call!(cuMemPoolSetAttribute(self.handle, RELEASE_THRESHOLD, &raw mut bytes)) };
    }

    fn note(&self, bytes: i64) {
        let mut reserve = lock(&self.reserve);
        if reserve.change(bytes) {
            self.apply(&reserve);
        }
    }

    pub fn allocate(&self, stream: RawStream, bytes: usize) -> Result<u64, Fault> {
        let mut address = 0;
        // SAFETY: the handles are live, and the pointer is to a live variable.
        unsafe { call!(cuMemAllocFromPoolAsync(&raw mut address, bytes, self.handle, stream)) }
            .map_err(|status| status.needing(bytes, "device memory"))?;
        self.note(bytes as i64);
        Ok(address)
    }

    /// # Safety
    /// The memory came from this pool, and nothing uses it once `stream` gets here.
    pub unsafe fn free(&self, stream: RawStream, address: u64, bytes: usize) -> Result<(), Status> {
        // SAFETY: the caller has finished with the memory.
        unsafe { call!(cuMemFreeAsync(address, stream)) }.map(|()| self.note(-(bytes as i64)))
    }

    pub fn trim(&self) -> Result<(), Status> {
        // SAFETY: the pool is live, and trimming spares what is in use.
        unsafe { call!(cuMemPoolTrimTo(self.handle, 0)) }
    }

    /// # Safety
    /// The pool is never used again.
    pub unsafe fn destroy(&self) {
        // SAFETY: the handle is live, and the driver waits for any memory that is still out.
        let _ = unsafe { call!(cuMemPoolDestroy(self.handle)) };
    }
}
