//! The latest position of each key in a range, for a list that has most of those keys.
//!
//! Updates of one address take turns. So a block first drops each line that it sees a later one of its
//! own repeat. Keys that share a slot of its table only let some of those through. An exact
//! [`TileKeys`] makes the whole scatter take a fifth longer.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::intrinsics::{atomic_max_u32, block_dim_x, block_idx_x, sync_threads};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};

use super::{TileKeys, hash};
use crate::element::kernels;
use crate::index::Index;

/// Positions that a thread takes.
pub const LATEST_BATCH: usize = 4;

/// Parameters of the kernel. A block's threads are a power of two.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct LatestParams {
    /// The entries.
    pub keys: Index,
    /// The first key of the range.
    pub first_key: u64,
    /// A `u32` for each key of the range, zero at launch. It becomes one more than the key's latest position.
    pub latest: u64,
    /// Keys in the range, all of which are under the limit.
    pub range_len: u32,
    /// How many entries there are: under 2^31.
    pub len: u32,
}

/// For a block of `threads`: each line's key within the range, the last line in each slot, and their size.
#[inline(always)]
pub const fn latest_shared(threads: u32) -> ([SharedSlice<u32>; 2], u32) {
    let (mut layout, lines) = (SharedLayout::new(), threads * LATEST_BATCH as u32);
    ([layout.slice(lines), layout.slice(lines)], layout.bytes())
}

kernels! { LatestParams, registers = 32:
    latest_positions = raise,
}

#[inline(always)]
unsafe fn raise(p: Params<LatestParams>) {
    const N: usize = LATEST_BATCH;
    let (([tile_keys, last_lines], _), own) =
        (latest_shared(block_dim_x()), TileKeys::own_lines::<N>());
    let capacity = block_dim_x() * N as u32;
    let first = block_idx_x() * capacity;
    let (lines, slot) =
        ((p.len - first).min(capacity), |key: u32| hash(key.into()) & (capacity - 1));
    // SAFETY: barriers separate clearing the slots, raising them and reading them, and a slot names a line.
    // Keys are checked against the range, whose words are accessed only atomically.
    unsafe {
        let (entries, mut keys) = (p.keys.entries(first.into(), lines, own), [0; N]);
        for i in 0..N {
            let key = entries[i].wrapping_sub(p.first_key).min(p.range_len.into()) as u32;
            keys[i] = if own[i] < lines { key } else { p.range_len };
            tile_keys.store(own[i], keys[i]);
            last_lines.store(own[i], 0);
        }
        sync_threads();
        for i in 0..N {
            if keys[i] < p.range_len {
                last_lines.atomic_max(slot(keys[i]), own[i]);
            }
        }
        sync_threads();
        for i in 0..N {
            if keys[i] < p.range_len {
                let last = last_lines.load(slot(keys[i]));
                if (last == own[i]) | (tile_keys.load(last) != keys[i]) {
                    atomic_max_u32(p.latest + 4 * u64::from(keys[i]), first + own[i] + 1);
                }
            }
        }
    }
}
