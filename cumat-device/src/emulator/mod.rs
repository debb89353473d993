//! Runs kernels on the CPU, with each GPU thread as a coroutine.
//!
//! A seed picks the order in which blocks start and threads run. A launch fails on an access that
//! is out of bounds or misaligned, on a race in shared memory or in a view, on a deadlock and on a panic.
//! Every store is visible at once, but a use of a view that no barrier or release orders is a race.

mod causality;
mod elements;
mod launch;
pub(crate) mod machine;
mod polls;
mod shared;
mod stacks;

use std::format;
use std::string::String;
use std::vec::Vec;

use fastrand::Rng;

pub use stacks::OutOfMemory;

use crate::{Entry, MAX_THREADS};
use launch::Launch;
use machine::Machine;
use shared::SharedMemory;
use stacks::Stacks;

/// The most blocks alive at once. Each launch draws its own limit, down to one.
const MAX_RESIDENT: usize = 5;

/// The most that an H100 gives one block.
const MAX_SHARED_BYTES: u32 = 227 << 10;

/// The global memory that a launch may use. A refusal says why, and fails the launch.
///
/// # Safety
/// A pointer that a method returns must be good for that access of `len` bytes, and nothing but the
/// launch may use those bytes in a way that races with it.
pub unsafe trait GlobalMemory {
    /// Where a load finds its bytes.
    fn readable(&self, address: u64, len: u64) -> Result<*const u8, String>;
    /// Where a store or an atomic operation finds its bytes, which it may also read.
    fn writable(&self, address: u64, len: u64) -> Result<*mut u8, String>;
}

/// The size of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// Blocks in the grid.
    pub blocks: u64,
    /// Threads in a block.
    pub threads: u32,
    /// Shared memory for each block.
    pub shared_bytes: u32,
}

/// An emulated GPU's multiprocessors, which run one launch at a time.
pub struct Scheduler {
    rng: Rng,
    stacks: Stacks,
    /// For each resident block.
    shared: Vec<SharedMemory>,
}

impl Scheduler {
    /// The same seed and the same launches give the same schedule.
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), stacks: Stacks::default(), shared: Vec::new() }
    }

    /// Makes sure of the stacks for one block of `threads`, so that its launch cannot fail for want
    /// of them. The scheduler is as it was if the host has no memory.
    pub fn reserve(&mut self, threads: u32) -> Result<(), OutOfMemory> {
        self.stacks.reserve(threads.min(MAX_THREADS) as usize)
    }

    /// Runs a kernel to its end, or to its first fault, which names the kernel, block and thread.
    ///
    /// `params` holds the kernel's parameter struct.
    ///
    /// # Safety
    /// The kernel's intrinsics are checked, so it may break their conditions. Whatever else it does
    /// in `unsafe` code must be sound for these parameters.
    pub unsafe fn run(
        &mut self,
        memory: &dyn GlobalMemory,
        entry: Entry,
        grid: Grid,
        params: &[u64],
    ) -> Result<(), String> {
        if !(1..=i32::MAX as u64).contains(&grid.blocks)
            || !(1..=MAX_THREADS).contains(&grid.threads)
            || grid.shared_bytes > MAX_SHARED_BYTES
        {
            return Err(format!("{}: no GPU accepts {grid:?}", entry.name));
        }
        self.reserve(grid.threads).map_err(|error| format!("{}: {error}", entry.name))?;
        let wanted = self.rng.usize(1..=MAX_RESIDENT).min(grid.blocks as usize);
        let fits = |blocks: &usize| self.stacks.reserve(blocks * grid.threads as usize).is_ok();
        let resident = 1 + (2..=wanted).take_while(fits).count();

        self.shared.resize_with(MAX_RESIDENT, SharedMemory::default);
        let machine = Machine::new(memory, params, &mut self.shared);
        let mut launch = Launch::new(&machine, &mut self.rng, &mut self.stacks, entry, grid);
        machine.install(|| launch.run(resident)).map_err(|fault| format!("{}: {fault}", entry.name))
    }
}
