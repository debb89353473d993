//! The emulated device: the real plans and the real kernel source, on the CPU.
//!
//! It is as hostile as a GPU is allowed to be. Queued work runs as late as possible, blocks start
//! in any order, and fresh memory is poisoned. It reports an access that is out of bounds,
//! misaligned or not declared by its call, a race in shared memory or in a kernel's views, and a deadlock.
//! Weak memory ordering is not modelled.

mod driver;
mod graph;
mod interop;
pub(crate) mod memory;
mod scheduler;
mod streams;

pub(crate) use driver::Emulator;

use crate::driver::Card;

/// What an emulated GPU was asked to do: see [`Device::count`](crate::Device::count).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Times that the host blocked for work that was not known to be done.
    pub waits: usize,
    /// Kernels. The replay of a graph is one.
    pub launches: usize,
    /// Copies outside kernels, such as uploads and downloads.
    pub copies: usize,
    /// Of device memory, scratch memory included, and of page-locked memory.
    pub allocations: usize,
}

impl Counts {
    pub(crate) fn since(self, earlier: Self) -> Self {
        Self {
            waits: self.waits - earlier.waits,
            launches: self.launches - earlier.launches,
            copies: self.copies - earlier.copies,
            allocations: self.allocations - earlier.allocations,
        }
    }
}

/// Settings for [`Device::emulated`](crate::Device::emulated).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Emulation {
    seed: u64,
    small_tiles: bool,
}

impl Emulation {
    /// Seed 0, with the tile sizes of a real GPU.
    pub fn new() -> Self {
        Self::default()
    }

    /// Picks the order in which blocks start and threads run.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Shrinks tiles, look-backs and staging buffers, so that small inputs take the paths of large
    /// ones.
    #[must_use]
    pub fn small_tiles(self) -> Self {
        Self { small_tiles: true, ..self }
    }

    /// A new driver, and the card that it poses as.
    pub(crate) fn connect(self) -> (Emulator, Card) {
        let card = Card {
            sms: if self.small_tiles { 2 } else { Card::H100.sms },
            memory_bytes: memory::CAPACITY,
            // Reused memory would not be poisoned.
            spare_bytes: 0,
            checks_accesses: true,
            small_tiles: self.small_tiles,
            ..Card::H100
        };
        (Emulator::new(self.seed), card)
    }
}
