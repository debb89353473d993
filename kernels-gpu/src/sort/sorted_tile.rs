//! A tile in shared memory that is sorted by one digit, and its way out to the line.

use core::array::from_fn;
use core::marker::PhantomData;

use cumat_device::WARP;
use cumat_device::raw::intrinsics::{opaque, store};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{self, lane_id};

use super::DIGITS;
use crate::key::Bits;

/// Stores that a warp has in flight.
const BATCH: usize = 4;

/// Stores whose bounds a warp works out at once: whole batches, and fewer than it has lanes.
const PLANNED: u32 = 28;

/// The line that a tile goes to.
pub(super) struct Destination<K, const POSITIONS: bool> {
    keys: u64,
    positions: u64,
    /// Whether positions are written in 64 bits.
    is_wide: bool,
    key: PhantomData<K>,
}

impl<K: Bits, const POSITIONS: bool> Destination<K, POSITIONS> {
    const KEY_BYTES: u64 = size_of::<K>() as u64;

    /// A store ends at a multiple of this many places. The L2 cache is slow to merge the parts of a
    /// sector that two stores share, which limits pairs. Keys alone are limited by their instructions,
    /// so their stores are as few as can be.
    const GRANULE: u32 = if POSITIONS { 8 } else { 1 };

    #[inline(always)]
    pub fn new(keys: u64, positions: u64, is_wide: bool) -> Self {
        Self { keys, positions, is_wide, key: PhantomData }
    }
}

#[derive(Clone, Copy)]
pub(super) struct SortedTile {
    /// For each digit, what takes a place in the tile to one in the line. With positions that is a
    /// `u32` to add, and otherwise the address that the tile's first place would have.
    aims: SharedSlice<u64>,
    keys: SharedSlice<u64>,
    positions: SharedSlice<u32>,
}

impl SortedTile {
    /// Room for `len` keys, a multiple of 8.
    #[inline(always)]
    pub const fn new(
        layout: &mut SharedLayout,
        len: u32,
        key_bytes: u32,
        has_positions: bool,
    ) -> Self {
        Self {
            aims: layout.slice(DIGITS),
            keys: layout.slice(len / 8 * key_bytes),
            positions: layout.slice(if has_positions { len } else { 0 }),
        }
    }

    #[inline(always)]
    pub unsafe fn set_key<K: Bits>(self, place: u32, key: K) {
        // SAFETY: the place is in the tile, and no other thread has it.
        unsafe { self.keys.cast().store(place, key) }
    }

    #[inline(always)]
    pub unsafe fn set_position(self, place: u32, position: u32) {
        // SAFETY: the place is in the tile, and no other thread has it.
        unsafe { self.positions.store(place, position) }
    }

    /// Sends the keys of `digit`, which start at `in_tile`, to the places from `in_line` on.
    #[inline(always)]
    pub unsafe fn aim<K: Bits, const POSITIONS: bool>(
        self,
        dst: &Destination<K, POSITIONS>,
        digit: u32,
        in_tile: u32,
        in_line: u64,
    ) {
        let distance = in_line.wrapping_sub(in_tile.into());
        let origin = dst.keys.wrapping_add(distance.wrapping_mul(size_of::<K>() as u64));
        // SAFETY: the digit has an aim, and no other thread has the digit.
        unsafe {
            match POSITIONS {
                true => self.aims.cast().store(digit, distance as u32),
                false => self.aims.store(digit, origin),
            }
        }
    }

    /// The address that a key goes to and, if there are positions, its place in the line.
    #[inline(always)]
    unsafe fn target<K: Bits, const POSITIONS: bool>(
        self,
        dst: &Destination<K, POSITIONS>,
        digit: u32,
        in_tile: u32,
    ) -> (u64, u64) {
        let (digit, key_bytes) = (opaque(digit), Destination::<K, POSITIONS>::KEY_BYTES);
        // SAFETY: every digit has been aimed, before a barrier.
        unsafe {
            if !POSITIONS {
                return (self.aims.load(digit).wrapping_add(u64::from(in_tile) * key_bytes), 0);
            }
            let place = u64::from(in_tile.wrapping_add(self.aims.cast().load(digit)));
            (dst.keys + place * key_bytes, place)
        }
    }

    /// Writes the places from `start` to `end`. The whole warp must make this call, after a barrier
    /// that follows the setting of all places and the aiming of all digits.
    #[inline(always)]
    pub unsafe fn write<K: Bits, const POSITIONS: bool>(
        self,
        dst: &Destination<K, POSITIONS>,
        mut start: u32,
        end: u32,
        digit_of: impl Fn(K) -> u32,
    ) {
        let (keys, granule) = (self.keys.cast::<K>(), Destination::<K, POSITIONS>::GRANULE);
        // SAFETY: places are clamped to the range for a load, and each is in one store's bounds. The
        // lanes agree on the bounds, so all reach the votes and the shuffles.
        unsafe {
            // Stores that may end anywhere need no planning.
            while granule == 1 && warp::any(start < end) {
                let places: [u32; BATCH] = from_fn(|i| start + WARP * i as u32 + lane_id());
                let is_live = places.map(|place| place < end);
                self.write_batch(dst, places.map(|place| place.min(end - 1)), is_live, &digit_of);
                start = opaque(start + WARP * BATCH as u32);
            }
            while granule > 1 && warp::any(start < end) {
                // Lane `i` finds where store `i` starts. They are spaced so that none outgrows a warp.
                let even = start + lane_id() * (WARP + 1 - granule);
                let probe = even.min(end - 1);
                let (address, _) = self.target(dst, digit_of(keys.load(probe)), probe);
                let excess = address as u32 / size_of::<K>() as u32 % granule;
                let (bounds, mut next) =
                    (if even < end { even.wrapping_sub(excess) } else { end }, opaque(1));
                while next <= PLANNED && warp::any(start < end) {
                    let (mut places, mut is_live) = ([0; BATCH], [false; BATCH]);
                    for i in 0..BATCH {
                        let place = start + lane_id();
                        start = warp::shuffle(bounds, next);
                        (places[i], is_live[i], next) =
                            (place.min(end - 1), place < start, next + 1);
                    }
                    self.write_batch(dst, places, is_live, &digit_of);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn write_batch<K: Bits, const POSITIONS: bool>(
        self,
        dst: &Destination<K, POSITIONS>,
        places: [u32; BATCH],
        is_live: [bool; BATCH],
        digit_of: &impl Fn(K) -> u32,
    ) {
        // SAFETY: the places are the tile's, and a live one has its target to itself.
        unsafe {
            let keys: [K; BATCH] = from_fn(|i| self.keys.cast().load(places[i]));
            let positions =
                places.map(|place| if POSITIONS { self.positions.load(place) } else { 0 });
            let mut in_line = [0; BATCH];
            for i in 0..BATCH {
                let address;
                (address, in_line[i]) = self.target(dst, digit_of(keys[i]), places[i]);
                if is_live[i] {
                    store(address, keys[i]);
                }
            }
            // One branch for the batch takes fewer instructions than one for each store.
            if POSITIONS && dst.is_wide {
                for i in 0..BATCH {
                    if is_live[i] {
                        store(dst.positions + 8 * in_line[i], u64::from(positions[i]));
                    }
                }
            } else if POSITIONS {
                for i in 0..BATCH {
                    if is_live[i] {
                        store(dst.positions + 4 * in_line[i], positions[i]);
                    }
                }
            }
        }
    }
}
