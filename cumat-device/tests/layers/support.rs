//! Launching a closure as a kernel, and the operators to try.

use std::cell::RefCell;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use cumat_device::emulator::{GlobalMemory, Grid, Scheduler};
use cumat_device::operator::Operator;
use cumat_device::raw::intrinsics::{block_dim_x, block_idx_x, thread_idx_x};
use cumat_device::{Params, kernels};

/// Composes maps `x -> a * x + b`, with `a` in the high word. Their order matters.
#[derive(Clone, Copy)]
pub struct Compose;

impl Operator<u64> for Compose {
    const IDENTITY: u64 = 1 << 32;

    fn combine(self, first: u64, second: u64) -> u64 {
        // Odd factors lose nothing, so every value affects the result.
        let [a, c] = [first, second].map(|map| (map >> 32) as u32 | 1);
        let b = c.wrapping_mul(first as u32).wrapping_add(second as u32);
        u64::from(a.wrapping_mul(c)) << 32 | u64::from(b)
    }
}

/// Random values, which are also maps for [`Compose`].
pub fn values(len: u32) -> Vec<u64> {
    let mut rng = fastrand::Rng::with_seed(len.into());
    (0..len).map(|_| rng.u64(..) | 1 << 32).collect()
}

pub fn fold<T: Copy, O: Operator<T>>(values: &[T], operator: O) -> T {
    values.iter().fold(O::IDENTITY, |total, &value| operator.combine(total, value))
}

/// This thread's number in the grid.
pub fn thread() -> usize {
    (block_idx_x() * block_dim_x() + thread_idx_x()) as usize
}

/// Global memory whose addresses are offsets, and which is read-only outside `writable`.
pub struct Memory {
    pub bytes: RefCell<Vec<u8>>,
    pub writable: Range<u64>,
}

impl Memory {
    pub fn new(bytes: &[u8]) -> Self {
        Self { bytes: bytes.to_vec().into(), writable: 0..bytes.len() as u64 }
    }
}

// SAFETY: the pointers are to bytes of the vector, which nothing else uses during a launch.
unsafe impl GlobalMemory for Memory {
    fn readable(&self, address: u64, len: u64) -> Result<*const u8, String> {
        let mut bytes = self.bytes.borrow_mut();
        let range = address as usize..address.saturating_add(len) as usize;
        Ok(bytes.get_mut(range).ok_or("out of bounds")?.as_mut_ptr())
    }

    fn writable(&self, address: u64, len: u64) -> Result<*mut u8, String> {
        let place = self.readable(address, len)?.cast_mut();
        let may_write = self.writable.start <= address && address + len <= self.writable.end;
        if may_write { Ok(place) } else { Err("read-only".into()) }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Closure {
    /// Of a `&dyn Fn()`.
    address: u64,
}

kernels! { Closure, registers = 32:
    test_kernel = call,
}

unsafe fn call(closure: Params<Closure>) {
    let body = std::ptr::with_exposed_provenance::<&dyn Fn()>(closure.address as usize);
    // SAFETY: `launch_on` keeps the closure alive until the launch is over.
    unsafe { (*body)() }
}

pub fn grid(blocks: u64, threads: u32, shared_bytes: u32) -> Grid {
    Grid { blocks, threads, shared_bytes }
}

/// Runs `body` in each thread.
pub fn launch_on(
    scheduler: &mut Scheduler,
    memory: &Memory,
    grid: Grid,
    body: &dyn Fn(),
) -> Result<(), String> {
    let params = [(&raw const body).expose_provenance() as u64];
    // SAFETY: the parameter is the address of `body`, whose unsafe code is all intrinsics.
    unsafe { scheduler.run(memory, test_kernel.entry, grid, &params) }
}

/// What `body` returns in each thread of the grid.
pub fn launch<T>(seed: u64, memory: &Memory, grid: Grid, body: impl Fn() -> T) -> Vec<T> {
    let results = RefCell::new(Vec::new());
    let record = || {
        let result = (thread(), body());
        results.borrow_mut().push(result);
    };
    launch_on(&mut Scheduler::new(seed), memory, grid, &record).unwrap();
    let mut results = results.into_inner();
    assert_eq!(results.len() as u64, grid.blocks * u64::from(grid.threads));
    results.sort_by_key(|&(thread, _)| thread);
    results.into_iter().map(|(_, result)| result).collect()
}

/// What `body` returns in each thread of one block that uses no global memory.
pub fn in_block<T>(threads: u32, shared_bytes: u32, body: impl Fn() -> T) -> Vec<T> {
    launch(threads.into(), &Memory::new(&[]), grid(1, threads, shared_bytes), body)
}
