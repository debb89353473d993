//! Prefix sums in one pass, repeatable and monotone.
//!
//! | Kernel | Sums |
//! |---|---|
//! | `scan_along_T` | along lines that fit in a tile |
//! | `scan_long_T` | along longer lines |
//! | `scan_across_T` | across lines |
//! | `scan_overlap_T` | across lines that do not start on memory sectors |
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
mod weights;

use across::across;
pub use across::{ACROSS_FAN_LOG2, across_shared_bytes, is_narrow, overlap_items};
use along::along;
pub use along::along_shared_bytes;
use bytemuck::{Pod, Zeroable};
use cumat_device::raw::intrinsics::{prefetch, thread_idx_x};
pub use cumat_device::raw::look_back::LookBack;
use long::long;
pub use long::{LONG_FAN_LOG2, long_shared_bytes};
use serial::serial;
pub use serial::serial_items_per_thread;

use crate::ElementType::{Bf16, F32, F64, U32, U64};
use crate::element::kernel_tables;
use crate::lines::Lines;
use crate::tiling::Tiling;

/// Consecutive items that a thread takes, for outputs of `width` bytes.
pub const fn run_items(width: usize) -> usize {
    if width <= 4 { 32 } else { 16 }
}

const fn run_bytes(width: usize) -> u32 {
    (run_items(width) * width) as u32
}

/// Parameters of every scan kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ScanParams {
    /// The input.
    pub src: Lines,
    /// The output: the input itself, or disjoint from it.
    pub dst: Lines,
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
    /// Not zero if a negative item counts as NaN. Only kernels that write `f32`s or `f64`s read it.
    pub are_weights: u64,
}

impl ScanParams {
    /// Starts a later tile on its way to the L2 cache, so that memory works while blocks wait.
    #[inline(always)]
    unsafe fn prefetch_after<const N: usize>(&self, current: u32) {
        let place = || self.tiling.tile_slots().div_rem(thread_idx_x() * N as u32);
        // SAFETY: the parameters are those of this launch.
        unsafe { self.prefetch_place(current, place) }
    }

    /// This thread's part in that: the bytes around one place, if the later tile has it.
    #[inline(always)]
    unsafe fn prefetch_place(&self, current: u32, place: impl Fn() -> (u32, u32)) {
        let number = current + self.prefetch_tiles;
        if self.prefetch_tiles != 0 && number < self.tiles {
            let tile = self.tiling.tile(number.into());
            let place = place();
            if tile.contains(place) {
                // SAFETY: the tile and the place exist.
                unsafe { prefetch(self.src.within(&tile).at_place(place)) };
            }
        }
    }
}

/// [`run_items`] for outputs of type `T`.
const fn run<T>() -> usize {
    run_items(size_of::<T>())
}

// Each cap is one that the kernel assembles under without spilling.
kernel_tables! { ScanParams, T in summed:
    scan_along = along::<T, T, { run::<T>() }>,
        registers = match ELEMENT { U64 | F64 => 96, U32 => 72, _ => 64 };
    scan_long = long::<T, T, { run::<T>() }>,
        registers = match ELEMENT { U64 => 96, F64 => 92, F32 => 77, U32 => 78, _ => 80 };
    scan_across = across::<T, T, { run::<T>() }, false, false>,
        registers = match ELEMENT { U64 | F64 => 80, U32 | Bf16 => 72, _ => 64 };
    scan_narrow = across::<T, T, { run::<T>() }, true, false>, registers = 80;
    scan_serial = serial::<T, T, { serial_items_per_thread(size_of::<T>()) }>, registers = 64;
}

// Halves would lose too many lanes to the overlap.
kernel_tables! { ScanParams, T in words:
    scan_overlap = across::<T, T, { run::<T>() }, false, true>,
        registers = if size_of::<T>() == 8 { 80 } else { 72 };
}

/// The kernels whose sums are `f32`s, and wider than their items.
pub mod widening {
    use super::*;

    kernel_tables! { ScanParams, T in halves as "_f32":
        scan_along = along::<T, f32, { run::<f32>() }>, registers = 64;
        scan_long = long::<T, f32, { run::<f32>() }>, registers = 80;
        scan_across = across::<T, f32, { run::<f32>() }, false, false>, registers = 64;
        scan_overlap = across::<T, f32, { run::<f32>() }, false, true>, registers = 72;
        scan_narrow = across::<T, f32, { run::<f32>() }, true, false>, registers = 80;
        scan_serial = serial::<T, f32, { serial_items_per_thread(4) }>, registers = 64;
    }
}
