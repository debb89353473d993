//! What plans may know about a GPU.

/// The figures that size grids and tiles. Results never depend on them, but for the order in which
/// floats are added.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Card {
    /// Streaming multiprocessors.
    pub sms: u64,
    pub shared_bytes_per_sm: u64,
    pub shared_bytes_per_block: u32,
    pub l2_bytes: u64,
    pub memory_bytes: usize,
    /// How much dropped memory the runtime may keep, to reuse it without the driver.
    pub spare_bytes: usize,
    /// Whether the driver fails work that touches memory which its call did not declare.
    pub checks_accesses: bool,
    /// For tests: small inputs take the multi-block paths of large ones.
    pub small_tiles: bool,
    /// For tests: even tiny inputs are cut into several chunks, stages and batches.
    pub small_batches: bool,
}

impl Card {
    /// Spare memory is one part in this many. That takes in the sizes at which a call costs the host
    /// more than the GPU.
    pub const SPARE_SHARE: usize = 128;

    /// The card on which the tuning numbers were measured.
    pub const H100: Self = Self {
        sms: 132,
        shared_bytes_per_sm: 228 << 10,
        shared_bytes_per_block: 227 << 10,
        l2_bytes: 50 << 20,
        memory_bytes: 80 << 30,
        spare_bytes: (80 << 30) / Self::SPARE_SHARE,
        checks_accesses: false,
        small_tiles: false,
        small_batches: false,
    };

    /// A tuning number: the real one, or the one for small tiles.
    pub fn tuned<T>(&self, real: T, small_tiles: T) -> T {
        if self.small_tiles { small_tiles } else { real }
    }

    /// Like [`Card::tuned`], for a number that decides how many driver calls an operation makes.
    pub fn batched<T>(&self, real: T, small_tiles: T, small_batches: T) -> T {
        if self.small_batches { small_batches } else { self.tuned(real, small_tiles) }
    }
}
