//! The superseded positions of a long list, found in a hash table in global memory.
//!
//! A slot holds the latest position so far with its key. Whoever raises it, or fails to, knows one
//! position that is superseded, so the table is never read again. A block first settles its own tile
//! in shared memory, and so updates even the most popular slot only once.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::intrinsics::{atomic_cas, atomic_max_u32, block_dim_x, block_idx_x, store};
use cumat_device::raw::shared::SharedLayout;

use super::{TileKeys, hash};
use crate::element::kernels;
use crate::index::Index;

/// Positions that a thread takes.
pub const MARK_BATCH: usize = 4;

/// The most positions, and the most slots.
pub const MOST_MARKED: u64 = 1 << 22;

/// The bits of a slot that hold one more than a position. The rest are from its key's hash, and spare
/// most collisions a look at the key.
const POSITION_MASK: u32 = 2 * MOST_MARKED as u32 - 1;

/// Parameters of the kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SupersededParams {
    /// The entries.
    pub keys: Index,
    /// How many there are.
    pub len: u64,
    /// A byte for each position, zero at launch. It becomes one for each that is superseded.
    pub marks: u64,
    /// The slots: `u32`s that are zero at launch.
    pub table: u64,
    /// The base-2 logarithm of their number, which exceeds `len`. Zero if there is a slot for each key
    /// in range.
    pub slots_log2: u32,
    /// The same for a block's own table.
    pub tile_slots_log2: u32,
}

impl SupersededParams {
    /// The table of a block of `threads`, and its size.
    #[inline(always)]
    pub const fn shared(&self, threads: u32) -> (TileKeys, u32) {
        let mut layout = SharedLayout::new();
        let keys = TileKeys::new(&mut layout, threads * MARK_BATCH as u32, self.tile_slots_log2);
        (keys, layout.bytes())
    }
}

kernels! { SupersededParams, registers = 64:
    mark_superseded = mark,
}

#[inline(always)]
unsafe fn mark(p: Params<SupersededParams>) {
    let (tile, _) = p.shared(block_dim_x());
    let capacity = block_dim_x() * MARK_BATCH as u32;
    let first = block_idx_x() * capacity;
    let (lines, own) = ((p.len as u32 - first).min(capacity), TileKeys::own_lines::<MARK_BATCH>());
    // SAFETY: the launch contract. Only one thread learns that a position is superseded.
    unsafe {
        tile.fill::<MARK_BATCH>(&p.keys, first.into(), lines);
        let keys = own.map(|line| tile.key(line.min(lines - 1)));
        let is_last: [_; MARK_BATCH] = from_fn(|i| tile.last_line(keys[i]) == Some(own[i]));
        let positions = own.map(|line| first + line + 1);
        let rivals = match p.slots_log2 {
            0 => from_fn(|i| match is_last[i] {
                true => atomic_max_u32(p.table + 4 * keys[i], positions[i]),
                false => 0,
            }),
            _ => p.enter_hashed(keys, positions, is_last),
        };
        for i in 0..MARK_BATCH {
            let loser = if is_last[i] { rivals[i].min(positions[i]) } else { positions[i] };
            if (own[i] < lines) & (loser != 0) {
                store(p.marks + u64::from(loser - 1), 1u8);
            }
        }
    }
}

impl SupersededParams {
    /// Raises the slots of the `pending` keys to their positions, which count from one. Returns the
    /// positions that they held, or zero.
    #[inline(always)]
    unsafe fn enter_hashed<const N: usize>(
        &self,
        keys: [u64; N],
        positions: [u32; N],
        mut pending: [bool; N],
    ) -> [u32; N] {
        let (hashes, mut rivals) = (keys.map(hash), [0; N]);
        let words: [u32; N] = from_fn(|i| hashes[i] << POSITION_MASK.count_ones() | positions[i]);
        let mut probes = 0;
        while pending.iter().fold(false, |any, &it| any | it) {
            let addresses = hashes.map(|hash| {
                let slot = (hash >> (u32::BITS - self.slots_log2)) + probes;
                self.table + 4 * u64::from(slot & ((1 << self.slots_log2) - 1))
            });
            // SAFETY: slots are accessed only atomically, and a taken one names a position.
            unsafe {
                let held: [u32; N] =
                    from_fn(|i| if pending[i] { atomic_cas(addresses[i], 0, words[i]) } else { 0 });
                for i in 0..N {
                    pending[i] = held[i] != 0;
                    if pending[i]
                        && held[i] ^ words[i] <= POSITION_MASK
                        && self.keys.lookup([((held[i] & POSITION_MASK) - 1).into()]) == [keys[i]]
                    {
                        rivals[i] = atomic_max_u32(addresses[i], words[i]) & POSITION_MASK;
                        pending[i] = false;
                    }
                }
            }
            probes += 1;
        }
        rivals
    }
}
