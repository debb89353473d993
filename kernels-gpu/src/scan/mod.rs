//! Prefix sums in one pass, repeatable and monotone.
//!
//! | Kernel | Sums |
//! |---|---|
//! | `scan_along_T` | along lines that fit in a tile |
//! | `scan_long_T` | along longer lines |
//! | `scan_across_T` | across lines |
//! | `scan_narrow_T` | across short lines |
//! | `scan_serial_T` | across a few long lines |
//!
//! Every level (thread, warp, block, tiles) joins runs by one rule:
//!
//! ```text
//! scan(A B) = scan(A), then last(scan(A)) + each of scan(B)
//! ```
//!
//! Rounded addition never decreases when an operand grows, and adding zero is exact, so the rule
//! keeps a scan monotone and makes a zero repeat the previous output. It only holds if each level's
//! prefix is added to the *elements* in turn: `a + (b + x)` and `(a + b) + x` round differently.
//!
//! Where runs are cut depends on the shape alone, never on addresses or timing, so results repeat
//! bit for bit. No fold is longer than a block has threads, so errors grow with the logarithm of the
//! length. A reverse scan is a forward scan with negative strides.

mod across;
mod along;
mod long;
mod serial;

use across::across;
pub use across::{ACROSS_FAN_LOG2, across_shared_bytes, is_narrow};
use along::along;
pub use along::along_shared_bytes;
use bytemuck::{Pod, Zeroable};
use cumat_device::intrinsics::{prefetch, thread_idx_x};
use cumat_device::kernels;
pub use cumat_device::look_back::LookBack;
use cumat_device::warp::GlobalTile;
use long::long;
pub use long::{LONG_FAN_LOG2, long_shared_bytes};
use serial::serial;
pub use serial::serial_items_per_thread;

use crate::number::{Bf16, F16};
use crate::tiling::{Tile, Tiling};
use crate::transfer::Side;

/// Consecutive items that a thread takes, for outputs of `width` bytes.
pub const fn run_items(width: usize) -> usize {
    if width <= 4 { 32 } else { 16 }
}

const fn run_bytes(width: usize) -> u32 {
    (run_items(width) * width) as u32
}

/// A tile's items in one operand, taken as one line.
#[inline(always)]
fn items_of(side: &Side, tile: &Tile) -> GlobalTile {
    GlobalTile::line(side.within(tile).address, side.item_stride, tile.lines * tile.slots)
}

/// Parameters of every scan kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ScanParams {
    /// The input.
    pub src: Side,
    /// The output: the input itself, or disjoint from it.
    pub dst: Side,
    /// The shape of both. A slot is an item.
    pub tiling: Tiling,
    /// How tiles pass their totals on.
    pub look_back: LookBack,
    /// Tiles in the tiling.
    pub tiles: u32,
    /// How many tiles ahead a block prefetches, if it looks back.
    pub prefetch_tiles: u32,
    /// Bit `i` is set where `i` is a multiple of a tile's width.
    pub line_starts: u32,
    /// Zero for an inclusive scan.
    pub exclusive: u32,
}

impl ScanParams {
    /// Starts a later tile on its way to the L2 cache, so that memory works while blocks wait.
    #[inline(always)]
    unsafe fn prefetch_after<const N: usize>(&self, current: u32) {
        let number = current + self.prefetch_tiles;
        if self.prefetch_tiles != 0 && number < self.tiles {
            let tile = self.tiling.tile(number.into());
            let place = self.tiling.tile_slots().div_rem(thread_idx_x() * N as u32);
            if tile.contains(place) {
                // SAFETY: the tile and the place exist.
                unsafe { prefetch(self.src.within(&tile).at_place(place)) };
            }
        }
    }
}

// Grouped by the cap that each assembles under without spilling.
kernels! { ScanParams, registers = 64:
    scan_along_f32 = along::<f32, f32, { run_items(4) }>,
    scan_along_f16 = along::<F16, F16, { run_items(2) }>,
    scan_along_bf16 = along::<Bf16, Bf16, { run_items(2) }>,
    scan_along_f16_f32 = along::<F16, f32, { run_items(4) }>,
    scan_along_bf16_f32 = along::<Bf16, f32, { run_items(4) }>,
    scan_across_f32 = across::<f32, f32, { run_items(4) }, false>,
    scan_across_f16 = across::<F16, F16, { run_items(2) }, false>,
    scan_across_f16_f32 = across::<F16, f32, { run_items(4) }, false>,
    scan_across_bf16_f32 = across::<Bf16, f32, { run_items(4) }, false>,
    scan_serial_u32 = serial::<u32, u32, { serial_items_per_thread(4) }>,
    scan_serial_u64 = serial::<u64, u64, { serial_items_per_thread(8) }>,
    scan_serial_f32 = serial::<f32, f32, { serial_items_per_thread(4) }>,
    scan_serial_f64 = serial::<f64, f64, { serial_items_per_thread(8) }>,
    scan_serial_f16 = serial::<F16, F16, { serial_items_per_thread(2) }>,
    scan_serial_bf16 = serial::<Bf16, Bf16, { serial_items_per_thread(2) }>,
    scan_serial_f16_f32 = serial::<F16, f32, { serial_items_per_thread(4) }>,
    scan_serial_bf16_f32 = serial::<Bf16, f32, { serial_items_per_thread(4) }>,
}

kernels! { ScanParams, registers = 72:
    scan_along_u32 = along::<u32, u32, { run_items(4) }>,
    scan_across_u32 = across::<u32, u32, { run_items(4) }, false>,
    scan_across_bf16 = across::<Bf16, Bf16, { run_items(2) }, false>,
}

kernels! { ScanParams, registers = 78:
    scan_long_u32 = long::<u32, u32, { run_items(4) }>,
    scan_long_f32 = long::<f32, f32, { run_items(4) }>,
}

kernels! { ScanParams, registers = 80:
    scan_long_f16 = long::<F16, F16, { run_items(2) }>,
    scan_long_bf16 = long::<Bf16, Bf16, { run_items(2) }>,
    scan_long_f16_f32 = long::<F16, f32, { run_items(4) }>,
    scan_long_bf16_f32 = long::<Bf16, f32, { run_items(4) }>,
    scan_across_u64 = across::<u64, u64, { run_items(8) }, false>,
    scan_across_f64 = across::<f64, f64, { run_items(8) }, false>,
    scan_narrow_u32 = across::<u32, u32, { run_items(4) }, true>,
    scan_narrow_u64 = across::<u64, u64, { run_items(8) }, true>,
    scan_narrow_f32 = across::<f32, f32, { run_items(4) }, true>,
    scan_narrow_f64 = across::<f64, f64, { run_items(8) }, true>,
    scan_narrow_f16 = across::<F16, F16, { run_items(2) }, true>,
    scan_narrow_bf16 = across::<Bf16, Bf16, { run_items(2) }, true>,
    scan_narrow_f16_f32 = across::<F16, f32, { run_items(4) }, true>,
    scan_narrow_bf16_f32 = across::<Bf16, f32, { run_items(4) }, true>,
}

kernels! { ScanParams, registers = 96:
    scan_along_u64 = along::<u64, u64, { run_items(8) }>,
    scan_along_f64 = along::<f64, f64, { run_items(8) }>,
    scan_long_u64 = long::<u64, u64, { run_items(8) }>,
    scan_long_f64 = long::<f64, f64, { run_items(8) }>,
}
