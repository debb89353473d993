//! The emulated device: the real plans and the real kernel source, on the CPU.
//!
//! It is as hostile as a GPU is allowed to be. Queued work runs as late as possible, blocks start
//! in any order, and fresh memory is poisoned. It reports an access that is out of bounds or
//! misaligned, a race in shared memory, and a deadlock. Weak memory ordering is not modelled.

mod driver;
mod memory;
mod scheduler;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub(crate) use driver::Emulator;

use crate::device::Context;
use crate::gpu::Gpu;
use crate::plan::Tuning;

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
}

pub(crate) fn open(emulation: Emulation) -> Arc<Context> {
    static OPENED: AtomicUsize = AtomicUsize::new(0);
    let tuning = if emulation.small_tiles { Tuning::SMALL } else { Tuning::GPU };
    let gpu = Gpu::new(Emulator::new(emulation.seed), tuning);
    let gpu = gpu.expect("a new emulator has had no fault");
    Context::new(format!("emulated:{}", OPENED.fetch_add(1, Ordering::Relaxed)), Some(gpu))
}
