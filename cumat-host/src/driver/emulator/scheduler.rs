//! Runs kernels on `cumat_device`'s scheduler, in this device's memory.

use cumat_device::emulator::{self, GlobalMemory, OutOfMemory};
use cumat_kernels::Entry;

use super::memory::Memory;
use crate::base::Fault;
use crate::driver::LaunchShape;

pub(super) struct Scheduler(emulator::Scheduler);

impl Scheduler {
    pub fn new(seed: u64) -> Self {
        Self(emulator::Scheduler::new(seed))
    }

    /// Makes sure of the stacks for one block of `threads`, so that a shortage is an error of the
    /// call, and not a fault of the device when the launch runs.
    pub fn reserve(&mut self, threads: u32) -> Result<(), Fault> {
        let fault = |OutOfMemory { bytes }| Fault::OutOfMemory { bytes, memory: "host memory" };
        self.0.reserve(threads).map_err(fault)
    }

    /// Runs a kernel to its end, or to its first fault.
    pub fn run(
        &mut self,
        memory: &Memory,
        entry: Entry,
        LaunchShape { blocks, threads, shared_bytes }: LaunchShape,
        params: Vec<u64>,
    ) -> Result<(), String> {
        let grid = emulator::Grid { blocks, threads, shared_bytes };
        // SAFETY: cumat's kernels reach memory only through intrinsics, which the emulator checks. Whoever
        // launched another has vouched for it.
        unsafe { self.0.run(memory, entry, grid, &params) }
    }
}

// SAFETY: `Memory` returns only live bytes, and the GPU layer keeps the host off those that a launch
// uses.
unsafe impl GlobalMemory for Memory {
    #[inline]
    fn readable(&self, address: u64, len: u64) -> Result<*const u8, String> {
        self.checked(address, len, false).map(<*mut u8>::cast_const)
    }

    #[inline]
    fn writable(&self, address: u64, len: u64) -> Result<*mut u8, String> {
        self.checked(address, len, true)
    }
}
