//! The CPU device's scratch memory, which is kept from call to call as a stream keeps its own.

use std::sync::Mutex;

use bytemuck::Pod;

use crate::base::{ALLOCATION_ALIGN, Fault, HostMemory, lock, pointer};

/// Blocks that no call holds, with their sizes. Calls only try the lock: in a forked child, it may
/// belong to a thread that is not there.
static IDLE: Mutex<Vec<(HostMemory, usize)>> = Mutex::new(Vec::new());

/// Arbitrary bytes, aligned as an allocation is, that one call holds.
pub(crate) struct HostScratch(Option<(HostMemory, usize)>);

impl HostScratch {
    pub fn new(bytes: usize) -> Result<Self, Fault> {
        let idle = IDLE.try_lock().ok().and_then(|mut idle| {
            // The smallest that is large enough, or else one that is to be replaced.
            let waste = |&at: &usize| idle[at].1.wrapping_sub(bytes);
            (0..idle.len()).min_by_key(waste).map(|at| idle.swap_remove(at))
        });
        Ok(Self(Some(match idle.filter(|&(_, capacity)| capacity >= bytes) {
            Some(block) => block,
            None => (HostMemory::zeroed(bytes, ALLOCATION_ALIGN)?, bytes),
        })))
    }

    pub fn address(&self) -> u64 {
        self.0.as_ref().map_or(0, |(memory, _)| memory.address())
    }

    /// All of it that is whole `T`s.
    pub fn values<T: Pod>(&mut self) -> &mut [T] {
        let Some((memory, bytes)) = &self.0 else { return &mut [] };
        const { assert!(align_of::<T>() <= ALLOCATION_ALIGN) };
        // SAFETY: the memory is this long, aligned, initialised, and borrowed through `self`.
        unsafe { std::slice::from_raw_parts_mut(pointer(memory.address()), bytes / size_of::<T>()) }
    }
}

impl Drop for HostScratch {
    fn drop(&mut self) {
        if let Ok(mut idle) = IDLE.try_lock() {
            idle.extend(self.0.take());
        }
    }
}

pub(crate) fn release_scratch() {
    let idle = std::mem::take(&mut *lock(&IDLE));
    drop(idle);
}
